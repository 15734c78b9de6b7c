"""A tool's output, cut to size."""


class Output:
    """Keeps the head and tail of a text of any length, in constant memory."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.head = ""
        self.tail = ""
        self.length = 0

    def add(self, text: str) -> None:
        self.head += text[: self.limit - len(self.head)]
        self.tail = (self.tail + text[-self.limit :])[-self.limit :]
        self.length += len(text)

    def text(self, heading: str = "") -> str:
        """At most `limit` characters, counting the heading and the notice of a cut."""
        room = self.limit - len(heading)
        if self.length <= room:
            return heading + self.head
        notice = f"\n[Output cut: only the start and end of {self.length:,} characters are shown.]\n"
        half = max(1, (room - len(notice)) // 2)
        return heading + self.head[:half] + notice + self.tail[-half:]


def capped(text: str, limit: int) -> str:
    """The text within the limit and without lone surrogates, which cannot be stored or sent."""
    output = Output(limit)
    output.add(text)
    return output.text().encode(errors="replace").decode()
