"""A Redis that is away, full, forgetful or from the future."""

import time

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, plan, report, step


def test_nothing_unstored_is_acknowledged_and_both_sides_recover(new_world):
    world = new_world().start()
    waiting = world.ask(calls(("restart", "api")), report)
    card = waiting.card()
    world.settle()
    world.redis.process.kill()

    unheard = world.ask(Say("heard at last"))
    assert not unheard.root.acked
    assert not world.slack.tap(ANA, card, "Approve").ok
    waiting.told(ANA, "could not store")
    assert not world.slack.command(CARL, waiting.channel, "hello").ok
    waiting.told(CARL, "could not store")
    assert not world.healthy(world.bots[0])

    world.redis.start()
    assert world.slack.redeliver(unheard.root).ok
    unheard.sees("heard at last")
    waiting.tap()
    waiting.sees("restarted api")


def test_a_result_is_kept_while_redis_is_full(new_world):
    world = new_world().start()
    with world.holding("api"):
        thread = world.ask(calls(("notify", "api")), report)
        until(lambda: world.ran("api"))
        world.redis.client.config_set("maxmemory", 1)
    until(lambda: "waiting for Redis" in world.workers[0].output)
    assert not world.ask(Say("no room")).root.acked
    world.redis.client.config_set("maxmemory", 0)
    thread.sees("Results: notified api")


def test_losing_every_rq_key_loses_nothing(new_world):
    world = new_world().start(workers=0)
    thread = world.ask(Say("still here"))
    until(lambda: world.redis.client.llen("rq:queue:nod-worker"))
    world.redis.client.delete(*world.redis.client.keys("rq:*"))
    world.start(bots=0)
    thread.sees("still here")


def test_eviction_is_refused_and_a_lack_of_persistence_is_warned_of(new_world):
    world = new_world(redis=["--maxmemory-policy", "volatile-lru", "--appendonly", "no"])
    status, output = world.nod("worker")
    assert (status, "noeviction" in output) == (78, True)
    world.redis.client.config_set("maxmemory-policy", "noeviction")
    assert "appendonly yes" in world.start(bots=0).workers[0].output


def test_data_of_a_newer_format_is_refused_and_left_untouched(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "api")), report)
    card = thread.card()
    world.settle()
    journal = f"nod:journal:{thread.id}"
    world.redis.client.rpush(journal, '{"v":99,"at":1,"type":"from_the_future"}')
    before = world.redis.client.lrange(journal, 0, -1)

    assert not world.slack.tap(ANA, card, "Approve").ok
    world.redis.client.zadd("nod:due:worker", {thread.id: 0})
    until(lambda: "newer Nod" in world.workers[0].output)
    assert world.redis.client.lrange(journal, 0, -1) == before

    world.redis.client.set("nod:format", 99)
    status, output = world.nod("bot")
    assert (status, "newer Nod" in output, world.redis.client.get("nod:format")) == (78, True, "99")


def test_finished_conversations_are_removed_in_time_and_waiting_ones_never(new_world):
    world = new_world('limits.retention = "1s"\n').start()
    waiting = world.ask(calls(("restart", "api")), report)
    waiting.card()
    finished = world.ask(Say("done"))
    id = finished.id
    finished.sees("done")
    until(lambda: not finished.id)
    assert world.redis.client.keys(f"*{id}*") == []
    assert waiting.id

    card = waiting.card()
    tap = world.slack.tap_payload(ANA, card, "Approve")  # The purge soon takes the buttons away.
    status, output = world.nod("runs", "purge", f" {waiting.id.upper()}")
    assert (status, "1 waiting call" in output) == (0, True)
    until(lambda: not card.buttons)
    assert world.slack.send(tap).ok
    waiting.told(ANA, "has been removed")
    assert world.redis.client.keys("nod:journal:*") == []
    assert "no conversation" in world.nod("runs", "purge", id)[1]


def test_a_false_reading_from_before_an_outage_undoes_no_fix(new_world):
    world = new_world('tools.functions = ["ops.py", "mending.py"]\n', lease="15s")
    (world.folder / "mending.py").write_text(
        "import time\nfrom pathlib import Path\n\n\n"
        "def get_health() -> bool:\n"
        '    """Its first reading after the restart is slow, and the last that is false."""\n'
        "    here = Path(__file__).parent\n"
        '    if "restart" not in (here / "ledger").read_text():\n'
        "        return False\n"
        '    if (here / "read").exists():\n'
        "        return True\n"
        '    (here / "read").touch()\n'
        "    time.sleep(0.5)\n"
        "    return False\n"
    )
    world.start()
    check = step("get_health", {}) | {"until": "result", "within": "5s", "for": "2s", "every": "0.2s"}
    thread = world.ask(plan(step("restart", "mended", undo=("drain", "mended")), check), report)
    thread.tap()
    until((world.folder / "read").exists)
    world.redis.process.kill()
    time.sleep(5)
    world.redis.start()
    until(lambda: thread.cards[1:] or thread.requests[1:])
    assert world.ran("mended") == ["restart"]
