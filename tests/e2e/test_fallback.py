"""A second model takes over a request while the first is unavailable."""

import json

import pytest

from nod_demo.model import Call, HttpError, Say
from tests.harness.world import calls

KEY = "key-of-the-spare-model"


def with_fallback(world, provider, name="spare", after="1s"):
    spare = f'provider = "{provider}", name = "{name}", base_url = "{world.model.base_url(provider)}"'
    world.configure(f'model.fallback_after = "{after}"\nmodel.fallback = {{ {spare}, key_env = "SPARE" }}\n')
    return world.start(SPARE=KEY)


@pytest.mark.parametrize(
    ("provider", "spare"),
    [("anthropic", "spare"), ("openai-responses", "spare"), ("openrouter", "google/gemini-3")],
)
def test_it_takes_over_midway_for_one_request(new_world, provider, spare):
    world = with_fallback(new_world(), provider, spare)

    def unless_first(reply):
        return lambda request: reply if request.body["model"] == spare else HttpError(529)

    thread = world.ask(
        Say(calls=[Call("notify", {"name": "before"})], thinking="first thoughts"),
        unless_first(Say(calls=[Call("restart", {"name": "api"})], thinking="spare thoughts", signed=True)),
        unless_first(Say(f"finished with {KEY}")),
        Say("back again"),
    )
    thread.card()
    world.workers[0].kill()
    world.start(bots=0, SPARE=KEY)
    thread.tap()
    thread.sees("finished with [secret]")
    thread.say("and now?")
    thread.sees("back again")

    assert world.ran("before", "api") == ["notify", "restart"]
    assert sum(f"its fallback, {spare}, takes over" in post.shown for post in thread.posts) == 1
    assert [request.body["model"] for request in thread.requests[-4:]] == ["test", spare, spare, "test"]
    for request in thread.requests:
        is_spare = request.body["model"] == spare
        assert ("first thoughts" if is_spare else "spare thoughts") not in json.dumps(request.body)
        assert (KEY in str(request.headers)) == is_spare


def test_a_blip_is_waited_out_and_a_long_wait_is_not(new_world):
    world = with_fallback(new_world(), "openai", after="1m")
    blip = world.ask([HttpError(529), calls(("notify", "x"))], Say("recovered"))
    blip.sees("recovered")
    assert {request.body["model"] for request in blip.requests} == {"test"}

    world.ask(HttpError(401)).sees("Set ANTHROPIC_API_KEY")
    limited = world.ask([HttpError(429, headers={"retry-after": "900"}), HttpError(401)])
    limited.sees("Set SPARE to a valid key")
    assert [request.body["model"] for request in limited.requests] == ["test", "spare"]
