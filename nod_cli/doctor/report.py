"""What a check finds, and how that is printed."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Literal, NamedTuple, TextIO

from nod.errors import SetupError
from nod.masking import mask
from nod.terminal import printable


class Finding(NamedTuple):
    level: Literal["ok", "waiting", "warning", "failure"]
    text: str  # unless all is well, the cause and then the fix


Findings = Iterator[Finding]


def ok(text: str) -> Finding:
    return Finding("ok", text)


def warning(text: str) -> Finding:
    return Finding("warning", text)


def failure(text: str) -> Finding:
    return Finding("failure", text)


class Report:
    def __init__(self, out: TextIO) -> None:
        self.out = out
        self.counts: Counter[str] = Counter()

    @contextmanager
    def attempting(self, subject: str) -> Iterator[None]:
        """Whatever goes wrong ends this block alone. What the operator's files print is left out."""
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                yield
        except SetupError as error:
            self.add(subject, failure(str(error)))
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            self.add(subject, failure(f"The check broke off ({cause}). Correct that, and run it again."))

    def check(self, subject: str, check: Callable[..., Iterable[Finding]], *given: object) -> None:
        with self.attempting(subject):
            for finding in check(*given):
                self.add(subject, finding)

    def add(self, subject: str, finding: Finding) -> None:
        self.counts[finding.level] += 1
        text = printable(mask(f"{finding.level:<8} {subject}: {finding.text}"), keep="\n")
        print(text.replace("\n", "\n" + " " * 9), file=self.out, flush=True)

    def conclude(self) -> bool:
        failures, warnings = self.counts["failure"], self.counts["warning"]
        print(f"\n{failures} failure(s), {warnings} warning(s).", file=self.out)
        return not failures
