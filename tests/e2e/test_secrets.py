"""Secrets reach no store, model, log or message."""

import re

import pytest

from nod.fingerprints import fingerprints_of
from nod_demo.model import Call, Say
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import ANA, World, calls, report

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


PAGES = """
[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "C0ALERTS1"
prompt = "Find the cause."
"""
NOISY = """
import os, subprocess
print("on import", os.environ["DEPLOY_PASSWORD"])
def get_noise():
    print("printed", os.environ["DEPLOY_PASSWORD"])
    subprocess.run("echo out $DEPLOY_PASSWORD; echo err $DEPLOY_PASSWORD >&2; printf unended", shell=True)
"""


def test_what_a_function_prints_is_masked_in_the_log(tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY)
    with World(tmp_path, CONFIG + 'tools.functions = ["noisy.py"]\n', env=ENV) as world:
        world.start().ask(calls(("get_noise", {})), report).sees("Results:")
        [worker] = world.workers
        until(lambda: all(f"{way} [secret]" in worker.output for way in ("import", "printed", "out", "err")))
        worker.terminate()
        assert worker.wait() == 0
        assert "unended" in worker.output and "horse" not in worker.output


def test_the_bot_masks_a_secret_that_only_the_workers_have(tmp_path):
    def alert(text):
        thread = world.thread(Say("Seen."), channel="C0ALERTS1")
        assert deliver(world, group(thread.tag) | {"commonAnnotations": {"summary": text}}).status_code == 202
        until(lambda: any("failed: [secret]" in each.shown for each in world.slack.messages("C0ALERTS1")))

    with World(tmp_path, CONFIG + PAGES, env={"PAGES_SECRET": SECRET}) as world:
        world.slack.add_channel("C0ALERTS1", "alerts")
        world.start(bots=0, **ENV).start(workers=0)
        redis = world.redis.client
        until(lambda: redis.exists("nod:fingerprints"))
        for process in world.processes:
            process.kill()
        world.start(workers=0)  # It needs no living worker.

        alert(r"Login failed: correct\u0026horse-battery")
        thread = world.ask(Say("Seen."), text=world.slack.markup(f"try mysql -p{PASSWORD} now"))
        until(lambda: "mysql -p[secret] now" in str(redis.lrange(f"nod:journal:{thread.id}", 0, -1)))
        journals = [redis.lrange(key, 0, -1) for key in redis.keys("nod:journal:*")]
        assert "horse" not in str([journals, redis.xrange("nod:audit"), world.slack.messages("C0ALERTS1")])
        stored = redis.hget("nod:fingerprints", "DEPLOY_PASSWORD")
        for digest in (each.digest for each in fingerprints_of(PASSWORD)):
            assert digest not in stored and digest.encode() not in bytes.fromhex(stored)


def test_the_bot_masks_a_secret_that_only_it_has_in_what_it_posts(new_world):
    def share(request):
        return calls(("share_output", {"id": re.search(r'id "([^"]+)"', request.new_results[0])[1]}))

    world = new_world(CONFIG + 'tools.functions = ["dump.py"]\n')
    (world.folder / "dump.py").write_text(f"def get_dump():\n    return '{PASSWORD} ' + 'x ' * 50_000\n")
    world.start(workers=0, **ENV).start(bots=0)
    thread = world.ask(calls(("get_dump", {})), share, Say(f"It is {PASSWORD}"))
    thread.sees("It is")
    [file] = until(lambda: [file for post in thread.posts for file in post.files])
    world.settle()
    assert "horse" not in str(thread.posts) and file.content.startswith(b"[secret] x")
    thread.sees("It is [secret]")


def test_arguments_that_together_look_like_a_key_are_not_hidden_on_the_card(world):
    tags = ["-----BEGIN PRIVATE KEY-----", "dropproductiondatabase", "-----END PRIVATE KEY-----"]
    assert tags[1] in world.ask(calls(("label", {"tags": tags}))).card().shown


@pytest.mark.slow
def test_a_new_worker_masks_a_secret_that_only_the_bots_have_from_its_first_call(new_world):
    world = new_world(CONFIG + 'tools.functions = ["ops.py", "dump.py"]\n')
    (world.folder / "dump.py").write_text(f"def get_dump():\n    return '{PASSWORD} ' + 'x ' * 50_000\n")
    world.start(workers=0, **ENV)
    thread = world.ask(calls(("get_dump", {})), calls(("notify", PASSWORD)), report)
    until(lambda: "said" in str(world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1)))
    world.bots[0].kill()
    world.start(bots=0)
    until(lambda: "waiting for a bot" in world.logs or thread.requests)
    world.start(workers=0, **ENV)
    thread.sees("Results")
    redis = world.redis.client
    outputs = [redis.get(key) for key in redis.keys("nod:output:*")]
    seen = [redis.lrange(f"nod:journal:{thread.id}", 0, -1), outputs, [each.body for each in thread.requests]]
    assert outputs and "horse" not in str([seen, world.ledger()])


@pytest.mark.slow
def test_a_card_that_hides_a_secret_cannot_be_approved(new_world):
    world = new_world(CONFIG).start()
    thread = world.ask(calls(("restart", PASSWORD)), report)
    thread.card()
    for process in world.processes:
        process.kill()
    world.start(workers=0, **ENV)
    thread.tap()
    thread.told(ANA, "holds a secret")
    assert "Approve" in thread.card().buttons


PASSED = {
    "PGPASSWORD": "hunter2!",
    "GITHUB_TOKEN_PROD": "0123abcd4567ef89",
    "DATABASE_URL": "postgres://app:correct-horse-battery@db/shop",
}
ORDINARY = {
    "AWS_REGION": "eu-west-1",
    "SECRET_NAMESPACE": "shop-prod",
    "TOKEN_FILE": "/run/no/token",
    "KUBECONFIG": "/run/no/config",
    "PGSSLKEY": "/dev/null",
    "IMAGE_URL": "oci://registry:5000/shop@sha256:12",
    "SHORT_TOKEN": "a1b2",
    "WORD_PASSWORD": "postgres",
    "TLS_SECRET": "shop-tls",
}


@pytest.mark.slow
def test_passed_variables_are_masked_if_they_look_secret(tmp_path):
    config = f"""
    [tools.commands.get_environment]
    description = "Show how shop-tls is reached"
    argv = ["sh", "-c", "env; echo $DATABASE_URL | cut -d: -f3; exit 1"]
    env = {[*PASSED, *ORDINARY, "UNSET_TOKEN"]}
    """
    with World(tmp_path, config, env=PASSED | ORDINARY) as world:
        thread = world.start().ask(calls(("get_environment", {})), report)
        thread.sees("Results:")
        [result] = thread.requests[1].new_results
        assert all(f"{name}=[secret]" in result for name in PASSED) and "horse" not in result
        assert all(f"{name}={value}" in result for name, value in ORDINARY.items())
        assert ", ".join(PASSED) in world.logs
        world.model.script = lambda request: calls(("probe", {"word": "ready"}))
        assert world.nod("doctor")[0] == 0
