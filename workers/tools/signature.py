"""What a function says about itself: its schema, its description and its preview settings."""

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_type_hints

import docstring_parser
from jsonschema import Draft202012Validator
from pydantic import ConfigDict, Field, StrictBool, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from nod.config.tools import LinePatterns
from nod.conversation.values import ToolSpec
from nod.data import Data, Json
from nod.errors import SetupError
from workers.tools.arguments import check_arguments, invalid

Function = Callable[..., object]


class WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Signature:
    def __init__(self, name: str, function: Function) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool must return its result, not yield it")
        self.function = function
        self.signature = inspect.signature(function)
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
        Draft202012Validator.check_schema(self.spec.parameters)

    def bind(self, arguments: Json) -> Callable[[], object]:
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
            values = self.model.model_validate_json(json.dumps(arguments), strict=True, extra="forbid")
        except ValidationError as error:
            raise invalid((fault["loc"], fault["msg"]) for fault in error.errors()) from None
        except (Exception, SystemExit) as error:  # from a validator in the operator's own model
            raise invalid([((), repr(error))]) from None
        return {key: getattr(values, f"arg_{key}") for key in self.signature.parameters}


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


class PreviewSettings(Data):
    preview: Function | None = None
    preview_ignore: LinePatterns = ()
    recheck: StrictBool = True


def preview_settings(signature: Signature) -> PreviewSettings:
    name, function = signature.spec.name, signature.function
    given = [key for key in PreviewSettings.model_fields if hasattr(function, key)]
    try:
        settings = PreviewSettings.model_validate({key: getattr(function, key) for key in given})
    except ValidationError as error:
        fault = error.errors()[0]
        raise SetupError(f"{name}.{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}.") from None
    preview = settings.preview
    if preview is None:
        return settings
    if preview is function:
        raise SetupError(f"{name}.preview is {name} itself, which would run unasked. Give it a dry run.")
    if inspect.isgeneratorfunction(preview) or inspect.isasyncgenfunction(preview):
        raise SetupError(f"{name}.preview yields its text. Return it instead.")
    trial = signature.by_name(preview, dict.fromkeys(signature.signature.parameters))
    try:
        inspect.signature(preview).bind(*trial.args, **trial.keywords)
    except (TypeError, ValueError) as error:
        raise SetupError(f"{name}.preview: {error}. Give it the same parameters as {name}.") from None
    return settings
