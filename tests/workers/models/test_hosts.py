"""The endpoints in docs/models.md, each as it is written there."""

import re
import tomllib
from pathlib import Path

import httpx
import pytest
from pydantic import ValidationError

from nod.config.schema import Config, ModelConfig
from nod.conversation.turns import ToolResult, UserText
from nod_demo.model import Call, HttpError, Say, hosts
from workers.models.errors import ModelError

KEY, TOKEN, OTHER = "the-company-key", "the-gateway-token", "a-key-for-elsewhere"
HOSTS = {
    "Azure": hosts.azure(KEY),
    "Bedrock": hosts.bedrock(KEY),
    "Gemini": hosts.gemini(KEY),
    "A gateway": hosts.Host(admits=[hosts.bearer(KEY) | {"x-team": "platform", "x-gateway-token": TOKEN}]),
}


@pytest.fixture(params=HOSTS)
def recipe(request, server, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text()
    table = tomllib.loads(re.search(rf"\[model\] +# {request.param}[^`]+", page)[0])["model"]
    monkeypatch.setattr(server, "host", HOSTS[request.param])
    for name in ModelConfig(**table).secret_variables:
        monkeypatch.setenv(name, TOKEN if name == "GATEWAY_TOKEN" else f" {KEY}\r\n")
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, OTHER)
    here = httpx.URL(server.base_url(table["provider"]))
    return table | {"base_url": str(here.copy_with(path=httpx.URL(table["base_url"]).path))}


def test_a_call_and_its_result_get_through_with_no_other_key(recipe, ask, server):
    first = ask(answer=Say(calls=[Call("restart")], signed="gemini" in recipe["name"]), **recipe)
    history = [UserText("hello"), first, ToolResult(first.calls[0].id, "restarted", False)]
    assert ask(answer=Say("done"), history=history, **recipe).text == "done"
    assert server.rejected == [] and OTHER not in str(server.requests[-1].headers)


@pytest.mark.parametrize(("value", "words"), [("wrong-key", "Set {} to a valid key"), ("", "{} is not set")])
def test_a_bad_key_is_named_by_its_variable(recipe, ask, monkeypatch, value, words):
    monkeypatch.setenv(variable := ModelConfig(**recipe).secret_variables[0], value)
    with pytest.raises(ModelError, match=words.format(variable)) as caught:
        ask(answer=Say("ok"), **recipe)
    assert caught.value.fault == "permanent"


def test_an_error_that_quotes_a_secret_is_masked(recipe, ask):
    quoted = f"{KEY} {TOKEN}" if "X-Team" in recipe.get("headers", ()) else KEY
    with pytest.raises(ModelError, match=r"\[key\]") as caught:
        ask(answer=HttpError(403, {"error": {"message": quoted}}), **recipe)
    assert KEY not in str(caught.value) and TOKEN not in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"headers": {"Api-Key": "abc"}}, "secrets stay out"),
        ({"headers": {"X-Team": "a\nb"}}, "on one line"),
        ({"headers": {"X-Team": "a", "x-team": "b"}}, "twice"),
        ({"key_env": "sk-abc"}, "by name alone"),
        ({"fallback_after": "1s"}, "needs a fallback"),
        ({"fallback": {"provider": "openai", "name": "b", "fallback": "c"}}, "of its own"),
    ],
)
def test_mistakes_are_explained(keys, advice):
    with pytest.raises(ValidationError, match=advice):
        ModelConfig(provider="openai", name="a", **keys)


def test_the_secrets_of_subagents_and_fallbacks_are_known():
    own = {"provider": "openai", "name": "c", "headers": {"api-key": {"env": "THIRD"}}}
    config = Config(
        model={"provider": "openai", "name": "a", "key_env": "FIRST", "fallback": "b"},
        approvals={"approvers": ["U0ANA0001"]},
        subagents={"reader": {"description": "Reads", "tools": "*", "model": own}},
    )
    assert {model.name: model.key_env for model in config.models} == {"a": "FIRST", "b": "FIRST", "c": None}
    assert set(config.secret_variables) == {"FIRST", "THIRD"}
