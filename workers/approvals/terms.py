"""Who may decide a call."""

from workers.base import Data


class Person(Data):
    """Someone whose identity the bot has verified."""

    id: str
    name: str = ""
    groups: tuple[str, ...] = ()  # of the user groups that the rules name

    def among(self, ids: tuple[str, ...]) -> bool:
        return self.id in ids or any(group in ids for group in self.groups)


class Terms(Data):
    """What a rule demands before a call may run."""

    approvers: tuple[str, ...]
    rule: int = 0  # its place in the config, from 1; 0 when no rule matched
