"""The [approvals], [access] and [[rules]] sections."""

from hashlib import sha256
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nod.config.conditions import (
    compiles,
    groups_in,
    names_a_lock,
)
from nod.config.values import (
    FINDING_IDS,
    ChannelId,
    Duration,
    Globs,
    People,
    Section,
    Word,
    listed,
    seconds,
)
from nod.groups import is_group

NO_APPROVERS = (
    "nobody may approve yet. List Slack user or user-group ids under [approvals], "
    f'as in approvers = ["U012AB3CD"]. {FINDING_IDS}'
)
MOST_USES = 10_000  # that a limit can count
STAND_IN = "stand-in"  # the validation context of `nod chat`, where one person approves for everyone


class Demands(Section):
    """What it takes to approve a call. A rule has those of [approvals] for the keys that it leaves out."""

    approvers: People = ()
    quorum: PositiveInt = 1
    self_approve: bool = True
    expires: Duration = 86400
    start_within: Duration = 600
    escalate_after: Duration | None = None
    escalate_to: People = ()
    channel: ChannelId | None = None
    notify: bool = False

    @field_validator("approvers")
    @classmethod
    def _names_someone(cls, approvers: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if not approvers and info.context != STAND_IN:
            raise ValueError(NO_APPROVERS)
        return approvers

    def flaw(self, info: ValidationInfo) -> str:
        """Why no card could be approved on these terms, or "". Call it with the defaults filled in."""
        if bool(self.escalate_after) != bool(self.escalate_to):
            return "set both escalate_after and escalate_to, or neither"
        if self.escalate_after and self.escalate_after >= self.expires:
            return "a card would expire before it is escalated; make escalate_after shorter than expires"
        named = {*self.approvers, *self.escalate_to}
        if info.context != STAND_IN and self.quorum > len(named) and not any(is_group(id) for id in named):
            return f"nobody could satisfy a quorum of {self.quorum} with {len(named)} approver(s); add some"
        return ""


class ApprovalsConfig(Demands):
    approvers: People = Field()

    @model_validator(mode="after")
    def satisfiable(self, info: ValidationInfo) -> Self:
        if flaw := self.flaw(info):
            raise ValueError(flaw)
        return self


def uses_per(written: str) -> tuple[int, float]:
    uses, _, window = (part.strip() for part in written.partition("/"))
    if not (uses.isdecimal() and 0 < int(uses) <= MOST_USES and window):
        raise ValueError(f'write 1 to {MOST_USES:,} uses and a time, such as "2/24h"')
    return int(uses), seconds(window if window[0].isdigit() else f"1{window}")


class Rule(Demands):
    tool: Globs = Field(min_length=1)
    action: Annotated[Literal["allow", "ask", "deny"], Word]
    when: Annotated[str, AfterValidator(lambda source: compiles(source))] | None = None
    reason: Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(max_length=500)] = ""
    read_only: bool = False
    idempotent: bool = False
    unattended: bool = False
    lock: Annotated[str, AfterValidator(names_a_lock)] | None = None
    break_glass: People = ()
    grant: Duration | None = None
    grant_any: Annotated[tuple[Annotated[str, AfterValidator(str.strip)], ...], BeforeValidator(listed)] = ()
    grant_uses: PositiveInt = 20
    limit: Annotated[str, AfterValidator(lambda written: uses_per(written) and written)] | None = None
    earn: PositiveInt | None = None

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not self.grant and self.model_fields_set & {"grant_any", "grant_uses"}:
            raise ValueError('grant_any and grant_uses need a grant, such as grant = "1h"')
        if (self.grant or self.break_glass) and self.action != "ask":
            raise ValueError('grant and break_glass are buttons on a card, so they need action = "ask"')
        if (self.limit or self.earn) and self.action != "allow":
            raise ValueError('limit and earn say when a rule waives the card, so they need action = "allow"')
        return self

    @property
    def scope(self) -> str:
        """A limit's count goes on while its rule matches the same calls, wherever the rule is moved."""
        return sha256(repr((sorted(self.tool), self.when)).encode()).hexdigest()[:16]

    def digest(self, defaults: Demands) -> str:
        whole = self.model_dump_json(exclude_defaults=True) + self.demands(defaults).model_dump_json(
            exclude_defaults=True
        )
        return sha256(whole.encode()).hexdigest()[:16]

    def demands(self, defaults: Demands) -> Demands:
        own = self.model_fields_set & Demands.model_fields.keys()
        return defaults.model_copy(update={name: getattr(self, name) for name in own})

    @property
    def allowance_in_words(self) -> str:
        return ", ".join([f"limit {self.limit}"] * bool(self.limit) + [f"earn {self.earn}"] * bool(self.earn))

    @property
    def groups_in_condition(self) -> list[str]:
        return groups_in(self.when or "")


class AccessConfig(Section):
    """An empty list is no restriction."""

    users: People = ()
    channels: Annotated[tuple[ChannelId, ...], BeforeValidator(listed)] = ()
    direct_messages: bool = True
    shared_channels: bool = True

    def opens(self, channel: str) -> bool:
        """Judges by the id alone, which does not show whether a channel is shared."""
        return self.direct_messages if channel.startswith("D") else channel in (self.channels or [channel])
