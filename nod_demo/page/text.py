"""Slack's two text formats as HTML. Whatever is not their markup stays text."""

import re
from collections.abc import Mapping
from datetime import datetime
from html import escape

from markdown_it import MarkdownIt

from bot.slack.views.markdown import for_threads

Names = Mapping[str, str]

LINKABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)
MRKDWN = re.compile(
    r"```\n?(?P<pre>(?s:.+?))```|`(?P<code>[^`\n]+)`|<(?P<token>[^<>\n]+)>"
    r"|(?<![^\W_])(?P<mark>[*_~])(?P<marked>[^\s*_~](?:.*?\S)??)(?P=mark)(?![^\W_])"
    r"|^(?:>|&gt;) ?(?P<quote>.*)\n?|:(?P<emoji>[a-z_]+):",
    re.MULTILINE,
)
MARKS = {"*": "b", "_": "i", "~": "s"}
EMOJI = {
    "white_check_mark": "✅",
    "x": "❌",
    "warning": "⚠️",
    "no_entry": "⛔",
    "no_entry_sign": "🚫",
    "hourglass": "⌛",
    "hourglass_flowing_sand": "⏳",
    "lock": "🔒",
}


class Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(LINKABLE.match(url))


MARKDOWN = for_threads(Markdown("js-default", {"html": False, "breaks": True}).disable("image"))


def markdown(text: str) -> str:
    return str(MARKDOWN.render(text))


def mrkdwn(text: str, names: Names) -> str:
    html, position = "", 0
    for found in MRKDWN.finditer(text):
        html += literal(text[position : found.start()]) + markup(found, names)
        position = found.end()
    return html + literal(text[position:])


def markup(found: re.Match[str], names: Names) -> str:
    if found["pre"]:
        return f"<pre>{literal(found['pre'])}</pre>"
    if found["code"]:
        return f"<code>{literal(found['code'])}</code>"
    if found["token"]:
        return token(found["token"], names)
    if found["mark"]:
        tag = MARKS[found["mark"]]
        return f"<{tag}>{mrkdwn(found['marked'], names)}</{tag}>"
    if found["emoji"]:
        return EMOJI.get(found["emoji"], found[0])
    return f"<blockquote>{mrkdwn(found['quote'], names)}</blockquote>"


def token(inside: str, names: Names) -> str:
    target, _, label = inside.partition("|")
    if target.startswith(("@", "#")):
        return mention(target[1:], names, sign=target[0])
    if target.startswith("!subteam^"):
        return mention(target.removeprefix("!subteam^"), names)
    if date := re.match(r"!date\^(\d{1,10})\^([^^]*)", target):
        return literal(local_time(int(date[1]), date[2]) or label)
    if target.startswith("!"):
        return mention(target[1:], names)
    if LINKABLE.match(target):
        return f'<a href="{literal(target)}">{literal(label or target)}</a>'
    return literal(f"<{inside}>")


def local_time(timestamp: int, template: str) -> str | None:
    moment = datetime.fromtimestamp(timestamp)
    filled = template.replace("{time}", f"{moment:%H:%M}").replace("{time_secs}", f"{moment:%H:%M:%S}")
    filled = re.sub(r"\{date\w*\}", f"{moment:%b} {moment.day}", filled)
    return None if "{" in filled else filled


def mention(id: str, names: Names, sign: str = "@") -> str:
    return f'<span class="mention">{sign}{escape(names.get(id, id))}</span>'


def literal(text: str) -> str:
    """Slack decodes only these three entities."""
    return escape(text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
