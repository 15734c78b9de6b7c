"""The python tool, saved tools, and long output."""

import re

import pytest

from nod_demo.model import Say
from tests.harness.processes import until
from tests.harness.world import ANA, calls, report

CONFIG = """
tools.python = { saved_tools = true, calls = 10 }

[tools.commands.get_numbers]
description = "Print a great deal"
argv = ["seq", "200000"]

[tools.commands.hang]
description = "Never ends"
argv = ["sleep", "30"]
timeout = "0.2s"

[[rules]]
tool = ["hang", "save_tool", "bounce_*"]
action = "allow"

[[rules]]
tool = "p*"
action = "deny"
"""
EACH_UNHEALTHY = """
done = []
for node in get_nodes(name="cluster"):
    if not node["healthy"]:
        print("restarting", node["name"])
        done.append(restart(name=node["name"]))
done
"""


def script(code):
    return calls(("python", {"code": code}))


def test_a_model_can_compute_with_no_approval_whatever_the_globs_say(world):
    fib = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\nfib(30)"
    world.ask(script(fib), report).sees("832040")
    assert "ZeroDivisionError" in world.ask(script("1 / 0"), report).sees("Results").shown


def test_a_script_pauses_at_each_sensitive_call_and_outlives_every_process(new_world):
    world = new_world().start()
    thread = world.ask(script(EACH_UNHEALTHY), report)
    assert "through a script" in thread.card().shown
    thread.tap()
    thread.card(1)
    world.settle()
    world.restart()
    thread.tap(index=1)
    answer = thread.sees("Results").shown
    assert answer.count("restarting") == answer.count("restarted") == 2
    assert [(e["tool"], e["name"]) for e in world.ledger()] == [
        ("get_nodes", "cluster"),
        ("restart", "n2"),
        ("restart", "n3"),
    ]
    assert len(thread.requests) == 2
    assert world.redis.client.keys("nod:snapshot:*") == []


def test_a_denial_raises_in_the_script(world):
    code = "try:\n    restart(name='caught')\nexcept PermissionError as no:\n    print('no:', no)\nget_status(name='after')"
    thread = world.ask(calls(("python", {"code": code}), ("notify", "caught")), report)
    thread.tap("Deny")
    answer = thread.sees("Results").shown
    assert all(part in answer for part in ("no: Denied by Ana", "after is up", "Withdrawn"))
    assert world.ran("caught") == []


def test_a_snapshot_that_cannot_be_loaded_lists_the_calls_already_made(world):
    thread = world.ask(script("notify(name='lost')\nrestart(name='lost')\nnotify(name='never')"), report)
    thread.card()
    [key] = world.redis.client.keys(f"nod:snapshot:{thread.id}:*")
    world.redis.client.set(key, "AAAA")
    thread.tap()
    answer = thread.sees("can no longer be loaded").shown
    assert "notify (name: lost): ok\nrestart (name: lost): ok" in answer
    assert world.ran("never") == []


def test_a_retry_loop_cannot_repeat_a_call_whose_outcome_is_unknown(world):
    code = "for _ in range(3):\n    try:\n        hang()\n    except Exception:\n        pass"
    assert (
        world.ask(script(code), report)
        .sees("Results: outcome unknown. It may have taken effect.")
        .shown.count("hang: unknown")
        == 1
    )


def test_oversize_arguments_from_a_script_are_not_stored(world):
    thread = world.ask(script("get_status(name='x' * 300000)"), report)
    thread.sees("limits.arguments")
    assert len(str(world.redis.client.lrange(f"nod:journal:{thread.id}", 0, -1))) < 10_000


def test_a_script_is_stopped_at_its_limit_of_calls(world):
    world.ask(script("while True:\n    get_status(name='loop')"), report).sees("limit of 10 calls")
    assert len(world.ran("loop")) == 10


def test_a_saved_tool_is_approved_whole_offered_next_time_and_judged_inside(world):
    proposal = {"name": "bounce_node", "description": "Bounce", "params": {"node": {"type": "string"}}}
    code = "get_status(name=node)\nrestart(name=node)"
    thread = world.ask(
        calls(("save_tool", proposal | {"code": code})), report, calls(("bounce_node", {"node": "s"})), report
    )
    assert code in thread.card().shown
    thread.tap()
    thread.sees("Saved")
    assert "bounce_node" not in thread.requests[-1].tools

    thread.say("use it")
    assert thread.card(1).shown.startswith("restart")
    assert "bounce_node" in thread.requests[-1].tools
    thread.tap(index=1)
    thread.sees("restarted s")

    for taken in ("bounce_node", "restart", "python"):
        world.ask(calls(("save_tool", proposal | {"name": taken, "code": "1"})), report).sees(
            "cannot be replaced"
        )
    assert code.split("\n")[1] in world.nod("tools", "saved")[1]
    assert "bounce_node" in world.nod("tools")[1]
    assert world.nod("tools", "remove", "bounce_node")[0] == 0
    world.ask(calls(("bounce_node", {"node": "s"})), report).sees("no tool named")


def test_long_output_is_cut_and_can_be_paged_searched_and_shared(world):
    def follow_up(request):
        id = re.search(r'id "([^"]+)"', request.new_results[0])[1]
        wanted = [{"id": id, "search": "123456"}, {"id": id, "offset": 588_888}, {"id": "0.0"}]
        return calls(*(("read_output", each) for each in wanted), ("share_output", {"id": id}))

    thread = world.ask(calls(("get_numbers", {})), follow_up, Say("done"))
    thread.sees("done")
    whole = "".join(f"{number}\n" for number in range(1, 200_001))
    cut, found, page, missing, _ = thread.requests[-1].results
    assert (len(cut) <= 30_000, cut[:4], cut[-7:]) == (True, "1\n2\n", "200000\n")
    assert found.startswith(f"{whole.index('123456')}: 123456\n")
    assert page.startswith("100000\n100001\n")
    assert "no cut output" in missing
    [file] = until(lambda: [file for post in thread.posts for file in post.files])
    assert file.content.decode() == whole


@pytest.mark.parametrize("returned", ["'\\n'.join(lines)", "{'pod': 'api-1', 'log': {'lines': lines}}"])
def test_a_long_log_is_read_as_patterns(world, returned):
    def follow_up(request):
        id = re.search(r'id "([^"]+)"', request.new_results[0])[1]
        return calls(
            *(("read_output", {"id": id, "patterns": True, "search": each}) for each in ("", "disk"))
        )

    code = "lines = [f'INFO served order {n}' for n in range(3000)]\nlines[1500] = 'FATAL the disk is gone'\n"
    thread = world.ask(script(code + returned), follow_up, Say("done"))
    thread.sees("done")
    cut, everything, found = thread.requests[-1].results
    assert "FATAL" not in cut and "2,999x " in everything and "2,999x " not in found
    assert all(each.splitlines()[1].endswith("| FATAL the disk is gone") for each in (everything, found))


def test_a_script_gets_the_whole_of_a_long_output(world):
    world.ask(script("len(get_numbers().split())"), report).sees("Results: 200000")


def test_a_typed_calls_long_output_comes_as_a_file(world):
    thread = world.thread()
    thread.root = world.slack.say(ANA, thread.channel, f"<@{world.slack.bot_user_id}> run get_numbers")
    thread.sees("Cut from")
    assert until(lambda: [post for post in thread.posts if post.files])
