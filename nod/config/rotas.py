"""A [rotas.NAME] section."""

import unicodedata
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from nod.config.values import Section, UserId, Variable, web_address
from nod.cron import clean_timezone


def schedule_id(written: str) -> str:
    id = written.strip()
    if not (id.isascii() and id.isalnum()):
        raise ValueError('write the id at the end of the schedule\'s address, such as "PSCHED1"')
    return id.upper()


def folded(name: str) -> str:
    """Letter case, spacing and the kind of apostrophe make no difference to a name."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\u2019", "'").casefold().split())


class RotaConfig(Section):
    pagerduty: Annotated[str, AfterValidator(schedule_id)] | None = None
    token_env: Variable | None = None
    url: Annotated[str, AfterValidator(web_address)] = "https://api.pagerduty.com"
    ical_env: Variable | None = None
    timezone: Annotated[str, AfterValidator(clean_timezone)] | None = None  # for times that name no zone
    people: dict[str, UserId] = Field(default_factory=dict)  # by folded names

    @property
    def secret_variable(self) -> str:
        return str(self.token_env or self.ical_env)

    @field_validator("people")
    @classmethod
    def _by_folded_names(cls, written: dict[str, str]) -> dict[str, str]:
        people = {folded(name): user for name, user in written.items()}
        if "" in people or len(people) < len(written):
            raise ValueError("a name is empty or given twice; letter case makes no difference")
        return people

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.pagerduty) == bool(self.ical_env):
            raise ValueError(
                "set either pagerduty, a schedule's id, or ical_env, the variable with a feed's address"
            )
        if self.pagerduty and not self.token_env:
            raise ValueError("pagerduty needs token_env, the variable with a read-only API key")
        source, others = ("pagerduty", {"timezone"}) if self.pagerduty else ("ical_env", {"token_env", "url"})
        if idle := sorted(others & self.model_fields_set):
            raise ValueError(f"{idle[0]} does nothing beside {source}; remove it")
        return self
