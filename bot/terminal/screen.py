"""Standard input and output. All that the chat prints passes through here, and is made harmless."""

import signal
import sys
import termios

import typer

from nod.terminal import printable

# Line breaks, tabs, and the spaces and joiners that ordinary writing uses.
PROSE = "\n\t\u00a0\u202f\u3000\u200c\u200d"


class Screen:
    def __init__(self) -> None:
        self.interactive = sys.stdin.isatty() and sys.stdout.isatty()
        self.streamed = ""  # of the reply that is being written

    def show(self, text: str, colour: str | None = None) -> None:
        self.end_stream()
        safe = _safe(text)
        typer.echo(typer.style(safe, fg=colour) if colour else safe)

    def stream(self, so_far: str) -> None:
        """Print only what is new in a reply."""
        so_far = so_far.lstrip("\r\n").rstrip()
        if self.streamed.startswith(so_far):
            return
        if not so_far.startswith(self.streamed):
            self.end_stream()
        typer.echo(_safe(so_far.removeprefix(self.streamed)), nl=False)
        self.streamed = so_far

    def end_stream(self) -> None:
        if self.streamed:
            self.streamed = ""
            typer.echo()

    def drop_typeahead(self) -> None:
        """A `y` that was typed before a card was drawn must not approve it."""
        if self.interactive:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)

    def ask(self, prompt: str) -> str | None:
        """One line, or None at the end of input. Ctrl-C raises KeyboardInterrupt."""
        self.end_stream()
        line = None
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            line = input(prompt).strip().removeprefix("\ufeff")
        except EOFError:
            pass
        finally:
            signal.signal(signal.SIGINT, handler)
            if line is None or not self.interactive:  # nothing has echoed it
                self.show(line or "")
        return line


def _safe(text: str) -> str:
    return printable(text.replace("\r\n", "\n"), keep=PROSE)
