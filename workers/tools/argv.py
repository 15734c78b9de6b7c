"""Filling a command's argv template with a call's arguments."""

from workers.base import Json
from workers.config.commands import CommandConfig, Template
from workers.config.params import is_list, item_schema, names_in, pieces
from workers.json_text import spelled
from workers.tools.tool import InvalidArguments


def build_argv(command: CommandConfig, groups: Template, arguments: Json) -> list[str]:
    defaults = {name: param["default"] for name, param in command.params.items() if "default" in param}
    argv: list[str] = []
    options_ended = False
    for group in groups:
        for values in repetitions(group, command.params, defaults | arguments):
            for template in group:
                word = fill(template, values)
                if word.startswith("-") and not options_ended:
                    refuse_chosen_option(template, command.params, values)
                options_ended |= template == "--"
                argv.append(word)
    return argv


def repetitions(group: list[str], params: dict[str, Json], values: Json) -> list[Json]:
    """A group appears never if a value is absent, once for each item if it names a list, or else once."""
    names = names_in(group)
    if not names <= values.keys():
        return []
    for name in names:
        if is_list(params[name]):
            return [values | {name: item} for item in values[name]]
    return [values]


def fill(template: str, values: Json) -> str:
    return "".join(literal + (as_text(name, values) if name else "") for literal, name in pieces(template))


def as_text(name: str, values: Json) -> str:
    value = values[name]
    text = spelled(value)
    if "\0" in text:
        raise InvalidArguments(f"{name}: a command cannot be given a NUL character")
    return text


def refuse_chosen_option(template: str, params: dict[str, Json], values: Json) -> None:
    """An option must be named by the operator, in the template or in an enum, before any free value."""
    start = ""
    for literal, name in pieces(template):
        start += literal
        if name is None:
            continue
        if start.strip("-"):
            return
        text = as_text(name, values)
        is_count = bool(start) and text.isdigit()  # as in `head -{lines}`
        if not is_count and values[name] not in item_schema(params[name]).get("enum", ()):
            raise InvalidArguments(
                f"{name}: the command would read this as an option; it may not start with -"
            )
        start += text
