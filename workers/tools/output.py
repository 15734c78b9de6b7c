"""A tool's output or preview, masked, made plain and then cut to size, so that a cut never leaves half a secret."""

import hashlib
import io
from collections import deque
from collections.abc import Iterable

from nod.conversation.values import Preview
from nod.masking import StreamMask
from nod.patterns import Matcher, PatternError
from nod.terminal import without_escapes
from workers.tools.tool import Result

CHUNK_SIZE = 1 << 20  # characters masked at once
CUT_NOTICE = "[Output cut:"
PREVIEW_CHARACTERS = 30_000
PREVIEW_SECONDS = 60
IGNORE_SECONDS = 3  # for all of preview_ignore's matching in one preview
MAX_LINE_MATCHED = 10_000  # preview_ignore sees only this much of a line, which bounds memory


class Output:
    """Keeps the head and tail of a text of any length, in constant memory."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.mask = StreamMask()
        self.head = io.StringIO()
        self.recent: deque[str] = deque()  # the fewest pieces that hold the tail
        self.recent_length = 0
        self.length = 0

    def add(self, text: str) -> None:
        for start in range(0, len(text), CHUNK_SIZE):
            self.keep(without_escapes(self.mask.feed(text[start : start + CHUNK_SIZE])))

    def keep(self, masked: str) -> None:
        if not masked:
            return
        self.head.write(masked[: max(self.limit - self.length, 0)])
        self.length += len(masked)
        self.recent.append(masked)
        self.recent_length += len(masked)
        while self.recent_length - len(self.recent[0]) >= self.limit:
            self.recent_length -= len(self.recent.popleft())

    @property
    def tail(self) -> str:
        return "".join(self.recent)[-self.limit :]

    def end(self) -> None:
        self.keep(without_escapes(self.mask.flush()))

    def text(self, heading: str = "") -> str:
        """Ends the output. At most `limit` characters, counting the heading and the notice of a cut."""
        self.end()
        room = self.limit - len(heading)
        if self.length <= room:
            return storable(heading + self.head.getvalue())
        notice = f"\n{CUT_NOTICE} only the start and end of {self.length:,} characters are shown.]\n"
        half = max(1, (room - len(notice)) // 2)
        return storable(heading + self.head.getvalue()[:half] + notice + self.tail[-half:])


def storable(text: str) -> str:
    """Without lone surrogates, which cannot be stored or sent."""
    return text.encode(errors="replace").decode()


def capped(text: str, limit: int) -> str:
    output = Output(limit)
    output.add(text)
    return output.text()


class PreviewOutput(Output):
    """Drops the ignored lines, and hashes all the others, the ones lost in the cut included."""

    def __init__(self, ignore: Iterable[str]) -> None:
        super().__init__(PREVIEW_CHARACTERS)
        self.ignore = tuple(ignore)
        self.matcher = Matcher(IGNORE_SECONDS)
        self.hash = hashlib.sha256()
        self.line = ""
        self.ignoring: bool | None = None  # None until the current line has been matched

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
            if not ends_line and len(self.line) < MAX_LINE_MATCHED:
                return ""
            start = self.line[:MAX_LINE_MATCHED].rstrip("\r\n")
            try:
                self.ignoring = any(self.matcher.search(pattern, start) for pattern in self.ignore)
            except PatternError as error:
                self.ignore, self.ignoring = (), False
                self.line = f"[No lines are left out from here on: {error}.]\n{self.line}"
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
