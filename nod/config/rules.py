"""The [approvals], [access] and [[rules]] sections, and the CEL conditions in them."""

import re
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nod.config.values import (
    FINDING_IDS,
    SLACK_ID,
    ChannelId,
    Duration,
    Globs,
    People,
    Section,
    Word,
    channel_id,
    listed,
    slack_id,
)
from nod.data import Json

VARIABLES = "args, tool, requester, groups, channel, origin and now"
NO_APPROVERS = (
    "nobody may approve yet. List Slack user or user-group ids under [approvals], "
    f'as in approvers = ["U012AB3CD"]. {FINDING_IDS}'
)
STAND_IN = "stand-in"  # the validation context of `nod chat`, where one person approves for everyone

QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
ID_COMPARISON = re.compile(
    rf"(?<![\w.])(?P<left>requester|channel)\s*(?:[=!]=\s*{QUOTED}|in\s*\[[^\]]*\])"
    rf"|{QUOTED}\s*(?:[=!]=|in)\s*(?P<right>requester|channel|groups)\b(?![.(])"
)
MEMBERSHIP = re.compile(r'"(S\w+)"\s*in\s*groups\b')


def with_clean_ids(source: str) -> str:
    """Normalises the Slack ids in a condition. As pasted they might never match, and so skip a deny rule."""

    def cleaned(comparison: re.Match[str]) -> str:
        clean = channel_id if "channel" in (comparison["left"], comparison["right"]) else slack_id
        return re.sub(QUOTED, lambda id: f'"{id[0][1:-1] and clean(id[0][1:-1])}"', comparison[0])

    return ID_COMPARISON.sub(cleaned, source)


def groups_in(source: str) -> list[str]:
    """The user groups that a condition with clean ids asks about. "STAGING" is not one."""
    groups, rest = MEMBERSHIP.findall(source), MEMBERSHIP.sub("", source)
    if re.search(r"(?<![\w.])groups\b", rest):  # used another way, as in a macro: any id may be a group
        groups += filter(SLACK_ID.fullmatch, re.findall(r"""["'](S\w+)["']""", rest))
    return groups


class ConditionFailed(Exception):
    pass


@cache
def compile_condition(source: str) -> Any:
    # Imported here because it takes 9 MB, and many configs have no condition.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    text = cel.Type.STRING
    variables = {
        "args": cel.Type.Map(text, cel.Type.DYN),
        "groups": cel.Type.List(text),
        "now": cel.Type.TIMESTAMP,
    }
    variables |= dict.fromkeys(("tool", "requester", "channel", "origin"), text)
    try:
        program = cel.NewEnv(variables=variables, extensions=[ext_strings.ExtStrings()]).compile(source)
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rpartition("<input>:")[2].replace(" (in container '')", "")
        raise ValueError(f"this is not a valid CEL condition over {VARIABLES}: at {reason}") from None
    if program.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise ValueError("a condition must be true or false, such as 'args.unit != \"db\"'")
    return program


def holds(source: str, variables: Json) -> bool:
    try:
        result = compile_condition(source).eval(data=variables)
        value = result.value()
    except Exception as error:
        raise ConditionFailed(str(error)[:200]) from None
    if not isinstance(value, bool):
        raise ConditionFailed(
            str(value)[:200] if result.type().name() == "ERROR" else "it is not true or false"
        )
    return value


def compiles(source: str) -> str:
    source = with_clean_ids(source)
    compile_condition(source)
    return source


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
        if (
            info.context != STAND_IN
            and self.quorum > len(named)
            and not any(id.startswith("S") for id in named)
        ):
            return f"nobody could satisfy a quorum of {self.quorum} with {len(named)} approver(s); add some"
        return ""


class ApprovalsConfig(Demands):
    approvers: People = Field()

    @model_validator(mode="after")
    def satisfiable(self, info: ValidationInfo) -> Self:
        if flaw := self.flaw(info):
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
    shared_channels: bool = True
