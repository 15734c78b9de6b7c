"""A rota as a group of Slack users. It is read on a thread of its own, so a slow one holds up nothing."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from bot.rotas import ical, pagerduty
from bot.rotas.source import TIMEOUT, Shift, Unreadable
from nod.config.rotas import RotaConfig, folded
from nod.errors import SetupError

log = structlog.get_logger()

READ_EVERY = 45


@dataclass(frozen=True)
class OnCall:
    users: tuple[str, ...] = ()
    strangers: tuple[str, ...] = ()  # on call, but matched to no Slack user
    failure: str = ""

    @property
    def doubt(self) -> str:
        """Says why someone who is not among `users` may be on call all the same."""
        if self.strangers:
            return f"no Slack user matches {', '.join(self.strangers)}, so the rota's `people` must name them"
        return self.failure


class Rota:
    def __init__(self, name: str, config: RotaConfig, user_by_email: Callable[[str], str | None]) -> None:
        self.name, self.config, self._user_by_email = name, config, user_by_email
        self._changed = threading.Condition()
        self.latest = OnCall(failure="it has not answered yet")
        self._latest_began = float("-inf")
        self._reading_since: float | None = None

    def on_call(self, since: float, patience: float) -> OnCall | None:
        """Answers from a reading that began after `since`, on the monotonic clock, or None if that is slow.

        Patience counts from the reading's start, so callers do not each wait for the same slow one.
        """
        with self._changed:
            while self._latest_began <= since:
                if self._reading_since is None:
                    self._reading_since = time.monotonic()
                    threading.Thread(target=self._read, args=[self._reading_since], daemon=True).start()
                waited = time.monotonic() - self._reading_since
                if waited > 2 * TIMEOUT:
                    self.latest = OnCall(failure="reading it takes too long")
                    break
                if waited >= patience:
                    return None
                self._changed.wait(patience - waited)
            return self.latest

    def refresh(self) -> None:
        self.on_call(time.monotonic(), patience=0)

    def _read(self, began: float) -> None:
        source = pagerduty if self.config.pagerduty else ical
        try:
            found = {shift: self.user_of(shift) for shift in source.shifts(self.config, began + TIMEOUT)}
            strangers = {shift.label[:80] for shift, user in found.items() if not user}
            answer = OnCall(tuple(sorted({*filter(None, found.values())})), tuple(sorted(strangers))[:10])
        except (Unreadable, SetupError) as error:
            answer = OnCall(failure=str(error).rstrip("."))
        except Exception as error:  # Its text may quote the feed's address.
            answer = OnCall(failure=f"reading it failed ({type(error).__name__})")
        if answer.doubt and answer.doubt != self.latest.doubt:
            log.error("cannot tell who is on call", rota=self.name, why=answer.doubt)
        with self._changed:
            self.latest, self._latest_began, self._reading_since = answer, began, None
            self._changed.notify_all()

    def user_of(self, shift: Shift) -> str | None:
        named = {self.config.people.get(folded(name)) for name in shift.names} - {None}
        if named:
            return named.pop() if len(named) == 1 else None
        return self._user_by_email(shift.email) if shift.email else None
