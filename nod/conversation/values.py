"""The values that events are made of."""

from collections.abc import Collection

from nod.data import Data, Json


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


class ToolSpec(Data):
    name: str
    description: str
    parameters: Json


class Definition(Data):
    """All that decides what a call does. An approval holds only while this stays the same."""

    spec: ToolSpec
    implementation: str  # a command's template and environment, or a digest of a function's source

    def same_as(self, other: "Definition | None") -> bool:
        """As stored, too: a default of NaN is not equal to itself."""
        return other is not None and (self == other or self.model_dump_json() == other.model_dump_json())

    def defaults(self, arguments: Json) -> Json:
        """What the tool will use for the arguments that a call leaves out."""
        properties = self.spec.parameters.get("properties", {})
        return {
            name: schema["default"]
            for name, schema in properties.items()
            if name not in arguments and isinstance(schema, dict) and "default" in schema
        }


class Preview(Data):
    """What a dry run of a call showed."""

    ok: bool
    text: str  # without its ignored lines, and cut to size
    digest: str  # of the same text before the cut
