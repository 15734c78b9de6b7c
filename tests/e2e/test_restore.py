"""One backup of many kinds of unfinished work, restored after the world has moved on."""

import json
import shutil

import pytest

from nod.store import keys
from tests.harness.api import TOKEN, Api
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, World, calls, plan, report, step

CONFIG = """
clients.ci = { secret_env = "CI_TOKEN", channel = "C0CLIENTS", tools = ["restart"] }

[[rules]]
tool = "drain"
action = "ask"
quorum = 2

[[rules]]
tool = "restart"
action = "ask"
grant = "1h"
lock = "args.name"
"""
MARK = "Possibly run already"


def load(world, backup):
    for process in [*world.processes, world.redis.process]:
        process.kill()
    world.redis.folder = world.folder / "restored"
    world.redis.folder.mkdir()
    shutil.copy(backup, world.redis.folder / "appendonly.aof")
    world.redis.start()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world"), CONFIG, env={"CI_TOKEN": TOKEN}) as world:
        world.slack.add_channel("C0CLIENTS", "clients", members=[ANA])
        world.start()
        world.voted = world.ask(calls(("drain", "n1")), report)
        world.allowed = world.ask(
            calls(("restart", "a"), ("notify", "a")), calls(("get_status", "a")), report
        )
        world.granted = world.ask(calls(("restart", "g")), report, calls(("restart", "g")), report)
        steps = step("notify", "p1", ("notify", "undo")), step("restart", "p2"), step("drain", "p3")
        world.running = world.ask(plan(*steps), report)
        waits = step("get_status", "s") | {"until": "false", "within": "12s", "every": "1s"}
        world.stepping = world.ask(plan(step("restart", "s1", ("notify", "s-undo")), waits), report)
        world.call = Api(world).own("deploy", "web")
        card = until(lambda: [m for m in world.slack.messages("C0CLIENTS") if "Approve" in m.buttons])[0]
        world.slack.tap(ANA, card, "Approve")
        Api(world).reaches(world.call, "approved")
        world.voted.tap()
        world.granted.tap("Approve for 1h")
        world.granted.sees("restarted g")
        world.stale_tap = world.slack.tap_payload(BEN, world.allowed.card(), "Approve")
        with world.holding("p2"):
            world.running.tap()
            world.running.tap(user=BEN)
            world.stepping.tap()
            until(lambda: world.ran("p2") and world.ran("s"))
            world.redis.client.save()
            backup = shutil.copy(world.folder / "dump.rdb", world.folder / "backup")
            world.workers[0].kill()
        assert world.nod("audit", "archive", "--to", "archive")[0] == 0
        world.redis.client.xadd(keys.AUDIT, {"r": json.dumps({"kind": "later", "conversation": ""})})
        until(lambda: "not chained" not in world.nod("audit", "verify")[1])
        world.head = world.nod("audit", "archive")[1].split()[-1]

        load(world, backup)
        world.redis.client.set(keys.RESTORING, "")  # as a restore that was killed leaves it
        world.refusal = world.nod("worker")
        for _ in range(2):
            status, output = world.nod("restore", "--in-place", "--archive", "archive")
            assert status == 0 and "5 unfinished" in output and "WARNING" not in output, output
        yield world.start()


pytestmark = pytest.mark.slow


def test_no_worker_starts_on_half_restored_data(world):
    assert world.refusal[0] and "has not finished" in world.refusal[1]


def test_a_vote_is_void(world):
    thread = world.voted
    assert MARK in thread.card(1).shown and "0 of 2" in thread.card(1).shown
    until(lambda: "Void" in thread.card().shown)
    thread.tap(user=BEN, index=1)
    until(lambda: "1 of 2" in thread.card(1).shown)
    assert world.ran("n1") == []
    thread.tap(index=1)
    thread.sees("drained n1")
    assert [record["kind"] for record in thread.audit].count("restored") == 1


def test_an_allowed_call_is_asked_about_and_a_read_only_one_is_not(world):
    thread = world.allowed
    assert MARK in thread.card(1).shown and MARK in thread.card(2).shown
    world.slack.send(world.stale_tap)
    thread.told(BEN, "restored from a backup")
    thread.tap(index=1)
    thread.tap(index=2)
    thread.sees("a is up")
    assert (world.ran("a"), len(thread.cards)) == (["restart", "notify", "get_status"], 3)


def test_a_grant_is_void_and_a_new_request_is_not_marked(world):
    world.granted.say("again")
    assert MARK not in world.granted.card(1).shown
    assert world.ran("g") == ["restart"]


def test_a_running_step_is_unknown_and_keeps_its_lock(world):
    world.running.sees("outcome unknown")
    assert world.ran("p1", "p2", "p3", "undo") == ["notify", "restart"]
    assert json.loads(world.redis.client.get(keys.lock("p2")))["status"] == "unknown"


def test_a_plan_that_was_under_way_is_not_said_to_have_stopped_there(world):
    said = world.running.sees("outcome unknown. One call").shown
    assert "May be in effect: step 2, 3." in said and "Step 3 (drain): may have run after the backup" in said
    until(lambda: "may have gone on" in world.running.card().shown)


def test_what_was_settled_after_the_backup_gets_its_buttons_back(new_world):
    world = new_world(
        f'[[rules]]\ntool = "drain"\naction = "ask"\nquorum = 2\nbreak_glass = ["{BEN}"]\n'
    ).start()
    unreadable = step("get_status", "h") | {"until": "result.errors == 0", "within": "0.4s", "every": "0.2s"}
    held = world.ask(plan(step("restart", "h", ("notify", "h")), unreadable), report)
    asked = world.ask(
        calls(("ask_person", {"question": "Where?", "choices": ["eu", "us"]})), report, user=ANA
    )
    broken = world.ask(calls(("drain", "b")), report)
    held.tap()
    broken.tap("Break glass", user=BEN)
    world.slack.submit(BEN, {"note": "It is down."})
    broken.sees("Results:")
    waiting = {"Undo": held.card(1), "eu": asked.sees("Where?"), "Acknowledge": broken.card()}
    world.settle()
    world.redis.client.save()
    backup = shutil.copy(world.folder / "dump.rdb", world.folder / "backup")
    for label, message in waiting.items():
        world.slack.tap(ANA, message, label)
    until(lambda: not any(message.buttons for message in waiting.values()))
    held.sees("Results:")

    load(world, backup)
    assert world.nod("restore", "--in-place")[0] == 0
    world.start()
    until(lambda: all(label in message.buttons for label, message in waiting.items()))
    assert "may have gone on, or been undone. Check first." in held.card(1).shown
    held.tap("Undo", index=1)
    assert MARK in held.card(2).shown and world.ran("h").count("notify") == 1


def test_an_undo_is_asked_about(world):
    assert MARK in world.stepping.card(1).shown and world.ran("s-undo") == []
    world.stepping.tap("Deny", index=1)
    assert MARK in world.stepping.sees("Results:").shown


def test_a_client_cannot_start_on_an_old_approval(world):
    Api(world).reaches(world.call, "waiting")
    assert Api(world).try_start(world.call).status_code != 200
    until(lambda: any(MARK in message.shown for message in world.slack.messages("C0CLIENTS")))


def test_the_chain_goes_on_from_the_archive(world):
    assert world.nod("audit", "verify", "--head", world.head)[0] == 0
    rows = [json.loads(line) for line in world.nod("audit", "export")[1].splitlines()]
    assert next(row for row in rows if row["kind"] == "restore")["head"] == world.head
    assert "later" in [row["kind"] for row in rows]
