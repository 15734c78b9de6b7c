"""The things that people are shown. How they look is the bot's business."""

from dataclasses import dataclass, field
from typing import Literal

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.request import Cost, Request
from nod.conversation.values import ChannelItem, File, Place

ROOT = "root"  # The post with this key starts the thread of a slash command or a trigger.

PostKind = Literal[
    "answer",  # the model's Markdown
    "remark",  # the same, written beside a call that waits
    "notice",  # Nod's own words
    "private",  # Nod's own words, for the owner alone
    "output",  # a tool's result, under a title
    "file",  # one that a tool returned, or else the id of a call whose whole output is wanted
    "request",  # a slash command's text, which starts its thread
    "incident",  # the alert or tick that starts a thread
    "fired",  # news that the alert fires again
    "resolved",  # news that it is over
    "unresolved",  # news that a run has ended and the incident has not; its text is the incident's status
    "page",  # the call for a person; its text names the alerts
    "storm",  # the alerts that were not investigated
    "card",  # its key is the approval's id
    "question",  # its key is the call's id
    "lock",  # why a call with no card waits; its text is the call's id
    "stuck_lock",  # It tells the approvers of a lock that only they can release. Its text is the call's id.
]


@dataclass
class Post:
    kind: PostKind
    text: str
    place: Place
    owner: str  # This person gets it directly if it cannot be shown in its place.
    changed: int = 0  # the position of the event that last changed it
    title: str = ""
    cost: Cost | None = None  # for an answer that used tools
    file: File | None = None
    redraws: int = 0
    can_wait_since: int = 0  # The changes after this position are only to a count.
    tap: e.Tapped | None = None  # what a private post answers
    items: tuple[ChannelItem, ...] = ()  # what it lists
    page: e.Paged | None = None
    calls: tuple[str, ...] = ()  # the people and groups who must learn of it, even from outside its channel
    concludes: bool = False  # It is the answer of an alert's run, which people can call right or wrong.


@dataclass
class Posts:
    """Keys are part of the stored format: a post with a new key is posted, whatever its age."""

    posts: dict[str, Post] = field(default_factory=dict)
    position: int = 0  # of the event that is being folded
    stuck: dict[str, list[str]] = field(default_factory=dict)  # the keys of each call's "stuck_lock" posts

    def add(self, post: Post, key: str = "") -> Post:
        post.changed = self.position
        self.posts[key or str(self.position)] = post
        return post

    def show(self, request: Request, kind: PostKind, text: str = "", key: str = "", title: str = "") -> Post:
        to = request.instruction
        return self.add(Post(kind, text, to.place, to.person.id, title=title), key)

    def whisper(self, arrival: e.Arrival, text: str, items: tuple[ChannelItem, ...] = ()) -> None:
        # A thread with no replies cannot be opened, so a private post in it would stay unseen.
        starts_thread = isinstance(arrival, e.Received) and arrival.ts == arrival.place.thread
        place = Place(channel=arrival.place.channel) if starts_thread else arrival.place
        tap = arrival if isinstance(arrival, e.Tapped) else None
        self.add(Post("private", text, place, arrival.user, tap=tap, items=items))

    def touch(self, key: str) -> None:
        """Marks the post, if there is one, to be drawn again."""
        if key in self.posts:
            self.posts[key].changed = self.position

    def redraw(self, key: str) -> None:
        """Has it sent again even if it looks the same, since Slack may show something else."""
        if post := self.posts.get(key):
            post.changed, post.redraws = self.position, post.redraws + 1

    def touch_cards(self, call: Call) -> None:
        """A card also says what its call waits for, so a change to one call concerns the whole turn."""
        for each in (*call.turn, *(call.outer.turn if call.outer and call.outer.plan else ())):
            self.touch(each.shown_on.asked.id if each.shown_on else "")
            for key in (f"{each.id}-lock", *self.stuck.get(each.id, ())):
                self.touch(key)
            self.touch(each.plan.hold.asked.id if each.plan and each.plan.hold else "")

    def touch_turn(self, request: Request | None) -> None:
        for call in request.turn if request else ():
            self.touch_cards(call.innermost)
