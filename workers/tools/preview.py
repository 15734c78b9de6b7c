"""A dry run's output as a preview."""

import hashlib
import re
from collections.abc import Iterable

from workers.tools.output import Output
from workers.tools.tool import Preview, Result

PREVIEW_CHARACTERS = 30_000
PREVIEW_SECONDS = 60
LINE_JUDGED = 10_000  # a longer line is kept or ignored by its start, so that memory stays flat


class PreviewOutput(Output):
    """Drops the ignored lines, and hashes all the others, the ones lost in the cut included."""

    def __init__(self, ignore: Iterable[str]) -> None:
        super().__init__(PREVIEW_CHARACTERS)
        self.ignore = [re.compile(pattern) for pattern in ignore]
        self.hash = hashlib.sha256()
        self.line = ""
        self.ignoring: bool | None = None  # None until the current line is judged

    def keep(self, masked: str) -> None:
        if not self.ignore:
            self.record(masked)
            return
        *ended, unended = masked.split("\n")
        kept = [self.sift(line + "\n", ends_line=True) for line in ended]
        self.record("".join(kept) + self.sift(unended, ends_line=False))

    def end(self) -> None:
        super().end()
        self.record(self.sift("", ends_line=True))

    def sift(self, piece: str, *, ends_line: bool) -> str:
        self.line += piece
        if self.ignoring is None:
            if not ends_line and len(self.line) < LINE_JUDGED:
                return ""
            start = self.line[:LINE_JUDGED].rstrip("\r\n")
            self.ignoring = any(pattern.search(start) for pattern in self.ignore)
        kept = "" if self.ignoring else self.line
        self.line = ""
        if ends_line:
            self.ignoring = None
        return kept

    def record(self, text: str) -> None:
        self.hash.update(text.encode(errors="replace"))
        super().keep(text)

    def preview(self, result: Result) -> Preview:
        # The result adds what the output lacks, such as an exit code or an error.
        digest = hashlib.sha256(self.hash.digest() + result.text.encode(errors="replace")).hexdigest()
        return Preview(ok=result.outcome == "ok", text=result.text, digest=digest)
