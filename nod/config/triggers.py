"""A [triggers.NAME] section."""

from fnmatch import fnmatchcase
from math import ceil
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, StringConstraints, model_validator

from nod.config.conditions import compiles
from nod.config.values import ChannelId, Duration, Globs, People, Section, Variable, Word, listed
from nod.cron import Cron, clean_cron, clean_timezone
from nod.data import UNRANKED

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]  # it goes in a URL
RANKED = ("alertmanager", "pagerduty")  # Their alerts have labels and severities.
OF_INCIDENTS = {"when", "escalate", "stale_after"}
# By source: the keys that it needs, and those that it may have. No other source takes them.
OWN_KEYS = {
    **dict.fromkeys(RANKED, ({"secret_env"}, {*OF_INCIDENTS, "flap_window", "group_by", "severities"})),
    "webhook": ({"secret_env"}, {*OF_INCIDENTS, "flap_window"}),
    "slack": ({"bots"}, OF_INCIDENTS),
    "schedule": ({"cron"}, {"timezone"}),
}


def bot_id(written: str) -> str:
    id = written.strip().upper()
    if not (id.isascii() and id.isalnum() and id.startswith(("B", "U", "W"))):
        raise ValueError(f'"{written}" is not a bot\'s id (B…) or the member id in its profile (U…)')
    return id


class Tier(Section):
    to: Annotated[People, Field(min_length=1)]
    after: Duration | None = None  # from when the tier before it was told


class TriggerConfig(Section):
    source: Annotated[Literal["alertmanager", "pagerduty", "webhook", "slack", "schedule"], Word]
    channel: ChannelId
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    tools: Globs = ("*",)
    runs_per_hour: PositiveInt = 20
    secret_env: Variable | None = None
    when: Annotated[str, AfterValidator(lambda source: compiles(source, over="event"))] | None = None
    flap_window: Duration = 900
    stale_after: Duration = 5 * 3600  # By default, Alertmanager repeats an alert every four hours.
    group_by: Globs = ()
    severities: Annotated[
        tuple[Annotated[str, Word], ...], BeforeValidator(listed), Field(min_length=1, max_length=UNRANKED)
    ] = ("critical", "page", "error", "warning", "info")
    escalate: tuple[Tier, ...] | None = None  # With None, the approvers are told once.
    bots: (
        Annotated[
            tuple[Annotated[str, AfterValidator(bot_id)], ...], BeforeValidator(listed), Field(min_length=1)
        ]
        | None
    ) = None
    cron: Annotated[str, AfterValidator(clean_cron)] | None = None
    timezone: Annotated[str, AfterValidator(clean_timezone)] = "UTC"

    def lists(self, tool: str) -> bool:
        return any(fnmatchcase(tool, glob) for glob in self.tools)

    def rank(self, severity: str) -> int:
        word = severity.strip().lower()
        return self.severities.index(word) if word in self.severities else UNRANKED

    def is_top(self, rank: int) -> bool:
        """The top severities are the first half of the list, rounded down."""
        return rank < max(len(self.severities) // 2, 1)

    def has_room(self, runs: int, rank: int) -> bool:
        """A quarter of the hour's runs is kept for the top severities."""
        kept = min(ceil(self.runs_per_hour / 4), self.runs_per_hour - 1)
        return runs < self.runs_per_hour - (kept if self.source in RANKED and not self.is_top(rank) else 0)

    @model_validator(mode="before")
    @classmethod
    def _default_by_source(cls, given: object) -> object:
        """PagerDuty repeats nothing, so its silence says little."""
        if isinstance(given, dict) and str(given.get("source")).strip().lower() == "pagerduty":
            return {"stale_after": "7d"} | given
        return given

    @model_validator(mode="after")
    def _fits_its_source(self) -> Self:
        needed, optional = OWN_KEYS[self.source]
        of_others = {key for keys in OWN_KEYS.values() for key in keys[0] | keys[1]} - needed - optional
        if missing := sorted(needed - self.model_fields_set):
            raise ValueError(f'source = "{self.source}" needs {missing[0]}')
        if idle := sorted(of_others & self.model_fields_set):
            raise ValueError(f'{idle[0]} does nothing with source = "{self.source}"; remove it')
        capped = "runs_per_hour" in self.model_fields_set
        if capped and self.cron and Cron(self.cron, self.timezone).shortest_gap < 3600 / self.runs_per_hour:
            raise ValueError("cron ticks faster than runs_per_hour allows; change one of them")
        return self
