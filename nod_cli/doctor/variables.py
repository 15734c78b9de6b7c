"""The variables that the config names, and those that are set but have no effect."""

import os
from difflib import get_close_matches

from dotenv.parser import parse_stream

from nod.config.environment import Environment
from nod.config.load import config_path
from nod.config.schema import Config
from nod.masking import OWN_VARIABLES
from nod_cli.doctor.report import Findings, failure, warning


def check_named(config: Config, present: set[str]) -> Findings:
    checked_apart = {trigger.secret_env for trigger in config.triggers.values()}
    for name in dict.fromkeys(config.secret_variables):
        if name not in present | checked_apart:
            where = "secrets.env" if name in config.secrets.env else "the config"
            hint = "".join(f" {each} is set." for each in get_close_matches(name.upper(), present, 1, 0.8))
            yield failure(
                f"{name} is named in {where}, but is not set, so nothing is masked for it.{hint} "
                "Set it in .env, or correct the name."
            )
    for server, section in config.tools.mcp.items():
        if unset := [name for name in section.env if name not in present]:
            yield warning(
                f"tools.mcp.{server} is to be given {', '.join(unset)}. Set that in .env, or take it out of env."
            )


def check_env_file() -> Findings:
    """Never shows a line or a value. Other names pass, since a tool may read any variable."""
    path = config_path().parent / ".env"
    if not path.is_file():
        return
    with path.open(encoding="utf-8-sig") as file:
        bindings = list(parse_stream(file))
    own = {*OWN_VARIABLES, *(str(field.alias) for field in Environment.model_fields.values())}
    values: dict[str, str] = {}
    for binding in bindings:
        text, name = binding.original.string, binding.key
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or (name and binding.value is None):
            yield warning(f"Line {line} of {path} is ignored. Write it as NAME=value, and close any quotes.")
        elif name and binding.value is not None:
            if values.get(name):
                yield warning(f"{name} is set again in line {line} of {path}. Only the last one counts.")
            values[name] = binding.value
    for name, value in values.items():
        if value and os.environ.get(name, value) != value:
            yield warning(f"{name} in {path} is ignored: the environment sets it to something else.")
        for meant in get_close_matches(name.upper(), own, 1, 0.9):
            if name not in own and not os.environ.get(meant):
                yield warning(f"Nod does not read {name}, in {path}. Did you mean {meant}?")
