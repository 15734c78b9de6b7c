"""The progress message. It goes last, gives way under load, and may be dropped."""

from contextlib import suppress

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.delivery.sender import MessageSender, find_posted, is_user
from bot.slack.delivery.session import Status, show_session
from bot.slack.directory import Directory
from bot.slack.views.messages import Message, progress_blocks
from nod.conversation.posts import Post
from nod.conversation.request import Message as Instruction
from nod.conversation.state import State
from nod.store import rates
from nod.store.ledger import Ledger, Sent

PREFIX = "progress/"
LOOK_EVERY = 1.2
UPDATES_PER_MINUTE = 35  # of the 50 that Slack allows; the rest are left for cards
COUNTS_PER_MINUTE = 15  # of those, so that alerts which repeat do not still every other run's progress
LONGEST_PAUSE = 50
QUICK = 2  # seconds for which the session's status is enough, so that a quick answer leaves nothing to delete
OUTCOME_WITHIN = 10  # seconds
CHECKLIST_EVERY = 3
PLAN_LINE_EVERY = 5  # seconds, so that a plan's checklist and its progress line fit the rate together
SESSION_RETRY = 5
BACKLOG = 16
CROWD = 40  # runs at work, beyond which a new one gets no message: Slack deletes only 50 a minute
UNDER_WAY = "⏳ I am working on your request, and will answer in this thread. Say `stop` to end it."


def in_progress(state: State) -> Instruction | None:
    """While a run waits for people, its card or its question says all that there is to say."""
    if state.client_call:
        return None
    return None if state.request and state.request.phase == "people" else state.current


def remove_old_progress(ledger: Ledger, directory: Directory) -> None:
    first = in_progress(ledger.conversation.state)
    names = {name.partition(":")[2] for name in ledger.fields if f":{PREFIX}" in name}
    for key in names - {f"{PREFIX}{first and first.position}"}:
        for sent in filter(None, [ledger.get("sent", key), *find_posted(key, ledger, directory)]):
            with suppress(SlackRejected):
                if sent.ts:
                    directory.slack.call("chat.delete", channel=sent.channel, ts=sent.ts)
        records = [f"{kind}:{key}" for kind in ("sent", "intent", "began", "told")]
        ledger.change(dict.fromkeys([*records, "progress-at"]))


def checklist_may_move(ledger: Ledger, key: str) -> bool:
    """A running plan's card is redrawn at a pace. Its first update removes Approve, and so never waits."""
    store, now = ledger.conversation.store, ledger.conversation.now
    if (last := ledger.number(name := f"moved-at:{key}")) and (
        now * 1000 < last + CHECKLIST_EVERY * 1000
        or rates.load(store, "chat.update").strained
        or rates.progress_updates(store, now) > UPDATES_PER_MINUTE
    ):
        return False
    ledger.change({name: int(now * 1000)})
    return True


def count_may_move(ledger: Ledger, post: Post) -> bool:
    """Limits how often an alert's first message, or the list of a storm, is redrawn."""
    store, now = ledger.conversation.store, ledger.conversation.now
    if post.kind == "incident" and rates.progress_updates(store, now, ":counts") > COUNTS_PER_MINUTE:
        return False
    return rates.progress_updates(store, now) <= UPDATES_PER_MINUTE


def outcome_is_near(ledger: Ledger, key: str) -> bool:
    """While Slack is short of updates, a card that was just approved waits, to tell of vote and outcome in one."""
    conversation = ledger.conversation
    card = conversation.state.approvals.get(key)
    return bool(
        card
        and card.approved
        and card.votes
        and not card.call.result
        and conversation.now < card.votes[-1].at + OUTCOME_WITHIN
        and rates.load(conversation.store, "chat.update").strained
    )


def show_progress(ledger: Ledger, directory: Directory) -> float | None:
    """Brings the session's status and the progress message up to date. Returns when to look again."""
    state = ledger.conversation.state
    first = None if state.parent else in_progress(state)
    status: Status = "suspended" if state.request else "active"
    where = None
    if first and (not state.request or state.request.working):
        sender = MessageSender(ledger, directory, "", Post("notice", "", first.place, first.person.id))
        status, where = "processing", sender.destination(Message("", "", []))
    try:
        shown = show_session(ledger, directory.slack, status, where)
    except SlackRetryable as delay:
        return show_message(ledger, directory, in_session=False) or delay.seconds or SESSION_RETRY
    return show_message(ledger, directory, shown)


def show_message(ledger: Ledger, directory: Directory, in_session: bool) -> float | None:
    """In a session, the message waits a moment. It is posted only if Slack has room for it."""
    conversation = ledger.conversation
    state, store, request = conversation.state, conversation.store, conversation.state.request
    first = None if state.parent else in_progress(state)
    key = f"{PREFIX}{first and first.position}"
    working = not request or request.working
    posted, began = ledger.get("sent", key), f"began:{key}"
    if not first or not (working or posted or ledger.number(began)) or (posted and not posted.ts):
        return None

    methods = ["chat.update"] if posted else ["chat.postMessage", "chat.delete"]
    strained, backlog, active = rates.load(store, *methods)
    streamed = rates.streamed(store, conversation.id, len(conversation.fold.history.turns)) if working else ""
    waited = rates.overdue(store, conversation.id, conversation.now)
    if not request:  # a worker wakes the bot only for a request that has itself waited
        waited = min(waited, conversation.now - first.at)
    queued = waited > rates.QUEUED_AFTER
    blocks = progress_blocks(request, streamed, conversation.id, queued)
    message = Message(key, "Working…", blocks)
    sender = MessageSender(ledger, directory, key, Post("notice", "", first.place, first.person.id))
    pause = min(LOOK_EVERY * max(1, active / 10), LONGEST_PAUSE)
    busy = strained or backlog > BACKLOG
    if not posted:
        now, where = conversation.now, sender.destination(message)
        if not ledger.number(began):
            ledger.change({began: int(now * 1000)})
        young = ledger.number(began) / 1000 + QUICK - now
        no_room = busy or active > CROWD
        if no_room and not working:
            return None
        if working and (young > 0 or no_room):  # the status cannot say what a run waits for
            if in_session:
                return (pause if request or not queued else LONGEST_PAUSE) if no_room else young
            if no_room:
                tell_requester(ledger, directory, key, where, first.person.id)
                return pause
    if not sender.shows(message):
        gap = PLAN_LINE_EVERY if request and request.in_hand and request.in_hand.of_plan else 1
        if posted and (
            busy
            or conversation.now * 1000 < ledger.number("progress-at") + gap * 1000
            or (working and rates.progress_updates(store, conversation.now) > UPDATES_PER_MINUTE)
        ):
            return pause
        try:
            sender.post_or_update(message)
            if posted:
                ledger.change({"progress-at": int(conversation.now * 1000)})
        except SlackRetryable as delay:
            return max(pause, delay.seconds or 0)
        except SlackRejected:
            ledger.change({f"sent:{key}": posted or Sent(channel="")})  # so that it is not posted again
            return None
    return pause if working and (request or not queued) else None


def tell_requester(ledger: Ledger, directory: Directory, key: str, where: Sent, user: str) -> None:
    """If there is no room for a message and no session, a private note needs no deleting."""
    if is_user(user) and not ledger.number(told := f"told:{key}"):
        with suppress(SlackRetryable):
            with suppress(SlackRejected):
                directory.slack.call(
                    "chat.postEphemeral",
                    channel=where.channel,
                    thread_ts=directory.thread_for_note(where.channel, where.thread),
                    user=user,
                    text=UNDER_WAY,
                )
            ledger.change({told: 1})
