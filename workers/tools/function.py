"""A Python function as a tool: its signature as a schema, and its call."""

import asyncio
import inspect
import json
import re
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import ConfigDict, Field, StrictBool, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, core_schema, to_jsonable_python

from nod.config.tools import LinePatterns
from nod.conversation.values import Definition, Preview, ToolSpec
from nod.data import Data, Json
from nod.errors import SetupError
from nod.json_schema import bounded_matching, check_schema, search
from nod.terminal import as_json
from workers.tools.arguments import check_arguments, invalid
from workers.tools.companions import companion_in
from workers.tools.files import file_result, plain_text
from workers.tools.output import PREVIEW_SECONDS, PreviewOutput, capped
from workers.tools.tool import Context, Provenance, Result, Stopped, Tool, never, unless_stopped

Function = Callable[..., object]

HIDDEN = "**********"  # This is how pydantic writes a SecretStr.
PROVENANCE = "**nod"  # no schema can describe it, so the model cannot fill it in


class WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Signature:
    def __init__(self, name: str, function: Function) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool must return its result, not yield it")
        self.function = function
        whole = inspect.signature(function)
        own = [each for each in whole.parameters.values() if not is_provenance(each)]
        self.signature = whole.replace(parameters=own)
        self.takes_provenance = len(own) < len(whole.parameters)
        if self.takes_provenance and (taken := whole.parameters.keys() & Provenance().as_json().keys()):
            raise TypeError(f"{PROVENANCE} holds {min(taken)}, so that parameter needs another name")
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for key, parameter in self.signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"{parameter} has no schema")
            default = ... if parameter.default is parameter.empty else parameter.default
            # The prefix keeps parameters such as `schema` and `json` clear of pydantic's own names.
            fields[f"arg_{key}"] = (Annotated[hints.get(key, Any), Field(alias=key)], default)
        self.model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        self.spec = described(name, function, self.model.model_json_schema(schema_generator=WithoutTitles))
        check_schema(self.spec.parameters)
        # A nested model's ready-made validator would still hold its own patterns.
        self.validator = SchemaValidator(
            with_bounded_patterns(self.model.__pydantic_core_schema__), _use_prebuilt=False
        )

    def bind(self, arguments: Json) -> Callable[..., object]:
        """The call, ready to make. Raises InvalidArguments."""
        bound = self.signature.bind_partial()
        bound.arguments.update(self.values(arguments))
        return partial(self.function, *bound.args, **bound.kwargs)

    def by_name(self, other: Function, values: Json) -> partial[object]:
        """A call of another function with the same parameters, which it may list in another order."""
        parameters = self.signature.parameters
        unnamed = [key for key in parameters if parameters[key].kind is inspect.Parameter.POSITIONAL_ONLY]
        named = {key: value for key, value in values.items() if key not in unnamed}
        return partial(other, *(values[key] for key in unnamed), **named)

    def values(self, arguments: Json) -> Json:
        """Every parameter's value, as its Python type. Raises InvalidArguments."""
        check_arguments(self.spec.parameters, arguments)
        try:
            with bounded_matching():
                values = self.validator.validate_json(json.dumps(arguments), strict=True, extra="forbid")
        except ValidationError as error:
            faults = ((each["loc"], each["msg"].removeprefix("Value error, ")) for each in error.errors())
            raise invalid((at, text.replace("Input should", "must")) for at, text in faults) from None
        except (Exception, SystemExit) as error:  # from a validator in the operator's own model
            raise invalid([((), repr(error))]) from None
        return {key: getattr(values, f"arg_{key}") for key in self.signature.parameters}


def as_validated(given: Any, first: Any, second: Any) -> Any:
    """Lays two validations of the same JSON over it. What differs between them, such as a new id, is left out."""
    if isinstance(first, dict) and isinstance(second, dict):
        given = given if isinstance(given, dict) else {}
        keys = (key for key in first if key in second and (key in given or first[key] not in ([], {}, None)))
        parts = {key: as_validated(given.get(key, ...), first[key], second[key]) for key in keys}
        return given | {key: part for key, part in parts.items() if part is not ...}
    if all(isinstance(each, list) and len(each) == len(first) for each in (first, second, given)):
        return list(map(as_validated, given, first, second))
    return first if first == second and first != HIDDEN else given


def is_provenance(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_KEYWORD and f"**{parameter.name}" == PROVENANCE


def with_bounded_patterns(schema: Any) -> Any:
    """A copy of pydantic's schema, which may leave a pattern to `re`, where it has no time limit."""
    if type(schema) in (list, tuple):
        return type(schema)(map(with_bounded_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "str" and "pattern" in schema:
        rest = {key: part for key, part in schema.items() if key not in ("pattern", "ref")}
        check = partial(matching, schema["pattern"])
        return core_schema.no_info_before_validator_function(check, rest, ref=schema.get("ref"))
    values = ("default", "metadata") if isinstance(schema.get("type"), str) else ()
    return {key: part if key in values else with_bounded_patterns(part) for key, part in schema.items()}


def matching(pattern: str | re.Pattern[str], value: object) -> object:
    if not isinstance(pattern, str):
        flags = "".join(letter for letter in "aimsx" if pattern.flags & re.RegexFlag[letter.upper()])
        pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    if isinstance(value, str) and not search(pattern, value):
        raise ValueError(f"{value!r} does not match {pattern!r}")
    return value


def described(name: str, function: Function, schema: Json) -> ToolSpec:
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    del schema["title"]
    for param in docstring.params:
        if param.description and param.arg_name in schema["properties"]:
            schema["properties"][param.arg_name].setdefault("description", param.description)
    description = (docstring.description or "").strip() or name.replace("_", " ")
    if docstring.returns and docstring.returns.description:
        description += f"\n\nReturns: {docstring.returns.description}"
    return ToolSpec(name=name, description=description, parameters=schema)


class Settings(Data):
    """What the operator may set on a function, as in `deploy.preview = …`."""

    undo: Function | None = None
    check: Function | None = None
    preview: Function | None = None
    preview_ignore: LinePatterns = ()
    recheck: StrictBool = True


def settings_of(signature: Signature) -> Settings:
    name, function = signature.spec.name, signature.function
    given = [key for key in Settings.model_fields if hasattr(function, key)]
    try:
        settings = Settings.model_validate({key: getattr(function, key) for key in given})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SetupError(f"{name}.{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}.") from None
    for key in ("preview", "undo", "check"):
        if (other := getattr(settings, key)) is None:
            continue
        if other is function:
            raise SetupError(f"{name}.{key} is {name} itself, which would run unasked. Give it a dry run.")
        if inspect.isgeneratorfunction(other) or inspect.isasyncgenfunction(other):
            raise SetupError(f"{name}.{key} yields its result. Return it instead.")
        trial = signature.by_name(other, dict.fromkeys(signature.signature.parameters))
        try:
            inspect.signature(other).bind(*trial.args, **trial.keywords)
        except (TypeError, ValueError) as error:
            raise SetupError(f"{name}.{key}: {error}. Give it the same parameters as {name}.") from None
    return settings


NO_OUTPUT = "Done, with no output."


class FunctionTool(Tool):
    def __init__(self, name: str, function: Function, digest: str, timeout: float, limit: int) -> None:
        self.signature = Signature(name, function)
        self.timeout = timeout
        self.limit = limit
        self.settings = settings_of(self.signature)
        self.has_preview = self.settings.preview is not None
        self.has_undo, self.has_check = self.settings.undo is not None, self.settings.check is not None
        self.recheck = self.settings.recheck
        # The digest covers `tool.preview = …` and its like, as statements that change the function.
        self.definition = Definition(spec=self.signature.spec, implementation=digest)

    def check(self, arguments: Json) -> None:
        self.signature.bind(arguments)

    def as_read(self, arguments: Json) -> Json:
        twice = (to_jsonable_python(self.signature.values(arguments), fallback=str) for _ in range(2))
        with suppress(ValueError):  # A value cannot be written as JSON.
            return dict(as_validated(self.definition.with_defaults(arguments), *twice))
        return arguments

    def render(self, arguments: Json) -> str:
        read = self.as_read(arguments)
        if self.definition.fingerprint(read) == self.definition.fingerprint(arguments):
            return ""
        return f"{self.name}({', '.join(f'{key}={as_json(value)}' for key, value in read.items())})"

    def dry_run(self, other: Function, arguments: Json) -> Result:
        timeout = min(self.timeout, PREVIEW_SECONDS)
        return result_of(
            lambda: self.signature.by_name(other, self.signature.values(arguments))(), self.name, timeout
        )

    def undo(self, arguments: Json) -> Json | None:
        return companion_in(self.dry_run(self.settings.undo, arguments)) if self.settings.undo else None

    def own_check(self, arguments: Json) -> Json | None:
        return companion_in(self.dry_run(self.settings.check, arguments)) if self.settings.check else None

    def preview(self, arguments: Json) -> Preview | None:
        if self.settings.preview is None:
            return None
        result = self.dry_run(self.settings.preview, arguments)
        output = PreviewOutput(self.settings.preview_ignore if result.outcome == "ok" else ())
        output.add(result.text)
        return output.preview(Result(result.outcome, output.text() or NO_OUTPUT))

    def run(self, arguments: Json, context: Context) -> Result:
        told = context.provenance.as_json() if self.signature.takes_provenance else {}
        result = result_of(
            lambda: self.signature.bind(arguments)(**told), self.name, self.timeout, context.stopped
        )
        return replace(result, text=capped(result.text, self.limit))


MAX_ABANDONED = 200  # of one function, so that one which hangs holds up no other
_abandoned: set[threading.Thread] = set()


def result_of(
    work: Callable[[], object], name: str, timeout: float, stopped: Callable[[], bool] = never
) -> Result:
    """Runs `work` on a thread of its own. The caller must mask and cut the result's text."""
    if sum(thread.name == name for thread in abandoned()) >= MAX_ABANDONED:
        return Result(
            "failed",
            f"It did not run: {MAX_ABANDONED} calls of {name} timed out and still run. Restart the worker.",
        )
    results: SimpleQueue[Result] = SimpleQueue()
    # A thread cannot be killed. As a daemon it can at least be left behind.
    thread = threading.Thread(
        target=lambda: results.put(call(work, name, timeout, stopped)), name=name, daemon=True
    )
    thread.start()
    try:
        return results.get(timeout=timeout)
    except Empty:
        _abandoned.add(thread)
        return timed_out(timeout)


def abandoned() -> set[threading.Thread]:
    """The threads of functions that timed out and have still not ended."""
    _abandoned.difference_update([thread for thread in _abandoned.copy() if not thread.is_alive()])
    return _abandoned.copy()


def call(work: Callable[[], object], name: str, timeout: float, stopped: Callable[[], bool]) -> Result:
    deadline = time.monotonic() + timeout
    try:
        value = work()
        if inspect.isawaitable(value):
            value = asyncio.run(unless_stopped(asyncio.wait_for(value, timeout), stopped))
        if isinstance(value, bytes | bytearray):
            text = plain_text(data := bytes(value))
            return file_result(name, data) if text is None else Result("ok", text)
        return Result(
            "ok",
            as_text(value),
            structured=not isinstance(value, str | None),
            empty=value is None or (isinstance(value, str) and not value),
        )
    except Stopped:
        return Result("unknown", "Stopped: the function was cancelled.")
    except BaseException as error:
        if time.monotonic() >= deadline:
            return timed_out(timeout)
        return Result("failed", "".join(traceback.format_exception_only(error)).strip())


def timed_out(timeout: float) -> Result:
    return Result("unknown", f"Timed out after {timeout:g}s: it may still be running.")


def as_text(value: object) -> str:
    if value is None:
        return NO_OUTPUT
    if isinstance(value, str):
        return value or NO_OUTPUT
    try:
        return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
    except (TypeError, ValueError):  # the call did succeed, even if its result is not JSON
        return repr(value)
