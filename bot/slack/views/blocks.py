"""Block Kit's pieces. Only `markup` and `context` are parsed by Slack: give them Nod's own words."""

from collections.abc import Iterable
from typing import Self

from bot.slack.views.markdown import defuse
from nod.conversation.origin import Origin
from nod.conversation.values import Place
from nod.data import Data, Json
from nod.groups import is_group, rota_name
from nod.text import shorten, utc

SECTION_LIMIT = 2900


def plain_text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def plain(text: str) -> list[Json]:
    """Anyone's words, shown as they are."""
    parts = [part for part in chunks(text) if part.strip()]
    return [{"type": "section", "text": plain_text(part), "expand": True} for part in parts]


def header(text: str) -> Json:
    return {"type": "header", "text": plain_text(text)}


def markup(text: str) -> Json:
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}, "expand": True}


def context(text: str) -> Json:
    return {"type": "context", "elements": [{"type": "mrkdwn", "text": text, "verbatim": True}]}


def small_print(text: str) -> Json:
    """Anyone's words, in small print."""
    return {"type": "context", "elements": [plain_text(text)]}


def span(text: str, *styles: str) -> Json:
    """A piece of a line, in which nothing is parsed."""
    return {"type": "text", "text": text} | ({"style": dict.fromkeys(styles, True)} if styles else {})


def user(id: str) -> Json:
    return {"type": "user", "user_id": id}


def date(at: float) -> Json:
    """A piece of a line, which Slack shows in the reader's own time zone."""
    shown = "{date_short_pretty} at {time}"
    return {"type": "date", "timestamp": int(at), "format": shown, "fallback": utc(at)}


def line(*spans: Json) -> Json:
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(spans)}]}


def labelled(label: str, literal: str) -> Json:
    """A bold label above a box of text in which nothing is parsed."""
    block = line(span(label, "bold"))
    if literal:
        block["elements"].append({"type": "rich_text_preformatted", "elements": [span(literal)]})
    return block


def mention(id: str) -> str:
    if (origin := Origin.of(id)).unattended:
        return f"the {origin.kind} `{origin.name}`"
    if rota := rota_name(id):
        return f"whoever is on call for `{rota}`"  # This notifies nobody: `Directory.to_mention` names them.
    return f"<!subteam^{id}>" if is_group(id) else f"<@{id}>"


def mentions(ids: Iterable[str], limit: int = 40) -> str:
    listed = [mention(id) for id in ids]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def moment(at: float) -> str:
    """Slack shows it in the reader's own time zone."""
    return f"<!date^{int(at)}^{{date_short_pretty}} at {{time}}|{utc(at)}>"


def notification(text: str, limit: int = 300) -> str:
    """A message's top-level text, which is all that a phone's notification shows."""
    return escape(defuse(shorten(text, limit)))


def chunks(text: str) -> list[str]:
    return [text[start : start + SECTION_LIMIT] for start in range(0, len(text), SECTION_LIMIT)]


BRACKETS = (0x27E8, 0x27E9)
VARIATION_SELECTORS = (*range(0x180B, 0x1810), *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))
# Letters, marks and symbols by category, yet drawn as nothing.
BLANKS = (0x034F, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800, 0x3164, 0xFFA0, 0xFFFC, 0x16FE4, 0x1D159)
PRINTABLE_BUT_ESCAPED = frozenset(map(chr, BRACKETS + VARIATION_SELECTORS + BLANKS))


def visible(text: str) -> str:
    """Spells out each character that cannot be seen. Distinct texts stay distinct."""
    hidden = (char for char in set(text) - {"\n"} if not char.isprintable() or char in PRINTABLE_BUT_ESCAPED)
    return text.translate({ord(char): f"⟨U+{ord(char):04X}⟩" for char in hidden})


def escape(text: str) -> str:
    """Escapes mrkdwn and top-level text. A mrkdwn object also needs `verbatim`, or a bare @here pings."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


APPROVE, DENY, REVIEW, NOTE, EDIT = "approve", "deny", "review", "note", "edit"
CHOOSE, STOP, MENU = "choose", "stop", "menu"
GRANT, REVOKE, UNDO, RELEASE = "grant", "revoke", "undo", "release"
BREAK_GLASS, ACKNOWLEDGE = "break_glass", "acknowledge"
KEEP, RETRY, SAVE = "keep", "retry", "save"
REMOVE = "remove"
INVESTIGATE, SILENCE = "investigate", "silence"
RIGHT, WRONG = "right", "wrong"
LABELS = {
    RIGHT: "Right",
    WRONG: "Wrong",
    INVESTIGATE: "Investigate",
    SILENCE: "Silence",
    STOP: "Stop",
    APPROVE: "Approve",
    DENY: "Deny",
    REVIEW: "Review",
    NOTE: "Deny with note",
    EDIT: "Edit",
    REVOKE: "Revoke",
    UNDO: "Undo",
    KEEP: "Keep",
    SAVE: "Save as runbook",
    RETRY: "Try again",
    RELEASE: "Release",
    BREAK_GLASS: "Break glass",
    ACKNOWLEDGE: "Acknowledge",
}
STYLES = {APPROVE: {"style": "primary"}, REVIEW: {"style": "primary"}, DENY: {"style": "danger"}}


class CardRef(Data):
    """A modal carries this, since its submission names no message."""

    conversation: str
    approval: str
    place: Place
    page: int = 0

    @classmethod
    def tapped(cls, body: Json, action: Json) -> Self:
        conversation, _, approval = action["value"].partition(":")
        thread = body.get("container", {}).get("thread_ts") or body.get("message", {}).get("thread_ts", "")
        return cls(
            conversation=conversation,
            approval=approval,
            place=Place(channel=body["channel"]["id"], thread=thread),
        )


def buttons(conversation: str, approval: str, *actions: str, menu: Iterable[str] = ()) -> Json:
    value = f"{conversation}:{approval}"
    elements: list[Json] = [
        {"type": "button", "action_id": action, "text": plain_text(LABELS[action]), "value": value}
        | STYLES.get(action, {})
        for action in actions
    ]
    if options := [{"text": plain_text(LABELS[action]), "value": f"{action}:{value}"} for action in menu]:
        elements.append({"type": "overflow", "action_id": MENU, "options": options})
    return {"type": "actions", "elements": elements}


def as_button(chosen: Json) -> Json:
    """A choice from a menu, as the tap on a button that does the same."""
    action, _, value = chosen["selected_option"]["value"].partition(":")
    return {"action_id": action, "value": value}


def waiting_card(message: Json) -> tuple[str, str] | None:
    """The conversation and the approval, if this message is a card that still has its buttons."""
    for block in message.get("blocks", []):
        for element in block.get("elements", []):
            if element.get("action_id") in (DENY, KEEP):
                conversation, _, approval = element["value"].partition(":")
                return conversation, approval
    return None
