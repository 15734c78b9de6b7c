"""The files in the folder runbooks/. Each is a plan with templates."""

import re
import tomllib
from collections.abc import Iterator
from hashlib import sha256
from json import dumps
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, StringConstraints, model_validator

from nod.config import snapshot
from nod.config.conditions import compiles
from nod.config.load import mistakes_explained
from nod.config.params import BRACES, names_in, strings_in, usable_param
from nod.config.values import Section, Word
from nod.data import Json

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Arguments = Annotated[dict[str, JsonValue], Field(default_factory=dict)]
FROM_STEP = re.compile(r"steps\.([\w-]+)((?:\.[^.]+)*)")


def placeholders(template: object) -> set[str]:
    return names_in([*strings_in(template)])


def step_named_in(placeholder: str) -> str:
    """Returns "snap" for "steps.snap.id", and nothing for a parameter."""
    found = FROM_STEP.fullmatch(placeholder)
    return found[1] if found else ""


class OnAlert(Section):
    trigger: str
    when: Annotated[str, AfterValidator(lambda source: compiles(source, over="alert"))] | None = None
    arguments: Arguments


class Undo(Section):
    tool: str
    arguments: Arguments


class WrittenStep(Section):
    name: Name | None = None
    tool: str | None = None
    arguments: Arguments
    undo: Undo | None = None
    until: str | None = None
    until_resolved: str | None = None
    within: str | None = None
    every: str | None = None
    lasts: str | None = Field(default=None, alias="for")
    on_error: Annotated[Literal["hold", "undo"], Word] | None = None

    @property
    def as_planned(self) -> Json:
        """The step as `run_plan` takes one."""
        return self.model_dump(by_alias=True, exclude_unset=True, exclude={"name"})


class Runbook(Section):
    description: str = Field(min_length=1)
    params: dict[Name, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    on: OnAlert | None = None
    steps: tuple[WrittenStep, ...] = Field(min_length=1)

    @property
    def version(self) -> str:
        """Digests what the file says, however it is laid out."""
        return sha256(
            dumps(self.model_dump(mode="json", exclude_unset=True), sort_keys=True).encode()
        ).hexdigest()[:16]

    @property
    def tools(self) -> list[str]:
        """Names what its steps and their written undos call."""
        calls = (call for step in self.steps for call in (step, step.undo))
        return list(dict.fromkeys(call.tool for call in calls if call and call.tool))

    @model_validator(mode="after")
    def _templates_fit(self) -> Self:
        if flaw := next(self._flaws(), ""):
            raise ValueError(flaw)
        return self

    def _flaws(self) -> Iterator[str]:
        earlier: set[str | None] = set()
        for number, step in enumerate(self.steps, 1):
            place = f"steps[{number}]"
            if step.name and step.name in earlier:
                yield f"{place}: an earlier step is also named {step.name}"
            yield from self._unfilled(place, [step.arguments, step.until], earlier)
            earlier.add(step.name if step.tool else None)
            yield from self._unfilled(f"{place}.undo", step.undo and step.undo.arguments, earlier)
        if not self.on:
            return
        needed = {
            name for name, param in self.params.items() if not (param.get("optional") or "default" in param)
        }
        for name in sorted(needed - self.on.arguments.keys()):
            yield f"on.arguments gives no {name}, which params requires"
        for name in sorted(self.on.arguments.keys() - self.params.keys()):
            yield f"on.arguments.{name} is not in params"
        for name in sorted(placeholders(self.on.arguments)):
            if not name.startswith("alert."):
                yield f"on.arguments: {{{name}}} is not a label, such as {{alert.service}}"

    def _unfilled(self, place: str, template: object, earlier: set[str | None]) -> Iterator[str]:
        try:
            names = sorted(placeholders(template) - self.params.keys())
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        for name in names:
            if not (step := step_named_in(name)):
                yield f"{place}: {{{name}}} is not in params; declare it there, or {BRACES}"
            elif step not in earlier:
                yield f"{place}: {{{name}}} needs an earlier step with name = {dumps(step)}"


def load_runbook(path: Path) -> Runbook:
    with mistakes_explained(path, Runbook):
        return Runbook.model_validate(tomllib.loads(snapshot.read(path).decode("utf-8-sig")))
