import pytest
from pydantic import ValidationError

from nod.config.schema import ModelConfig
from nod.conversation.events import Compacted, Retried
from nod.conversation.history import History
from nod.conversation.state import State
from nod.conversation.turns import Prompt, Reply, ToolCall, ToolResult, UserText
from nod_demo.model import Call, Say, check_request
from tests.workers.models.bodies import body_of
from workers.models.client import PROVIDERS, missing_key
from workers.models.errors import ModelError

CALLING = Reply(stop="tools", calls=(ToolCall(id="a", name="restart"),))
RESULT = ToolResult("a", "fine", False)


def body_for(provider, history):
    return body_of(ModelConfig(provider=provider, name="m"), history)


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
        assert ("cache_control" in server.requests[-1].body) == (provider == "openrouter")


def test_anthropics_cache_is_marked_on_the_system_prompt_and_the_last_block_alone(ask, server):
    hour = {"type": "ephemeral", "ttl": "1h"}
    ask(
        "anthropic",
        Say("ok"),
        [UserText("one"), CALLING, ToolResult("a", "", True)],
        body={"cache_control": hour},
    )
    body = server.requests[-1].body
    assert body["system"][0]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"] == hour
    assert str(body).count("cache_control") == 2


@pytest.mark.parametrize(
    ("host", "name", "field"),
    [
        ("a.services.ai.azure.com", "mine", "max_completion_tokens"),
        ("a.cognitiveservices.azure.com", "mine", "max_completion_tokens"),
        ("a.openai.azure.us", "mine", "max_completion_tokens"),
        ("gateway.example", "gpt-5.5", "max_completion_tokens"),
        ("gateway.example", "gpt-oss:20b", "max_tokens"),
    ],
)
def test_the_cap_goes_by_the_name_that_the_host_takes(host, name, field):
    config = ModelConfig(provider="openai", name=name, base_url=f"https://{host}/openai/v1")
    body = body_of(config, [UserText("hi")])
    assert [key for key in body if key.startswith("max_")] == [field]
    check_request("openai", body)


def signed_step(ask, provider, name, history, call_id):
    reply = ask(provider, Say(calls=[Call("restart", id=call_id)], signed=True), history, name=name)
    return [*history, reply, ToolResult(reply.calls[0].id, "fine", False)]


def test_a_call_stays_tied_to_its_reasoning_whatever_its_id(ask, server, provider):
    history, long = [UserText("hello")], "tool_" + "x" * 60
    for call_id in (long, long, "a.b:0"):
        history = signed_step(ask, "openrouter", "google/gemini-3", history, call_id)
    ask("openrouter", Say("ok"), history, name="google/gemini-3")
    assert server.requests[-1].body["messages"][2]["reasoning_details"][0]["id"] == long
    assert ask(provider, Say("ok"), history).text == "ok"


@pytest.mark.parametrize(("provider", "name"), [("openai", "gemini-3"), ("openrouter", "google/gemini-3")])
def test_geminis_signatures_survive_compaction(ask, server, provider, name):
    history = History(turns=signed_step(ask, provider, name, [UserText("hello")], "a"))
    history.apply(State(), Compacted(count=1, summary="Earlier."))
    ask(provider, Say("ok"), history.turns, name=name)
    assert "sealed" in str(server.requests[-1].body)


def test_gemini_takes_a_call_whose_signature_it_refused(ask, server):
    history = History(turns=signed_step(ask, "openai", "gemini-3", [UserText("hello")], "a"))
    history.apply(State(), Retried(cause="reasoning"))
    assert ask("openai", Say("ok"), history.turns, name="gemini-3").text == "ok"
    assert "sealed" not in str(server.requests[-1].body)
    with pytest.raises(ValueError, match="thought_signature"):
        check_request("openai", body_for("openai", history.turns) | {"model": "gemini-3"})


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
    ("key", "value", "reason"),
    [
        ("temperature", 0, "temperature"),
        ("tools", [], "too short"),
        ("messages", [{"role": "user", "content": ""}], "non-empty"),
        (
            "messages",
            [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Well"}],
            "prefill",
        ),
    ],
)
def test_the_stand_in_rejects_what_providers_do(provider, key, value, reason):
    body = body_for(provider, [UserText("hi")])
    check_request(provider, body)
    if (provider, key) == ("openai-responses", "messages"):
        key, value = "input", [{"type": "message"} | message for message in value]
    with pytest.raises(ValueError, match=reason):
        check_request(provider, body | {key: value})
