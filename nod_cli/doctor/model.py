"""One real request, to see that the model can call a tool."""

import time

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, UserText
from nod.conversation.values import ToolSpec
from nod_cli.doctor.report import Findings, failure, ok, warning
from workers.models.client import Model
from workers.models.errors import ModelError

PATIENCE = 120  # seconds; a local server may first have to load the model
PROBE = ToolSpec(  # nothing implements it
    name="probe",
    description="Confirms that tool calls work. It does nothing.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
PROMPT = Prompt(system="This is a check of an installation. Answer only with a tool call.", tools=(PROBE,))


def check_model(config: ModelConfig) -> Findings:
    model = Model(config.model_copy(update={"timeout": min(config.timeout, PATIENCE)}))
    name, began = f"{config.name} ({config.provider})", time.monotonic()
    if "max_tokens" in config.model_fields_set and config.max_tokens >= config.context_window:
        yield warning(
            "model.max_tokens does not fit in model.context_window, so Nod asks for less. Lower it."
        )
    try:
        reply = model.complete(PROMPT, [UserText('Call the probe tool with the word "ready".')])
    except ModelError as error:
        fix = " If that lasts, check the provider's status." if error.fault == "transient" else ""
        yield failure(f"{name}: {error}{fix}")
        return
    if any(call.name == PROBE.name and not call.error for call in reply.calls):
        yield ok(f"{name} called a tool in {time.monotonic() - began:.1f}s.")
    elif reply.stop in ("cut", "cut_call"):
        yield failure(f"{name} ran out of tokens before it called a tool. Raise model.max_tokens.")
    else:
        yield failure(
            f"{name} answered, but did not call the tool that it was asked to. "
            "Set model.name to a model that can call tools, and turn tool calling on in a local server."
        )
