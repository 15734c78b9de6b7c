"""The [approvals], [access] and [[rules]] sections."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from workers.config.condition import compile_condition, groups_in, with_clean_ids
from workers.config.values import ChannelId, Duration, Globs, People, Section, Word, listed


def compiles(source: str) -> str:
    source = with_clean_ids(source)
    compile_condition(source)
    return source


class Demands(Section):
    """What it takes to approve a call. A rule has those of [approvals] for the keys that it leaves out."""

    approvers: People = Field(default=(), min_length=1)
    quorum: PositiveInt = 1
    self_approve: bool = True
    expires: Duration = 86400
    start_within: Duration = 600
    escalate_after: Duration | None = None
    escalate_to: People = ()
    channel: ChannelId | None = None
    notify: bool = False

    def flaw(self) -> str:
        """Of demands that are complete."""
        if bool(self.escalate_after) != bool(self.escalate_to):
            return "set both escalate_after and escalate_to, or neither"
        if self.escalate_after and self.escalate_after >= self.expires:
            return "a card would expire before it is escalated; make escalate_after shorter than expires"
        named = {*self.approvers, *self.escalate_to}
        if self.quorum > len(named) and not any(id.startswith("S") for id in named):
            return f"nobody could satisfy a quorum of {self.quorum} with {len(named)} approver(s); add some"
        return ""


class ApprovalsConfig(Demands):
    approvers: People = Field(min_length=1)

    @model_validator(mode="after")
    def satisfiable(self) -> Self:
        if flaw := self.flaw():
            raise ValueError(flaw)
        return self


class Rule(Demands):
    tool: Globs = Field(min_length=1)
    action: Annotated[Literal["allow", "ask", "deny"], Word]
    when: Annotated[str, AfterValidator(compiles)] | None = None
    read_only: bool = False
    idempotent: bool = False

    def demands(self, defaults: Demands) -> Demands:
        own = self.model_fields_set & Demands.model_fields.keys()
        return defaults.model_copy(update={name: getattr(self, name) for name in own})

    @property
    def groups_in_condition(self) -> list[str]:
        return groups_in(self.when or "")


class AccessConfig(Section):
    """An empty list is no restriction."""

    users: People = ()
    channels: Annotated[tuple[ChannelId, ...], BeforeValidator(listed)] = ()
    direct_messages: bool = True
