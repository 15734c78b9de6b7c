import pytest
from pydantic import ValidationError

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, Reply, ToolCall, ToolResult, UserText
from nod_demo.model import Call, Say, check_request
from workers.models.client import PROVIDERS, missing_key
from workers.models.errors import ModelError

CALLING = Reply(stop="tools", calls=(ToolCall(id="a", name="restart"),))
RESULT = ToolResult("a", "fine", False)


def body_for(provider, history):
    config = ModelConfig(provider=provider, name="m")
    return PROVIDERS[provider].dialect.body(config, Prompt(system="s"), history, 100)


def converse(ask, provider, steps=3):
    history = [UserText("hello")]
    for step in range(steps):
        reply = ask(provider, Say(calls=[Call("restart")], thinking=f"Thought {step}."), history)
        history += [
            Reply.model_validate_json(reply.model_dump_json()),
            ToolResult(reply.calls[0].id, "fine", False),
        ]
    return history


def test_reasoning_is_replayed_in_its_own_dialect_only(ask, server, provider):
    history = converse(ask, provider)
    ask(provider, Say("ok"), history)
    assert "Thought 2." in str(server.requests[-1].body)
    ask("openai" if provider == "anthropic" else "anthropic", Say("ok"), history)
    assert "Thought" not in str(server.requests[-1].body)
    assert (server.requests[-1].turns, server.requests[-1].new_results) == (3, ["fine"])


def test_reasoning_is_bound_to_what_came_before(ask, provider):
    history = converse(ask, provider)
    bare = [turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) else turn for turn in history]
    for changed in (
        {"history": history, "prompt": Prompt(system="Another.")},
        {"history": [UserText("edited"), *history[1:]]},
        {"history": [*history[:3], bare[3], *history[4:]]},
    ):
        with pytest.raises(ModelError) as raised:
            ask(provider, Say("ok"), **changed)
        assert raised.value.fault == "reasoning"
    ask(provider, Say("ok"), bare[:3] + history[3:])
    ask(provider, Say("ok"), bare, Prompt(system="Another."))


@pytest.mark.parametrize("stop", ["pause", "length"])
def test_reasoning_survives_a_resumed_turn(ask, server, provider, stop):
    history = [UserText("hello")]
    for _ in range(3):
        history.append(ask(provider, Say("So far", stop=stop, thinking="Hmm."), history))
    untouched = (provider, stop) == ("anthropic", "pause")
    assert server.requests[-1].latest == ("hello" if untouched else "Continue.")


def test_nothing_empty_is_sent(ask, server, provider):
    silent = ask(provider, Say(" ", thinking="Hmm."))
    history = [UserText("one"), silent, UserText(" "), UserText("two"), CALLING, ToolResult("a", "", True)]
    ask(provider, Say("ok"), [*history, UserText("three")], Prompt(system=""))
    request = server.requests[-1]
    assert (request.texts, request.turns) == (["one", "two", "three"], 1)
    assert "(no output)" in request.results[0]
    assert not request.body.keys() & {"tools", "system"}


def test_the_cache_is_marked_where_it_must_be(ask, server):
    for provider in PROVIDERS:
        ask(provider, Say("ok"))
        assert ("cache_control" in server.requests[-1].body) == (provider in ("anthropic", "openrouter"))


def test_the_cap_and_extra_fields(ask, server, provider):
    ask(provider, Say("ok"), max_tokens=77, body={"service_tier": "auto"})
    cap = "max_output_tokens" if provider == "openai-responses" else "max_tokens"
    assert server.requests[-1].body.items() >= {cap: 77, "service_tier": "auto"}.items()
    assert body_for("openai", [UserText("hi")])["max_completion_tokens"] == 100


@pytest.mark.parametrize(
    ("provider", "header", "value"),
    [
        ("anthropic", "x-api-key", "k1"),
        ("openai", "authorization", "Bearer k1"),
        ("openrouter", "authorization", "Bearer k1"),
    ],
)
def test_keys(ask, server, monkeypatch, provider, header, value):
    hosted, variable = ModelConfig(provider=provider, name="m"), f"{provider.upper()}_API_KEY"
    assert variable in missing_key(hosted)
    ask(provider, Say("ok"))
    assert header not in server.requests[-1].headers
    monkeypatch.setenv(variable, "k1\n")
    assert missing_key(hosted) is None
    ask(provider, Say("ok"))
    assert server.requests[-1].headers[header] == value


@pytest.mark.parametrize(
    "setting", [{"base_url": "localhost:8080"}, {"base_url": ""}, {"body": {"stream": False}}]
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(ValidationError):
        ModelConfig(provider="openai", name="m", **setting)


@pytest.mark.parametrize(
    "turns",
    [
        [CALLING],
        [RESULT],
        [CALLING, UserText("wait"), RESULT],
        [CALLING, RESULT, RESULT],
        [CALLING, RESULT] * 2,
    ],
    ids=["unanswered", "unasked", "text first", "answered twice", "id used twice"],
)
def test_the_stand_in_rejects_bad_pairing(provider, turns):
    with pytest.raises(ValueError, match="tool"):
        check_request(provider, body_for(provider, [UserText("hi"), *turns]))


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0},
        {"tools": []},
        {"messages": [{"role": "user", "content": ""}]},
        {"messages": [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Well"}]},
    ],
)
def test_the_stand_in_rejects_what_providers_do(provider, change):
    body = body_for(provider, [UserText("hi")])
    check_request(provider, body)
    with pytest.raises(ValueError):
        check_request(provider, body | change)
