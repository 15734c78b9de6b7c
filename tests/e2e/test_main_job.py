import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, calls, report


@pytest.mark.parametrize(
    ("provider", "socket"),
    [
        pytest.param("anthropic", True, id="anthropic-socket"),
        pytest.param("openai", False, id="openai-http"),
        pytest.param("anthropic", False, id="anthropic-http", marks=pytest.mark.slow),
        pytest.param("openai", True, id="openai-socket", marks=pytest.mark.slow),
    ],
)
def test_an_approval_outlives_every_process(new_world, provider, socket):
    world = new_world(provider=provider, socket=socket, afresh=socket).start()
    thread = world.ask(calls(("restart", "api")), report, text="restart the api")
    card = thread.card()
    assert card.buttons == ["Approve", "Deny"]
    world.settle()
    assert world.ran("api") == []

    world.redis.process.kill()
    world.redis.start()
    world.restart()
    thread.tap()

    thread.sees("Results: restarted api")
    world.settle()
    assert world.ran("api") == ["restart"]
    assert len(thread.requests) == 2, "the model is not asked to issue the call again"
    assert thread.cards == [card]
    assert card.buttons == []
    assert f"Approved by <@{ANA}>" in card.shown
    assert "succeeded" in card.shown


def test_a_deploy_that_changes_the_tool_or_the_rules_is_noticed(new_world):
    world = new_world().start()
    changed = world.ask(calls(("restart", "api")), report)
    forbidden = world.ask(calls(("drain", "node")), report)
    changed.card(), forbidden.card()
    ops = world.folder / "ops.py"
    ops.write_text(ops.read_text().replace('f"restarted {name}"', 'f"rebooted {name}"'))
    world.restart('[[rules]]\ntool = "drain"\naction = "deny"\n')

    forbidden.tap()
    forbidden.sees("Results: Denied by rule 1")
    changed.tap()
    assert "definition has changed" in changed.card(1).shown
    until(lambda: "Replaced" in changed.card(0).shown)
    assert world.ran("api", "node") == []

    changed.tap(index=1)
    changed.sees("Results: rebooted api")
    assert changed.requests[0].body["tools"] == changed.requests[1].body["tools"]


def test_an_approver_who_was_removed_no_longer_counts(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "api")), report)
    thread.card()
    world.restart(f'approvals.approvers = ["{BEN}"]\n')
    thread.tap(user=ANA)
    assert "rules have changed" in thread.card(1).shown
    assert world.ran("api") == []


def test_start_up_stops_with_the_reason(new_world):
    world = new_world()
    status, output = world.nod("bot", SLACK_BOT_TOKEN="xoxb-wrong")
    assert (status, "Slack rejects SLACK_BOT_TOKEN" in output) == (78, True)
    world.redis.process.kill()
    for side in ("bot", "worker"):
        status, output = world.nod(side)
        assert (status, "Cannot reach Redis" in output, "Traceback" in output) == (78, True, False)


def test_the_responses_provider_does_the_main_job(new_world):
    world = new_world(provider="openai-responses").start()
    thread = world.ask(Say(calls=calls(("restart", "api")).calls, thinking="it hangs"), report)
    thread.tap()
    thread.sees("Results: restarted api")
    assert "encrypted_content" in str(thread.requests[-1].body["input"])
