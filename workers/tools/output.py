"""A tool's output, masked and then cut to size, so that a cut never leaves half a secret."""

import io
from collections import deque

from workers.masking import StreamMask

PIECE = 1 << 20  # characters masked at once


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
        for start in range(0, len(text), PIECE):
            self.keep(self.mask.feed(text[start : start + PIECE]))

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
        self.keep(self.mask.flush())

    def text(self, heading: str = "") -> str:
        """Ends the output. At most `limit` characters, counting the heading and the notice of a cut."""
        self.end()
        room = self.limit - len(heading)
        if self.length <= room:
            return storable(heading + self.head.getvalue())
        notice = f"\n[Output cut: only the start and end of {self.length:,} characters are shown.]\n"
        half = max(1, (room - len(notice)) // 2)
        return storable(heading + self.head.getvalue()[:half] + notice + self.tail[-half:])


def storable(text: str) -> str:
    """Without lone surrogates, which cannot be stored or sent."""
    return text.encode(errors="replace").decode()


def capped(text: str, limit: int) -> str:
    output = Output(limit)
    output.add(text)
    return output.text()
