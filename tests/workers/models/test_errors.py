import socket
import time
from email.utils import formatdate

import pytest

from nod_demo.model import Broken, Call, HttpError, Say, Stall
from workers.models import transport
from workers.models.client import PROVIDERS
from workers.models.errors import ModelError

OVERFLOWS = [
    "The input (15000 tokens) is longer than the model's context length (8192 tokens).",
    "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    "Input is too long for requested model.",
    "This model's maximum prompt length is 8 but the request contains 9 tokens.",
    "input length and `max_tokens` exceed context limit: 9 + 1 > 8",
]


def routed(raw):
    return {"message": "Provider returned error", "metadata": {"raw": raw, "provider_name": "Google"}}


@pytest.fixture
def failure(ask):
    def failure(*args, **settings):
        with pytest.raises(ModelError) as raised:
            ask(*args, **settings)
        return raised.value

    return failure


@pytest.mark.parametrize(
    ("status", "error", "fault", "words"),
    [
        *((status, {}, "transient", str(status)) for status in (408, 409, 429, 500, 503, 529)),
        (400, {"message": "prompt is too long: 9 > 8"}, "overflow", "too long"),
        (400, {"code": "context_length_exceeded"}, "overflow", ""),
        (400, {"metadata": {"error_type": "context_length_exceeded"}}, "overflow", ""),
        (400, {"type": "exceed_context_size_error"}, "overflow", ""),
        *((400, {"message": words}, "overflow", "") for words in OVERFLOWS),
        (429, {"message": "Request too large for gpt on tokens per min"}, "overflow", ""),
        (429, {"message": "Rate limit: input tokens per minute exceeded"}, "transient", ""),
        (400, {"message": "Function call is missing a thought_signature"}, "reasoning", ""),
        (400, {"param": "messages[1].tool_calls[0].id", "code": "string_above_max_length"}, "reasoning", ""),
        (400, {"code": "content_filter"}, "permanent", "content filter"),
        (400, {"message": "Use 'max_completion_tokens' instead."}, "permanent", "body.max_completion_tokens"),
        (400, routed('{"error": {"message": "No such region"}}'), "permanent", "(Google: No such region)"),
        (429, routed("Limited upstream"), "transient", "(Google: Limited upstream)"),
        (400, routed({"message": "prompt is too long"}), "overflow", "too long"),
        (413, {}, "overflow", ""),
        (400, {"message": "`thinking` blocks cannot be modified"}, "reasoning", ""),
        (400, {"code": "tool_use_failed"}, "transient", ""),
        (400, {"param": "reasoning_effort"}, "permanent", "model.body.reasoning_effort"),
        (400, {"message": "max_tokens: 9 > 8"}, "permanent", "model.max_tokens"),
        (401, {}, "permanent", "_API_KEY"),
        (402, {}, "permanent", "credit"),
        (403, {}, "permanent", "_API_KEY"),
        (404, {}, "permanent", "model.name"),
        (301, {}, "permanent", "model.base_url"),
        (429, {"type": "insufficient_quota"}, "permanent", "credit"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "permanent", "limit"),
        (200, {"code": 502, "message": "upstream"}, "transient", "upstream"),
    ],
)
def test_faults(failure, server, provider, status, error, fault, words):
    raised = failure(provider, HttpError(status, {"error": error}))
    assert raised.fault == fault and words in str(raised)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("status", "advice", "fault"), [(400, "true", "transient"), (500, "false", "permanent")]
)
def test_the_providers_advice_overrides_the_status(failure, status, advice, fault):
    assert failure("anthropic", HttpError(status, headers={"x-should-retry": advice})).fault == fault


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, None),
        ({"Retry-After": "1.5"}, 1.5),
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
        ({"retry-after": "Mon, 01 Jan 2001 00:00:00 GMT"}, 0),
    ],
)
def test_retry_after(failure, headers, seconds):
    assert failure("openai", HttpError(429, headers=headers)).retry_after == seconds


def test_retry_after_as_a_date(failure):
    headers = {"retry-after": formatdate(time.time() + 60, usegmt=True)}
    assert 50 < failure("openai", HttpError(503, "<html>", headers)).retry_after <= 60


@pytest.mark.parametrize("key", ["sk-very-secret", "sk-very\nsecret", "sk-véry-secret"])
def test_a_message_never_holds_the_key(failure, monkeypatch, provider, key):
    monkeypatch.setenv(PROVIDERS[provider].key_variable, key)
    error = failure(provider, HttpError(401, {"error": {"message": f"Bad key {key}" + "." * 5000}}))
    assert error.fault == "permanent" and PROVIDERS[provider].key_variable in str(error)
    assert "secret" not in str(error) and len(str(error)) < 1000 and error.__context__ is None


@pytest.mark.parametrize(
    "answer",
    [
        Broken(Say("Restarting.", [Call("restart", {"unit": "api"})])),
        b"",
        b"data: {nonsense\n\n",
        b"data: [1]\n\n",
        b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n',
    ],
)
def test_a_broken_stream_is_transient(failure, ask, provider, answer):
    assert failure(provider, answer).fault == "transient"
    assert ask(provider, Say("ok")).text == "ok"


@pytest.mark.parametrize(
    "reason", ["function_call_filter: MALFORMED_FUNCTION_CALL", "insufficient_system_resource", "error"]
)
def test_a_botched_reply_is_worth_repeating(failure, reason):
    error = failure("openai", Say(stop=reason))
    assert error.fault == "transient" and reason in str(error) and not error.busy


@pytest.mark.parametrize("kind", ["overloaded_error", "rate_limit_error"])
def test_a_stream_can_say_that_the_model_is_busy(failure, kind):
    assert failure(
        "anthropic", b'event: error\ndata: {"type": "error", "error": {"type": "%s"}}\n\n' % kind.encode()
    ).busy


def test_a_web_page_is_a_wrong_address(failure, provider):
    error = failure(provider, HttpError(200, "<html>", {"content-type": "text/html"}))
    assert error.fault == "permanent" and "model.base_url" in str(error)


def test_silence_times_out(failure, provider):
    error = failure(provider, Stall(30), idle_timeout="0.05s")
    assert error.fault == "transient" and "model.idle_timeout" in str(error)


def test_an_endless_stream_is_cut_off(failure, monkeypatch):
    monkeypatch.setattr(transport, "MAX_STREAM_BYTES", 1000)
    assert "too large" in str(failure("openai", b"data: " + b"x" * 2000))


def test_a_server_that_is_down(failure):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        error = failure(
            "openai", Say(), base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", timeout="1s"
        )
    assert error.fault == "transient" and "model.base_url" in str(error)
