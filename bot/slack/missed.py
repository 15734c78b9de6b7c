"""What was said while no bot could hear. The listener gets it, and stores each message at most once."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import structlog

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.directory import Directory
from bot.slack.listeners import MessageListeners
from nod.conversation.values import Place
from nod.data import Json
from nod.store import hearing
from nod.store.connection import Store, new_id

log = structlog.get_logger()

HEAR_EVERY = 0.5
LOOK_BACK = 86400  # well within the time for which arrivals are remembered
MOST_REQUESTS = 2000
AT_ONCE, PAUSE = 10, 2  # Slack allows 50 reads a minute, and live work needs some.
TRIES = 100  # of a page that fails for another cause than the rate limit, which takes some minutes
TRIES_IN_TURN = 3  # after which it goes behind all others
# Places are read in this order. The first three are where a freeze or a stop is likeliest to be.
LIST, OF_APPROVER, LIVE, OTHER, DIRECT, RETRIED = range(6)
KINDS = "public_channel,private_channel,mpim,im"


class Page(NamedTuple):
    turn: int
    place: Place
    cursor: str = ""


class Unread:
    """The pages of Slack's history that are still to be read."""

    def __init__(self) -> None:
        self.turns = {Place(channel=""): LIST}  # The empty place stands for the list of channels.
        self.pages: list[Page] = []
        self.failures = Counter[Place]()

    def start_over(self, live: list[Place]) -> None:
        self.turns |= dict.fromkeys(live, LIVE)
        others = [page for page in self.pages if page.place not in live]
        self.pages = [Page(LIVE, place) for place in live] + others
        listed = {page.place for page in self.pages if not page.cursor}
        self.pages += [Page(turn, place) for place, turn in self.turns.items() if place not in listed]

    def take(self) -> Page:
        self.pages.sort(key=lambda page: page.turn)
        return self.pages.pop(0)

    def follow(self, page: Page, found: dict[Place, int], cursor: str) -> None:
        self.pages += [Page(turn, place) for place, turn in found.items() if place not in self.turns]
        self.pages += [page._replace(cursor=cursor)] if cursor else []
        self.turns |= found

    def retry(self, page: Page, rate_limited: bool) -> bool:
        """Puts the page back, unless it has failed too often."""
        self.failures[page.place] += not rate_limited
        if (failures := self.failures[page.place]) < TRIES:
            self.pages.insert(0, page if failures <= TRIES_IN_TURN else page._replace(turn=RETRIED))
        return failures < TRIES


class Missed:
    def __init__(
        self,
        store: Store,
        directory: Directory,
        trouble: Callable[[], str],
        listener: MessageListeners,
        socket: bool,
    ) -> None:
        self.store, self.slack, self.team = store, directory.slack, directory.identity.team
        self.trouble, self.listener, self.name = trouble, listener, new_id()
        # Slack may not repeat what it sent while no socket was open, however briefly.
        self.interrupted = socket
        self.gap: hearing.Gap | None = None
        self.read: hearing.Gap | None = None
        self.waiting: list[Json] = []

    def note_hearing(self) -> None:
        if not (trouble := self.trouble()):
            self.gap = hearing.hear(self.store.impatient, self.name, self.read, self.interrupted)
        self.interrupted = bool(trouble)

    def catch_up(self) -> None:
        """The gap stays in Redis until it has been read, so another bot starts again if this one dies."""
        if not self.gap or self.gap == self.read:
            return
        self.waiting, unread, gap, requests = [], Unread(), None, 0
        held_until = time.monotonic() + hearing.HOLD_FOR
        while (latest := self.gap) != gap or (unread.pages and requests < MOST_REQUESTS):
            if not latest:
                return  # Another bot has taken over.
            if latest != gap:  # After a further outage, what has been read is read again.
                gap, requests = latest, 0
                unread.start_over(hearing.live_threads(self.store))
            time.sleep(PAUSE if (requests := requests + 1) > AT_ONCE else 0)
            self.read_next(unread, max(latest.since, float(latest.ended) - LOOK_BACK))
            if time.monotonic() > held_until:
                self.serve_waiting()
        self.serve_waiting()
        left = len(unread.pages)
        (log.error if left else log.info)("looked for missed messages", requests=requests, unread=left)
        self.read = gap

    def read_next(self, unread: Unread, since: float) -> None:
        page = unread.take()
        try:
            unread.follow(page, *self.page(page.place, page.cursor, since))
        except SlackRetryable as delay:
            if not unread.retry(page, rate_limited=bool(delay.seconds)):
                log.error("cannot look for missed messages", channel=page.place.channel, error=str(delay))
            time.sleep(delay.seconds or PAUSE)
        except SlackRejected as refusal:
            log.error("cannot look for missed messages", channel=page.place.channel, error=refusal.code)

    def page(self, place: Place, cursor: str, since: float) -> tuple[dict[Place, int], str]:
        """Passes on its messages. Returns the places that it points to, with their turns, and any cursor to follow."""
        paging = {"limit": 200, "cursor": cursor or None}
        if not place.channel:
            page = self.slack.call(
                "users.conversations", types=KINDS, exclude_archived=True, team_id=self.team, **paging
            )
            channels = {Place(channel=each["id"]): self.turn(each) for each in page["channels"]}
            return channels, next_cursor(page)
        wanted = paging | {"channel": place.channel, "include_all_metadata": True}
        if place.thread:
            page = self.slack.call("conversations.replies", ts=place.thread, oldest=f"{since:.6f}", **wanted)
        else:  # It has no lower bound, since an older message may have new replies.
            page = self.slack.call("conversations.history", **wanted)
        messages = sorted(page["messages"], key=lambda each: float(each["ts"]))
        enough = not place.thread and messages and float(messages[0]["ts"]) <= since
        return dict.fromkeys(self.pass_on(place, messages, since), OTHER), "" if enough else next_cursor(page)

    def turn(self, channel: Json) -> int:
        if not channel["id"].startswith("D"):
            return OTHER
        approves = self.listener.last_seen_among(channel.get("user", ""), self.listener.config.approvers)
        return OF_APPROVER if approves else DIRECT

    def pass_on(self, place: Place, messages: list[Json], since: float) -> Iterator[Place]:
        """Yields the threads that have news."""
        for message in messages:
            ts, thread = message["ts"], message.get("thread_ts")
            if thread and float(message.get("latest_reply") or ts) > since:
                yield Place(channel=place.channel, thread=thread)
            if float(ts) > since:
                event = message | {"channel": place.channel}
                event |= {"channel_type": "im"} if place.channel.startswith("D") else {}
                if thread == ts:
                    del event["thread_ts"]
                if self.listener.cannot_wait(event):
                    self.serve(event)
                else:
                    self.waiting.append(event)

    def serve_waiting(self) -> None:
        waiting, self.waiting = self.waiting, []
        for event in sorted(waiting, key=lambda each: float(each["ts"])):
            self.serve(event)

    def serve(self, event: Json) -> None:
        try:
            self.listener.missed(event)
        except Exception:
            log.exception(
                "fault in a missed message; it is left out", channel=event["channel"], ts=event["ts"]
            )


def next_cursor(page: Json) -> str:
    return str(page.get("response_metadata", {}).get("next_cursor") or "")
