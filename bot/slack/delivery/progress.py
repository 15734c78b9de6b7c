"""The progress message and the status line. They go last, give way under load, and may be dropped."""

from contextlib import suppress

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.delivery.sender import MessageSender, find_posted
from bot.slack.directory import Directory
from bot.slack.views.messages import Message, progress_blocks
from nod.conversation.projections import Post
from nod.conversation.request import Message as Instruction
from nod.conversation.state import State
from nod.store import rates
from nod.store.ledger import Ledger, Sent

PREFIX = "progress/"
LOOK_EVERY = 1.2
UPDATES_PER_MINUTE = 35  # of the 50 that Slack allows; the rest are left for cards
COUNTS_PER_MINUTE = 15  # of those, so that alerts which repeat do not still every other run's progress
QUEUED_AFTER = 1  # seconds without a worker
STATUS_EVERY = 30  # Slack drops a status after two minutes, and at each post in the thread
CHECKLIST_EVERY = 3
PLAN_LINE_EVERY = 5  # seconds, so that a plan's checklist and its progress line fit the rate together
BACKLOG = 16
CROWD = 40  # runs at work, beyond which a new one gets no message: Slack deletes only 50 a minute


def in_progress(state: State) -> Instruction | None:
    """While a run waits for people, its card or its question says all that there is to say."""
    if state.errand:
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
        ledger.change({f"sent:{key}": None, f"intent:{key}": None, "progress-at": None})


def checklist_may_move(ledger: Ledger, key: str) -> bool:
    """For the card of a running plan. The first update takes its buttons away, and so never waits."""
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
    """For an alert's first message, or the list of a storm."""
    store, now = ledger.conversation.store, ledger.conversation.now
    if post.kind == "incident" and rates.progress_updates(store, now, ":counts") > COUNTS_PER_MINUTE:
        return False
    return rates.progress_updates(store, now) <= UPDATES_PER_MINUTE


def show_progress(ledger: Ledger, directory: Directory) -> float | None:
    """Returns in how many seconds to look again."""
    conversation = ledger.conversation
    state, store, request = conversation.state, conversation.store, conversation.state.request
    if state.parent or not (first := in_progress(state)):
        return None
    key = f"{PREFIX}{first.position}"
    working = not request or request.working
    posted = ledger.get("sent", key)
    if not (working or posted) or (posted and not posted.ts):
        return None

    method = "chat.update" if posted else "chat.postMessage"
    strained, backlog, active = rates.load(store, method)
    streamed = rates.streamed(store, conversation.id, len(conversation.fold.history.turns)) if working else ""
    queued = rates.overdue(store, conversation.id, conversation.now) > QUEUED_AFTER
    blocks = progress_blocks(request, streamed, conversation.id, queued)
    message = Message(key, "Working…", blocks)
    sender = MessageSender(ledger, directory, key, Post("notice", "", first.place, first.person.id))
    pause = LOOK_EVERY * max(1, active / 10)
    if not sender.shows(message):
        gap = PLAN_LINE_EVERY if request and request.in_hand and request.in_hand.of_plan else 1
        too_soon = bool(posted) and conversation.now * 1000 < ledger.number("progress-at") + gap * 1000
        if (
            strained
            or backlog > BACKLOG
            or too_soon
            or (not posted and active > CROWD)
            or (posted and working and rates.progress_updates(store, conversation.now) > UPDATES_PER_MINUTE)
        ):
            return pause if request or posted else None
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


def show_status(ledger: Ledger, directory: Directory) -> None:
    """Slack's own line under the thread. Not every workspace offers it, so it only adds to the message."""
    state, now = ledger.conversation.state, ledger.conversation.now
    first, shown = state.current, ledger.get("status", "line")
    working = state.request and state.request.working
    progress = ledger.get("sent", f"{PREFIX}{first.position}") if first and working else None
    if progress and progress.thread:
        if shown and shown.ts == progress.ts and now < shown.at + STATUS_EVERY:
            return
        where, status = progress, "is working…"
    elif shown:
        where, status = shown, ""
    else:
        return
    ledger.change({"status:line": where.model_copy(update={"at": now}) if status else None})
    with suppress(SlackRejected, SlackRetryable):
        directory.slack.call(
            "assistant.threads.setStatus", channel_id=where.channel, thread_ts=where.thread, status=status
        )
