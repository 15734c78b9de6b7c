"""Who may decide a call."""

from collections.abc import Collection

from workers.base import Data


class Person(Data):
    """Someone whose identity the bot has verified. Of a group in neither list, nothing is known."""

    id: str
    name: str = ""
    groups: tuple[str, ...] = ()
    not_in: tuple[str, ...] = ()

    def among(self, ids: Collection[str]) -> bool:
        return self.id in ids or any(group in ids for group in self.groups)


class Terms(Data):
    """What a rule demands before a call may run."""

    approvers: tuple[str, ...]
    rule: int = 0  # its place in the config, from 1; 0 when no rule matched
    quorum: int = 1
    self_approve: bool = True
    expires: float = 86400
    start_within: float = 600
    escalate_after: float | None = None
    escalate_to: tuple[str, ...] = ()
    channel: str | None = None
    notify: bool = False

    def deciders(self, escalated: bool) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.approvers, *self.escalate_to))) if escalated else self.approvers
