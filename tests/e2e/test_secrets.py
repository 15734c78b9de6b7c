"""Secrets reach no store, model, log or message."""

import pytest

from nod_demo.model import Call, Say
from tests.harness.world import calls, report

PASSWORD = "correct&horse-battery"
ENV = {"DEPLOY_PASSWORD": PASSWORD}
CONFIG = 'secrets.env = ["DEPLOY_PASSWORD"]\n'


@pytest.mark.parametrize("secret", [PASSWORD, "ghp_" + "a1B2" * 9], ids=["listed", "shaped"])
def test_secrets_reach_neither_the_journal_nor_the_model_nor_slack(world, secret):
    thread = world.ask(
        Say(f"It is {secret}", [Call("get_variable", {"name": "DEPLOY_PASSWORD"})], thinking="hm"),
        calls(("notify", {"name": f"use {secret}"})),
        report,
        text=world.slack.markup(f"try {secret}"),
    )
    thread.sees("hold a secret")
    world.settle()
    assert thread.requests[1].new_results == ["[secret]"]
    assert "thinking" not in str(thread.requests[1].body["messages"])
    journal = world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)
    seen = [
        journal,
        thread.audit,
        [r.body for r in thread.requests],
        thread.posts,
        world.logs,
        world.ledger(),
    ]
    assert secret not in str(seen)
    assert "horse-battery" not in str(seen)


def test_a_worker_holds_no_slack_token(world):
    world.ask(calls(("get_variable", "SLACK_BOT_TOKEN")), report).sees("Results: unset")
