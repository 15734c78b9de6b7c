"""Finding one text however it is escaped: as JSON, a URL, HTML, a shell word or a repr, or one inside another.

Ordinary escaping leaves ASCII letters and digits alone. Each other character is matched in any of its forms,
whatever the forms of its neighbours. Every repeat is bounded, so a search takes linear time.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from html.entities import html5

import regex

# The marks that an escape is made of may be escaped in their turn.
PERCENT = "%(?:25){0,2}"
BACKSLASH = rf"(?:\\|{PERCENT}5[Cc])"
SEMICOLON = f"{BACKSLASH}{{0,4}}(?:;|{PERCENT}3b)"
HASH = f"{BACKSLASH}{{0,4}}(?:#|{PERCENT}23)"
AMPERSAND = f"(?:&|u0026|{PERCENT}26)(?:amp{SEMICOLON}){{0,2}}"
MOST_BACKSLASHES = 8  # that three rounds of escaping make of one
MOST_QUOTES = 17  # that two rounds of shell quoting make of one
LONGEST_FORM = 64  # of one character
CONTROLS = dict(zip("\a\b\t\n\v\f\r\x1b", "abtnvfre", strict=True))
PIECE = re.compile(r"""([A-Za-z0-9]+)|(\\*)(['"]+|\$+|[^A-Za-z0-9\\]?)""")


@cache
def forms(character: str) -> str:
    """A pattern for the character and its escapes, without the backslashes that lead them."""
    code, data = ord(character), os.fsencode(character)
    utf16 = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    names = [name[:-1] for name, value in html5.items() if value == character and name.endswith(";")]
    entity = "|".join([*names, f"{HASH}(?:0{{0,3}}{code}|x0{{0,3}}{code:x})"])
    more = f"{BACKSLASH}{{1,{MOST_BACKSLASHES}}}"
    after_backslash = {
        more.join(f"u{unit}" for unit in utf16),
        more.join(f"x{byte:02x}" for byte in data),
        more.join(f"{byte:03o}" for byte in data),
        rf"u{code:08x}|x{code:02x}|u\{{{code:x}\}}",
        *CONTROLS.get(character, ""),
    }
    escapes = [
        rf"(?<=\\|5c)(?:{'|'.join(sorted(after_backslash))})",
        "".join(f"{PERCENT}{byte:02x}" for byte in data),
        f"{AMPERSAND}(?:{entity}){SEMICOLON}",
        *([forms("+")] if character == " " else []),
    ]
    return f"(?:(?i:{'|'.join(escapes)})|{regex.escape(character)})"


def escaped(character: str, backslashes: int = 0) -> str:
    """A pattern for a character, if there is one, that follows this many backslashes in the text itself."""
    lead = f"{BACKSLASH}{{{backslashes},{MOST_BACKSLASHES * (backslashes + 1)}}}+"
    return lead + forms(character) if character else lead


def pattern_of(piece: re.Match[str]) -> str:
    word, backslashes, marks = piece.groups()
    if word or not piece[0]:
        return piece[0]
    pattern = escaped(marks[:1], len(backslashes))
    if marks.startswith(("'", '"', "$")):
        # SQL, CSV and Compose double these, and a shell writes an apostrophe as up to five quotes.
        again = "|".join(map(escaped, "'\"" if "'" in marks else marks[0]))
        pattern += f"(?:{again}){{{len(marks) - 1},{MOST_QUOTES * len(marks)}}}?"
    return pattern


@dataclass(frozen=True)
class Spellings:
    """The patterns are large, so each is compiled only once a text could match it."""

    text: str

    @cached_property
    def words(self) -> list[str]:
        """The parts that every spelling holds. The first is empty unless it begins the text."""
        return re.split(r"[^A-Za-z0-9]+", self.text)

    @cached_property
    def source(self) -> str:
        first = regex.escape(self.text[0])
        quick_refusal = "" if self.words[0] else rf"(?=[{first}\\%&+])"
        return quick_refusal + "".join(map(pattern_of, PIECE.finditer(self.text)))

    @cached_property
    def whole(self) -> regex.Pattern[str]:
        return regex.compile(self.source)

    @cached_property
    def unfinished(self) -> regex.Pattern[str]:
        return regex.compile(self.source + r"\Z.")  # it can only match in part, at the end of a text

    def spans(self, text: str, start: int = 0) -> Iterator[tuple[int, int]]:
        if all(word in text for word in self.words):
            for found in self.whole.finditer(text, start, overlapped=True, concurrent=False):
                yield found.span()

    def unfinished_from(self, text: str) -> int:
        """Where a spelling begins that more text could complete or lengthen, or else the text's length.

        A text that ends within the first word is left to the caller, which must hold back an unfinished word.
        """
        start = text.find(self.words[0], max(0, len(text) - LONGEST_FORM * len(self.text)))
        found = start >= 0 and self.unfinished.search(text, start, partial=True, concurrent=False)
        return found.start() if found else len(text)
