"""The model's reason for a call, as a quotation: its Markdown becomes styles, and nothing in it pings or links."""

from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.slack.views.blocks import span
from bot.slack.views.call import prose
from bot.slack.views.markdown import for_threads
from nod.data import Json

CHARACTERS, LINES = 500, 6  # so that the buttons stay on a phone's screen
PARSED = 4 * CHARACTERS
MARKDOWN = for_threads(
    MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable(["reference", "image"])
)
STYLES = {"strong": "bold", "em": "italic", "s": "strike"}


def explanation_blocks(markdown: str) -> list[Json]:
    spans = list(shortened(pieces(markdown.strip()[:PARSED])))
    if not any(each["text"].strip() for each in spans):
        return []
    quote = {"type": "rich_text_quote", "elements": [span("The model said: ", "bold"), *spans]}
    return [{"type": "rich_text", "elements": [quote]}]


def pieces(markdown: str) -> Iterator[Json]:
    lead, new_line = "", ""
    for token in MARKDOWN.parse(markdown):
        if token.type == "list_item_open":
            lead = f"{token.info}. " if token.info else "• "
        elif token.content.strip():
            yield span(new_line + lead)
            yield from inline(token.children) if token.children else [span(token.content.rstrip(), "code")]
            lead, new_line = "", "\n"


def inline(tokens: list[Token]) -> Iterator[Json]:
    styles: list[str] = []
    address = ""
    for token in tokens:
        if token.tag in STYLES:
            styles = [*styles, STYLES[token.tag]] if token.nesting > 0 else styles[:-1]
        elif token.type == "link_open":
            address = "" if token.markup == "autolink" else f" ({token.attrs['href']})"
        elif token.type == "link_close":
            yield span(address)
        elif token.tag == "br":
            yield span("\n")
        else:
            yield span(token.content, *styles, *["code"] * (token.type == "code_inline"))


def shortened(spans: Iterator[Json]) -> Iterator[Json]:
    characters, lines = CHARACTERS, LINES
    for each in spans:
        text = prose(each["text"])
        kept = "\n".join(text[:characters].split("\n")[:lines])
        if kept:
            yield each | {"text": kept}
        if kept != text:
            yield span("…")
            return
        characters, lines = characters - len(kept), lines - kept.count("\n")
