"""Real requests, to see that the model can call a tool."""

import time

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, ToolResult, UserText
from nod.conversation.values import ToolSpec
from nod_cli.doctor.report import Finding, Findings, failure, ok, warning
from workers.models.client import Model
from workers.models.errors import ModelError

PATIENCE = 120  # seconds; a local server may first have to load the model
PROBE = ToolSpec(  # nothing implements it
    name="probe",
    description="Confirms that tool calls work. It does nothing.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
PROMPT = Prompt(system="This is a check of an installation. Answer only with a tool call.", tools=(PROBE,))
REQUEST = UserText('Call the probe tool with the word "ready".')


def check_model(config: ModelConfig, live: bool = False) -> Findings:
    model = Model(config.model_copy(update={"timeout": min(config.timeout, PATIENCE)}))
    name, began = f"{config.name} ({config.provider})", time.monotonic()
    if "max_tokens" in config.model_fields_set and config.max_tokens >= config.context_window:
        yield warning(
            "model.max_tokens does not fit in model.context_window, so Nod asks for less. Lower it."
        )
    try:
        reply = model.complete(PROMPT, [REQUEST])
    except ModelError as error:
        fix = " If that lasts, check the provider's status." if error.fault == "transient" else ""
        yield failure(f"{name}: {error}{fix}")
        return
    if any(call.name == PROBE.name and not call.error for call in reply.calls):
        yield ok(f"{name} called a tool in {time.monotonic() - began:.1f}s.")
        if live:
            yield _check_result(model, name, reply)
    elif reply.stop in ("cut", "cut_call"):
        yield failure(f"{name} ran out of tokens before it called a tool. Raise model.max_tokens.")
    else:
        yield failure(
            f"{name} answered, but did not call the tool that it was asked to. "
            "Set model.name to a model that can call tools, and turn tool calling on in a local server."
        )


def _check_result(model: Model, name: str, reply: Reply) -> Finding:
    """Gateways and local servers often fail only when a call and its result come back to them."""
    results = [ToolResult(call.id, "It works. Say that you are done.", False) for call in reply.calls]
    try:
        answer = model.complete(PROMPT, [REQUEST, reply, *results])
        fault = answer.detail or answer.stop if answer.stop in ("invalid", "refused") else ""
    except ModelError as error:
        fault = str(error)
    if fault:
        return failure(
            f"{name} failed when it was sent the tool's result: {fault} "
            "Check that model.provider suits this server, and that a local one has a template for tools."
        )
    return ok(f"{name} read its result, and went on.")
