"""A [tools.commands.NAME] section."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from workers.base import Json
from workers.config.params import BRACES, is_list, item_schema, names_in, pieces, usable_param
from workers.config.values import Duration, Section, Variable, listed


def line_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"correct the regular expression {pattern!r}: {error}") from None
    return pattern


Template = tuple[Annotated[list[str], BeforeValidator(listed)], ...]  # a lone element is a group of one
LinePatterns = Annotated[tuple[Annotated[str, AfterValidator(line_pattern)], ...], BeforeValidator(listed)]
ExitCode = Annotated[int, Field(strict=True, ge=0, le=255)]


class CommandConfig(Section):
    description: str = Field(min_length=1)
    argv: Template
    params: dict[str, Annotated[Json, AfterValidator(usable_param)]] = Field(default_factory=dict)
    env: tuple[Variable, ...] = ()
    timeout: Duration | None = None
    preview: Template | None = None
    preview_ok: tuple[ExitCode, ...] = Field(default=(0,), min_length=1)
    preview_ignore: LinePatterns = ()
    recheck: bool = True

    @model_validator(mode="after")
    def usable_templates(self) -> Self:
        self.check_template("argv", self.argv)
        if self.preview is not None:
            self.check_template("preview", self.preview)
        elif self.preview_ok != (0,) or self.preview_ignore:
            raise ValueError("preview_ok and preview_ignore need a preview; add one, or remove them")
        used = {name for group in self.argv for name in names_in(group)}
        if unused := sorted(self.params.keys() - used):
            raise ValueError(f"argv never uses params.{unused[0]}; add {{{unused[0]}}} to argv, or remove it")
        return self

    def check_template(self, key: str, template: Template) -> None:
        if not template or not template[0] or not template[0][0] or names_in(template[0]):
            raise ValueError(f"{key} must start with the program, written out with no parameter in it")
        for group in template:
            self.check_group(key, group)

    def check_group(self, key: str, group: list[str]) -> None:
        names = names_in(group)
        if unknown := sorted(names - self.params.keys()):
            raise ValueError(f"{{{unknown[0]}}} in {key} is not in params; declare it there, or {BRACES}")
        lists = [name for name in names if is_list(self.params[name])]
        if len(lists) > 1 or (lists and "--" in group):
            raise ValueError(
                f'{group} in {key} repeats for each item; move any second list or "--" out of it'
            )
        for template in filter(None, group):
            if "\0" in template:
                raise ValueError(f"{template!r} in {key} holds a NUL character; remove it")
            literal, name = pieces(template)[0]
            if name and literal in ("-", "--"):
                schema = item_schema(self.params[name])
                if "enum" not in schema and schema.get("type") != "integer":
                    raise ValueError(f"{template!r} lets a value choose any option; give {name} an enum")
