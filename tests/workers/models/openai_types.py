"""Run where `openai` is installed: checks the requests and events on stdin against its types."""

import json
import sys
from collections.abc import Iterator

from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

REQUEST, EVENT = TypeAdapter(ResponseCreateParamsStreaming), TypeAdapter(ResponseStreamEvent)


def forced(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {name: forced(item) for name, item in value.items()}
    return [forced(item) for item in value] if isinstance(value, list | Iterator) else value


wire = json.load(sys.stdin)
for request in wire["requests"]:
    # Validation drops unknown fields, so equality shows that there are none.
    assert forced(REQUEST.validate_python(request)) == request, request
for event in wire["events"]:
    EVENT.validate_python(event, extra="forbid")
