"""The settings that an operator hangs on a function, such as `restart.preview = _preview_restart`."""

import inspect

from pydantic import StrictBool, ValidationError

from workers.base import Data, SetupError
from workers.config.commands import LinePatterns
from workers.tools.signature import Function, Signature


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
