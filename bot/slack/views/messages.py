"""The Slack messages that stand for one of the journal's posts."""

from dataclasses import dataclass, replace

from bot.slack.views.blocks import (
    CHOOSE,
    INVESTIGATE,
    RIGHT,
    STOP,
    WRONG,
    buttons,
    chunks,
    context,
    labelled,
    line,
    markup,
    mention,
    notification,
    plain,
    plain_text,
    span,
)
from bot.slack.views.card import Audience, card_blocks, summary, title
from bot.slack.views.incidents import (
    calling,
    incident_blocks,
    page_blocks,
    page_words,
    storm_blocks,
    unresolved_words,
)
from bot.slack.views.lists import item_blocks
from bot.slack.views.markdown import defuse, size, split
from bot.slack.views.overlap import Locate, lock_blocks
from bot.slack.views.status import status_line
from nod.conversation.calls import Approval, Call
from nod.conversation.escalation import still_calls
from nod.conversation.posts import Post
from nod.conversation.request import Cost, Request
from nod.conversation.state import State
from nod.data import Json
from nod.text import duration, shorten

SIGNS = {"fired": "🔥 ", "resolved": "✅ "}


@dataclass(frozen=True)
class Message:
    key: str  # unique in its conversation
    text: str
    blocks: list[Json]
    # An update has no way to forbid unfurling, so its text holds nothing from a model or a tool.
    updated_text: str = "Nod"
    private: bool = False
    to: str = ""  # a channel or a user, when it does not go to its post's place


def card_message(
    card: Approval, conversation: str, audience: Audience, locate: Locate, first: tuple[str, ...] = ()
) -> Message:
    leads = {"asked": "Approve?", "on_hold": "On hold:", "receipt": "Running with no card:"}
    text = notification(f"{'Glass broken:' if card.glass else leads[card.asked.type]} {summary(card)}")
    return Message(
        card.asked.id,
        text,
        card_blocks(card, conversation, audience, locate, first),
        card.asked.definition.spec.name,
    )


def messages_for(key: str, post: Post, state: State, conversation: str, locate: Locate) -> list[Message]:
    match post.kind:
        case "card":
            return [card_message(state.approvals[key], conversation, Audience.THREAD, locate)]
        case "question":
            call = state.calls[key]
            text = notification(call.suspension.text if call.suspension else "")
            return [Message(key, text, question_blocks(call, post.owner, conversation))]
        case "answer" | "remark":
            parts = enumerate(split(defuse(post.text)))
            messages = [
                Message(f"{key}/{n}", notification(part), [{"type": "markdown", "text": part}])
                for n, part in parts
            ]
            if post.cost and messages:
                messages[-1].blocks.append(cost_line(post.cost))
            if post.concludes and messages:
                messages[-1].blocks.append(buttons(conversation, key, RIGHT, WRONG))
            return messages
        case "lock":
            call = state.calls[post.text]
            waits = lock_blocks(call, conversation, locate) or [context("🔓 It no longer waits for a lock.")]
            name = title(call)
            return [
                Message(key, notification(f"{name} waits for a lock"), [line(span(name, "bold")), *waits])
            ]
        case "stuck_lock":
            return [stuck_lock(key, state.calls[post.text], conversation, locate)]
        case "notice" | "fired" if who := calling(post.calls):
            return [own_words(key, f"{SIGNS.get(post.kind, '')}{who}{notification(post.text, 500)}")]
        case "notice" | "fired" | "resolved":
            text = SIGNS.get(post.kind, "") + post.text
            return [Message(key, notification(text), plain(shorten(text, 8000)))]
        case "private":
            words = own_words(key, post.text)
            return [replace(words, blocks=words.blocks + item_blocks(post.items, conversation), private=True)]
        case "file":  # what is said if it cannot be uploaded
            return [own_words(key, f"Slack would not take the output of `{post.title}` as a file.")]
        case "output":
            pieces = chunks(post.text) or [""]
            boxes = [labelled(post.title + " (continued)" * bool(n), piece) for n, piece in enumerate(pieces)]
            text = notification(post.title)
            return [Message(f"{key}/{n}", text, boxes[n : n + 3]) for n in range(0, len(boxes), 3)]
        case "incident":
            return [Message(key, notification(post.text), incident_blocks(state, conversation))]
        case "unresolved":
            text = unresolved_words(post.text, post.calls)
            return [Message(key, text, [markup(text), buttons(conversation, "", INVESTIGATE)])]
        case "page":
            assert post.page
            text = page_words(post.page, post.text)
            return [Message(key, text, page_blocks(text, conversation, still_calls(state, post.page)))]
        case "storm":
            return [Message(key, "Some alerts were not investigated.", storm_blocks(state))]
        case "request":
            blocks = [context(f"{mention(post.owner)} asked:"), *plain(shorten(post.text, 8000))]
            return [Message(key, notification(post.text), blocks)]


def stuck_lock(
    key: str, call: Call, conversation: str, locate: Locate, who: str = "", to: str = ""
) -> Message:
    """A call with no card has a message of its own, so in its thread this only points to that."""
    waits = "waits" if call.queued and call.queued.holder.releasable else "no longer waits"
    text = f"{who} A call {waits} for a lock that only an approver can release.".strip()
    details = [line(span(title(call), "bold")), *lock_blocks(call, conversation, locate)]
    return Message(
        f"{key}/{to}" if to else key, text, [markup(text), *details * bool(to or call.approval)], to=to
    )


def own_words(key: str, mrkdwn: str) -> Message:
    lines = mrkdwn.splitlines()
    return Message(key, lines[0], [markup("\n".join(lines[n : n + 4])) for n in range(0, len(lines), 4)])


MIN_SPLIT = 600  # bytes; a message that is refused at this size is not refused for its length


def in_parts(message: Message) -> list[Message]:
    """The same words in shorter messages, or none if it cannot be split."""
    first, *rest = message.blocks
    if first["type"] == "markdown":
        length = size(first["text"])
        texts = split(first["text"], length // 2) if length > MIN_SPLIT else []
        parts = [(notification(text), [first | {"text": text}]) for text in texts]
        for _, blocks in parts[-1:]:
            blocks += rest
    else:
        parts = [(message.text, [block]) for block in message.blocks] if rest else []
    return [
        replace(message, key=f"{message.key}/{n}", text=text, blocks=blocks)
        for n, (text, blocks) in enumerate(parts)
    ]


def without_markdown(blocks: list[Json]) -> list[Json]:
    """Slack expands a Markdown block into others, and may then find the result too large."""
    return [
        each
        for block in blocks
        for each in (plain(block["text"]) if block["type"] == "markdown" else [block])
    ]


def displaced(channel: str, code: str) -> Json:
    what = "was deleted from" if code == "message_not_found" else "could not be shown in"
    return context(f"This message {what} <#{channel}> (Slack said `{code}`), so here it is.")


def cost_line(cost: Cost) -> Json:
    model, tools, people = (duration(seconds) for seconds in cost.seconds.values())
    return context(f"Model {model} · tools {tools} · waiting for people {people} · {cost.tokens:,} tokens")


def question_blocks(call: Call, owner: str, conversation: str) -> list[Json]:
    assert call.suspension
    blocks = [context(f"A question for {mention(owner)}:"), *plain(call.suspension.text)]
    if call.result:
        return [
            *blocks,
            labelled("Answer" if call.succeeded else "Not answered", shorten(call.result.text, 300)),
        ]
    choices = [
        {
            "type": "button",
            "action_id": f"{CHOOSE}-{n}",
            "text": plain_text(choice),
            "value": f"{conversation}:{call.id}",
        }
        for n, choice in enumerate(call.suspension.choices)
    ]
    return [
        *blocks,
        *([{"type": "actions", "elements": choices}] if choices else []),
        # Slack lets only rich text replace rich text, and a restore may put this over its answer.
        line(span("Or reply in this thread.", "italic")),
    ]


NO_WORKER = "⏳ Waiting for a free worker."


def progress_blocks(request: Request | None, streamed: str, conversation: str, queued: bool) -> list[Json]:
    doing = NO_WORKER if queued else activity(request)
    return [*plain(streamed), context(doing), buttons(conversation, "", STOP)]


def activity(request: Request | None) -> str:
    call = request and request.in_hand
    if not request or not call:
        return "⏳ Working…"
    # Two messages that are redrawn apart would disagree about the step.
    if call.of_plan and call.outer and call.outer.shown_on:
        return "⏳ The plan is under way. Its card shows each step."
    if call.of_plan or call.obstacle or (call.suspension and not (call.is_question or call.answer)):
        return status_line(call)
    running = [each.innermost for each in request.turn if each.starts and not each.result]
    return (
        f"⏳ Running {shorten(', '.join(f'`{each.name}`' for each in running), 500)}…"
        if running
        else "⏳ Working…"
    )
