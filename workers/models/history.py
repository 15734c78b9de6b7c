"""Puts a history into the shape that every provider accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from workers.models.types import Reply, ToolResult, Turn, UserText

GO_ON = UserText("Continue.")
NO_OUTPUT = "(no output)"


def sendable(history: Sequence[Turn], resumes: str | None = None) -> Iterator[Turn]:
    """Yields no empty turn, and has the user speak before each reply and at the end.

    Only a reply that was paused in the dialect `resumes` needs no such prompting. What is yielded
    for a turn never depends on later ones, since signatures and the cache need a stable prefix.
    """
    models_turn = False
    for turn in history:
        if isinstance(turn, Reply):
            paused = turn.stop == "pause" and turn.dialect == resumes and turn.raw is not None
            if paused or turn.calls or not is_blank(turn.text):
                if not models_turn:
                    yield GO_ON
                yield turn
                models_turn = paused
        elif not is_blank(turn.text) or (isinstance(turn, UserText) and turn.images):
            yield turn
            models_turn = True
        elif isinstance(turn, ToolResult):
            yield replace(turn, text=NO_OUTPUT)
            models_turn = True
    if not models_turn:
        yield GO_ON


def is_blank(text: str) -> bool:
    return not text or text.isspace()
