"""One conversation's damage is shown to all concerned, and holds up no other."""

import json

import httpx
import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, World, calls, report

CONFIG = 'subagents.helper = { description = "Helps", tools = ["restart"] }\n'


class DamagedWorld(World):
    def check(self):
        """Here, faults in the log are expected."""
        assert self.slack.rejected == self.model.rejected == []

    def reply(self, request):
        """`nod doctor` asks the model too."""
        return super().reply(request) if "case-" in " ".join(request.texts) else Say("ok")

    def forget(self):
        """New processes, which have nothing cached."""
        self.settle()
        self.restart()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with DamagedWorld(tmp_path_factory.mktemp("world"), CONFIG) as world:
        yield world.start()


def waiting(world, name):
    thread = world.ask(calls(("restart", name)), report)
    thread.card()
    world.settle()
    return thread


def aside(world):
    rows = json.loads(world.nod("runs", "list", "--json", "--status", "set-aside")[1])
    return {row["id"]: row["set_aside"] for row in rows}


def notices(thread):
    return [post for post in thread.posts if "set it aside" in post.shown]


def test_an_entry_cut_short_is_set_aside_shown_everywhere_and_brought_back(world):
    thread, other = waiting(world, "cut"), waiting(world, "sound")
    redis, journal = world.redis.client, f"nod:journal:{thread.id}"
    whole = redis.lindex(journal, 0)
    redis.lset(journal, 0, whole[:40])

    other.say("pending", user=ANA)
    assert other.told(ANA, "Waiting for you").shown.count("restart") == 1
    thread.sees("set it aside")
    assert aside(world) == {thread.id: "Event 1 cannot be read: ValidationError."}
    page = httpx.get(f"{world.bots[-1].url}/metrics", trust_env=False).text
    assert "nod_set_aside_conversations 1.0" in page
    assert f"{thread.id}: Event 1 cannot be read" in world.nod("doctor")[1]
    thread.tap()
    thread.told(ANA, "nothing has happened")
    other.tap()
    other.sees("restarted sound")
    world.settle()
    assert (world.ran("cut"), len(notices(thread))) == ([], 1)

    assert "still damaged" in world.nod("runs", "resume", thread.id)[1]
    redis.lset(journal, 0, whole)
    assert "Resumed" in world.nod("runs", "resume", thread.id)[1]
    thread.sees("Results: restarted cut")
    assert (world.ran("cut"), aside(world)) == (["restart"], {})


@pytest.mark.parametrize(
    "entry",
    [
        '{"v":2,"at":1,"type":"announced","count":0,"unheard_of":1}',
        '{"v":2,"at":1,"type":"paused","call":"CALL","tool":"x","arguments":{}}',
        b"\xff\x00",
    ],
    ids=["unknown field", "illegal move", "not text"],
)
def test_other_damage_is_set_aside_and_can_be_purged(world, entry):
    thread = waiting(world, "other")
    id, redis = thread.id, world.redis.client
    call = json.loads(next(each for each in redis.lrange(f"nod:journal:{id}", 0, -1) if '"asked"' in each))[
        "call"
    ]
    redis.rpush(f"nod:journal:{id}", entry.replace("CALL", call) if isinstance(entry, str) else entry)
    thread.tap()
    thread.sees("set it aside")
    world.settle()
    assert "Removed" in world.nod("runs", "purge", id)[1]
    assert (redis.keys(f"*{id}*"), redis.hget("nod:set-aside", id), world.ran("other")) == ([], None, [])


def test_a_lost_prompt_comes_back_with_the_next_request(world):
    thread = waiting(world, "prompt")
    world.redis.client.delete(*world.redis.client.keys("nod:prompt:*"))
    world.forget()
    thread.tap()
    thread.sees("set it aside")
    assert "nod:prompt:" in aside(world)[thread.id]
    world.ask(Say("all else works")).sees("all else works")
    world.nod("runs", "resume", thread.id)
    thread.sees("Results: restarted prompt")
    assert world.ran("prompt") == ["restart"]


def test_a_damaged_delivery_record_does_not_break_the_home_tab(world):
    thread = waiting(world, "record")
    redis, record = world.redis.client, f"nod:delivery:{thread.id}"
    redis.hset(record, mapping={name: "{" for name in redis.hkeys(record) if name.startswith("sent:")})
    world.slack.open_home(ANA)
    thread.sees("set it aside")
    assert "Nothing waits" in json.dumps(until(lambda: world.slack.home(ANA)))
    assert aside(world)[thread.id] == "Its delivery record cannot be read."
    redis.delete(record)
    world.nod("runs", "resume", thread.id)
    thread.tap(index=1)
    thread.sees("Results: restarted record")


def test_a_fault_that_repeats_is_given_up(world):
    thread = waiting(world, "again")
    redis = world.redis.client
    redis.hset(f"nod:delivery:{thread.id}", "cursor", "not a number")

    def hurried():
        redis.zadd("nod:due:bot", {thread.id: 0})
        return redis.hget("nod:set-aside", thread.id)

    assert "A bot failed on it 4 times: ValueError" in until(hurried)
    thread.sees("set it aside")


@pytest.mark.parametrize("damaged", ["parent", "subagent"])
def test_damage_on_either_side_of_a_delegation_is_told_once_and_resumed_together(world, damaged):
    task = world.thread(calls(("restart", damaged)), report)
    thread = world.ask(calls(("delegate", {"role": "helper", "task": task.tag})), report)
    thread.card()
    world.settle()
    [child] = json.loads(world.nod("runs", "show", thread.id, "--json")[1])["subagents"]
    redis, journal = world.redis.client, f"nod:journal:{thread.id if damaged == 'parent' else child}"
    whole = redis.lindex(journal, 0)
    redis.lset(journal, 0, whole[:120])
    world.forget()
    thread.tap()
    thread.sees("set it aside")
    world.settle()
    assert (len(notices(thread)), world.ran(damaged)) == (1, [])
    redis.lset(journal, 0, whole)
    assert child in world.nod("runs", "resume", thread.id)[1]
    thread.sees(f"restarted {damaged}")


def test_a_journal_that_is_no_list_is_listed_and_can_be_purged(world):
    thread = waiting(world, "kind")
    id = thread.id
    world.redis.client.set(f"nod:journal:{id}", "overwritten")
    assert id in world.nod("runs", "list", "--status", "unreadable")[1]
    world.slack.command(ANA, thread.channel, "pending")
    thread.sees("set it aside")
    assert "Removed" in world.nod("runs", "purge", id)[1]
    assert not world.redis.client.exists(f"nod:journal:{id}")
