"""Block Kit's pieces. Only `markup` and `context` are parsed by Slack: give them Nod's own words."""

from collections.abc import Iterable
from datetime import UTC, datetime

from bot.text.literal import escape
from bot.text.markdown import defuse
from workers.base import Json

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


def labelled(label: str, literal: str) -> Json:
    """A bold label above a box of text in which nothing is parsed."""
    heading = {
        "type": "rich_text_section",
        "elements": [{"type": "text", "text": label, "style": {"bold": True}}],
    }
    box = {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": literal}]}
    return {"type": "rich_text", "elements": [heading, box] if literal else [heading]}


def mention(id: str) -> str:
    return f"<!subteam^{id}>" if id.startswith("S") else f"<@{id}>"


def mentions(ids: Iterable[str]) -> str:
    listed = [mention(id) for id in ids]
    return ", ".join(listed[:40]) + (f" and {len(listed) - 40} more" if len(listed) > 40 else "")


def moment(at: float) -> str:
    """In the reader's own time zone."""
    fallback = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M UTC")
    return f"<!date^{int(at)}^{{date_short_pretty}} at {{time}}|{fallback}>"


def notification(text: str, limit: int = 300) -> str:
    """A message's top-level text, which is all that a phone's notification shows."""
    return escape(defuse(shorten(text, limit)))


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def chunks(text: str) -> list[str]:
    return [text[start : start + SECTION_LIMIT] for start in range(0, len(text), SECTION_LIMIT)]
