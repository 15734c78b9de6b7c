"""A [triggers.NAME] section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, StringConstraints, model_validator

from nod.config.conditions import compiles
from nod.config.values import ChannelId, Duration, Globs, Section, Variable, Word, listed
from nod.cron import Cron, clean_cron, clean_timezone

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]  # it goes in a URL
WEBHOOKS = ("alertmanager", "pagerduty", "webhook")
# By source: the keys that it needs, and those that it may have. No other source takes them.
OWN_KEYS = {
    **dict.fromkeys(WEBHOOKS, ({"secret_env"}, {"when", "flap_window"})),
    "slack": ({"bots"}, {"when"}),
    "schedule": ({"cron"}, {"timezone"}),
}


def bot_id(written: str) -> str:
    id = written.strip().upper()
    if not (id.isascii() and id.isalnum() and id.startswith(("B", "U", "W"))):
        raise ValueError(f'"{written}" is not a bot\'s id (B…) or the member id in its profile (U…)')
    return id


class TriggerConfig(Section):
    source: Annotated[Literal["alertmanager", "pagerduty", "webhook", "slack", "schedule"], Word]
    channel: ChannelId
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    tools: Globs = ("*",)
    runs_per_hour: PositiveInt = 20
    secret_env: Variable | None = None
    when: Annotated[str, AfterValidator(lambda source: compiles(source, over="event"))] | None = None
    flap_window: Duration = 900
    bots: (
        Annotated[
            tuple[Annotated[str, AfterValidator(bot_id)], ...], BeforeValidator(listed), Field(min_length=1)
        ]
        | None
    ) = None
    cron: Annotated[str, AfterValidator(clean_cron)] | None = None
    timezone: Annotated[str, AfterValidator(clean_timezone)] = "UTC"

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
