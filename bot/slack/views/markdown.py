"""Markdown from a model or a tool, made fit for Slack's `markdown` block."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

BROADCASTS = ("here", "channel", "everyone")
MARKS = r"[\\*_~`]*"  # Markdown drops these, joining the letters around them
BROADCAST = "|".join(MARKS + MARKS.join(word) for word in BROADCASTS)
# An @ that follows a letter or a digit, as in deploy@channel-api, is an address.
OPENER = re.compile(
    r"<|(?<![a-z0-9])@|&(?:lt|commat|#0{0,7}(?:60|64)|#x0{0,7}(?:3c|40));|\]\(", re.IGNORECASE
)
PING = re.compile(
    rf"@(?:{BROADCAST})(?![a-z0-9])"
    rf"|<{MARKS}(?:@(?!\s)|!(?!--|\[|doctype|\s))"  # spares HTML, and SQL's <@ operator
    rf"|\]\(\s*\\?(?:!(?:{BROADCAST}|group|subteam)\b|@[UW])",  # a link may become <target|label>
    re.IGNORECASE,
)
PING_REACH = 120  # characters: room for a ping spelt wholly in entities

FENCE = re.compile(
    r"^(?P<opening>(?P<lead>[ \t]*(?:(?:[-*+]|\d+[.)]) +)?)"
    r"(?P<marker>(?P<ticks>`{3,}+)(?=[^`\n]*\n)|~{3,}+)[^\n]*\n)"
    r"(?P<code>.*?)"
    r"(?:^[ \t]*(?P=marker)(?(ticks)`|~)*[ \t\r]*$|\Z)",
    re.MULTILINE | re.DOTALL,
)
BREAKS = (re.compile(r"(?<=\n\n)|(?<=\n\r\n)"), re.compile(r"(?<=\n)"), re.compile(r"(?<=[ \t])"))


def for_threads(parser: MarkdownIt) -> MarkdownIt:
    """A parser lists its rules on first use, and a second thread that comes meanwhile finds only some."""
    for ruler in (parser.core.ruler, parser.block.ruler, parser.inline.ruler, parser.inline.ruler2):
        ruler.getRules()
    return parser


PARSER = for_threads(MarkdownIt().enable("table").disable("inline"))
LIFTED = ("fence", "heading_open", "table_open")  # out of a list or a quote, which that cuts in two
MAX_BLOCKS = 40  # of Slack's 50
LEADING_BLANK_LINES = re.compile(r"\A\s*\n")


def defuse(markdown: str) -> str:
    """Breaks whatever could ping with a zero-width space, in code too, and changes nothing else."""

    def broken(opener: re.Match[str]) -> str:
        ahead = html.unescape(markdown[opener.start() : opener.end() + PING_REACH])
        return opener[0] + "\N{ZERO WIDTH SPACE}" if PING.match(ahead) else opener[0]

    return OPENER.sub(broken, markdown)


def split(markdown: str, limit: int = 11_000) -> list[str]:
    """Non-blank parts of at most `limit` UTF-8 bytes and MAX_BLOCKS blocks. Defuse first, since that adds bytes."""
    return [each for part in by_size(markdown, limit) for each in by_block_count(part)]


def by_block_count(markdown: str) -> list[str]:
    """Slack makes a block of each heading, paragraph, list, table and code fence, and may of those in a list."""
    starts, used = [0], 0
    for token in PARSER.parse(markdown):
        if not token.map or (token.level and token.type not in LIFTED):
            continue
        if used >= MAX_BLOCKS and not token.level:
            starts.append(token.map[0])
            used = 0
        used += 2 if token.level else 1
    if starts == [0]:
        return [markdown]
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", markdown)
    return ["".join(lines[start:end]).rstrip() for start, end in pairwise([*starts, len(lines)])]


def by_size(markdown: str, limit: int) -> list[str]:
    if size(markdown) <= limit:
        return [markdown] if markdown.strip() else []
    parts = pack(pieces(markdown, limit), limit)
    return [LEADING_BLANK_LINES.sub("", part).rstrip() for part in parts if part.strip()]


def size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def pack(pieces: Iterable[str], limit: int) -> Iterator[str]:
    part, used = "", 0
    for piece in pieces:
        if part and used + size(piece) > limit:
            yield part
            part, used = "", 0
        part += piece
        used += size(piece)
    if part:
        yield part


def pieces(markdown: str, limit: int) -> Iterator[str]:
    """Stretches that each fit, and between which a part may end."""
    position = 0
    for fence in FENCE.finditer(markdown):
        yield from prose_pieces(markdown[position : fence.start()], limit)
        yield from fence_pieces(fence, limit)
        position = fence.end()
    yield from prose_pieces(markdown[position:], limit)


def prose_pieces(text: str, limit: int) -> Iterator[str]:
    for paragraph in BREAKS[0].split(text):
        yield from cut(paragraph, limit, BREAKS[1:])


def fence_pieces(fence: re.Match[str], limit: int) -> Iterator[str]:
    opening = fence["opening"]
    closing = " " * len(fence["lead"]) + fence["marker"]
    room = limit - size(f"{opening}\n{closing}\n")
    if size(fence[0]) <= limit or room < size("\U0010ffff") or not fence["code"]:
        yield from cut(fence[0], limit, BREAKS)
        return
    for index, code in enumerate(cut(fence["code"], room, BREAKS)):
        lines = code.removesuffix("\n")
        yield ("\n" if index else "") + f"{opening}{lines}\n{closing}"


def cut(text: str, limit: int, breaks: tuple[re.Pattern[str], ...]) -> Iterator[str]:
    """Cuts at the first kind of break, and at the next kind only where that is not enough."""
    if size(text) <= limit:
        yield text
    elif breaks:
        yield from pack(
            (bit for unit in breaks[0].split(text) for bit in cut(unit, limit, breaks[1:])), limit
        )
    else:
        yield from pack(unbreakable_units(text, limit), limit)


def unbreakable_units(word: str, limit: int) -> Iterator[str]:
    """Characters, except that a harmless @channels is never cut down to a ping."""
    for unit in re.findall(rf"@(?:{'|'.join(BROADCASTS)})[a-z0-9]|.", word, re.IGNORECASE | re.DOTALL):
        yield from [unit] if size(unit) <= limit else unit
