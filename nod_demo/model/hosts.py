"""Where a host serves each dialect, and how it wants its key."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nod_demo.model.script import HttpError

ROUTES = {"anthropic": "/v1/messages", "chat": "/chat/completions", "openai-responses": "/responses"}


@dataclass(frozen=True)
class Host:
    """By default, a local server that speaks every dialect and needs no key."""

    openai_path: str = "/v1"
    anthropic_path: str | None = ""
    admits: Sequence[Mapping[str, str]] = ({},)  # any one of these sets of headers
    filters_prompts: bool = False
    bad_key: HttpError | None = None  # if it is not the usual 401
    unknown_fields: Sequence[str] = ()  # of the body, which it refuses

    def base_path(self, provider: str) -> str:
        return (self.anthropic_path or "") if provider == "anthropic" else self.openai_path

    def dialect_at(self, path: str) -> str | None:
        served = (name for name in ROUTES if name != "anthropic" or self.anthropic_path is not None)
        return next((name for name in served if path == self.base_path(name) + ROUTES[name]), None)

    def refusal(self, headers: Mapping[str, str]) -> HttpError | None:
        if any(wanted.items() <= headers.items() for wanted in self.admits):
            return None
        return self.bad_key or HttpError(
            401, {"error": {"code": 401, "message": "The key is missing or not valid."}}
        )

    def opening(self, dialect: str) -> list[str]:
        verdicts = 'data: {"choices": [], "prompt_filter_results": [{"prompt_index": 0}]}\n\n'
        return [verdicts] if self.filters_prompts and dialect == "chat" else []


def bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


def azure(key: str) -> Host:
    return Host("/openai/v1", None, [{"api-key": key}, bearer(key)], filters_prompts=True)


def bedrock(key: str) -> Host:
    return Host("/openai/v1", "/anthropic", [bearer(key)], unknown_fields=["cache_control"])


def gemini(key: str) -> Host:
    error = {"code": 400, "message": "API key not valid.", "details": [{"reason": "API_KEY_INVALID"}]}
    return Host("/v1beta/openai", None, [bearer(key)], bad_key=HttpError(400, json.dumps([{"error": error}])))
