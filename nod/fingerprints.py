"""Finding a secret in a text without holding the secret.

Ordinary escaping leaves ASCII letters and digits alone, so a secret is looked for as it is, and by those alone.
"""

import re
from collections.abc import Collection, Iterator
from hashlib import sha256
from typing import NamedTuple

# This matches an escape, or any other character that is no letter or digit.
NOT_PLAIN = r"%(?:25){0,2}[0-9A-Fa-f]{2}|\\(?:u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|[nrt])|&(?:amp;){0,2}#?\w{1,8};|[^A-Za-z0-9]"
SKIPPED, PIECES = re.compile(NOT_PLAIN), re.compile(f"{NOT_PLAIN}|(.)")
FEWEST_LETTERS = 6  # Fewer would turn up in ordinary text.


class Fingerprint(NamedTuple):
    start: str  # These two characters say where a digest is worth working out.
    length: int
    digest: str

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        at = -1
        while (at := text.find(self.start, at + 1)) >= 0:
            if digest_of(text[at : at + self.length]) == self.digest:
                yield at, at + self.length


def digest_of(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


def fingerprints_of(secret: str) -> set[Fingerprint]:
    letters = SKIPPED.sub("", secret)
    forms = [secret, letters] if len(letters) >= FEWEST_LETTERS else [secret]
    return {Fingerprint(form[:2], len(form), digest_of(form)) for form in forms}


def fingerprinted(text: str, fingerprints: Collection[Fingerprint]) -> Iterator[tuple[int, int]]:
    """Yields where each of the secrets begins and ends."""
    letters = SKIPPED.sub("", text) if fingerprints else ""
    places: list[int] = []  # of each letter in the text
    for fingerprint in fingerprints:
        yield from fingerprint.spans(text)
        for begin, end in fingerprint.spans(letters):
            places = places or [piece.start() for piece in PIECES.finditer(text) if piece[1]]
            yield places[begin], places[end - 1] + 1
