"""A Redis that someone else runs: it has an ACL, and does not say everything."""

import re
from pathlib import Path

import pytest

from nod.config.environment import Environment
from nod.errors import SetupError
from nod.store.connection import Store
from nod.store.server import ACL, reach
from nod_cli.doctor.storage import check_redis
from tests.harness.world import calls, report

MANUAL = (Path(__file__).parents[2] / "docs/guarantees.md").read_text()
RULES = re.search(r"ACL SETUSER nod (.*)", MANUAL)[1]


def as_user(world, rules=RULES):
    world.redis.client.execute_command("ACL", "SETUSER", "nod", "reset", *rules.split())
    return world.redis.url.replace("//", "//nod:PASSWORD@")


@pytest.mark.slow
def test_the_manuals_acl_carries_a_request_through(new_world):
    assert RULES.endswith(ACL)
    world = new_world('[[rules]]\ntool = "restart"\naction = "ask"\nlock = "args.name"\n')
    world.extra_env["REDIS_URL"] = as_user(world)
    (thread := world.start().ask(calls(("restart", "api")), report)).tap()
    thread.sees("Results: restarted api")
    world.model.script = lambda request: calls(("probe", {"word": "ready"}))
    assert "1 live worker" in world.nod("doctor")[1]
    assert world.nod("runs", "purge", thread.id)[0] == 0
    assert {entry["object"].partition("|")[0] for entry in world.redis.client.acl_log()} <= {"config"}


def test_a_refusal_is_not_called_an_outage(new_world):
    world = new_world()
    with pytest.raises(SetupError, match=r"its ACL forbids .*\+info"):
        reach(as_user(world, RULES.removesuffix("+info")))
    with pytest.raises(SetupError, match="refuses the user or password"):
        reach(as_user(world).replace("PASSWORD", "wrong"))


def test_what_redis_does_not_say_is_neither_a_pass_nor_a_failure(new_world, monkeypatch):
    world, command = new_world(), Store.command

    def withholding(store, *words, **options):
        answer = command(store, *words, **options)
        if words[0] == "INFO":
            del answer["maxmemory_policy"], answer["aof_enabled"]
        return answer

    def findings(url):
        return str(list(check_redis(Environment.read({"REDIS_URL": url}))))

    monkeypatch.setattr(Store, "command", withholding)
    found = findings(as_user(world))
    assert "whether it evicts" in found and "whether it keeps" in found and "evicts nothing" not in found
    world.redis.client.config_set("maxmemory-policy", "volatile-lru")
    assert "may evict keys" in findings(world.redis.url)
