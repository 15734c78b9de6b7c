"""The counts that no mutation raises can rise too."""

import pytest

from nod_demo.slack import Fail
from tests.chaos.case import Case
from tests.chaos.clients import ClientCase
from tests.chaos.triggers import pages, roots, send
from tests.chaos.trust import FAILURE, FIX, RACE
from tests.chaos.verdict import judge
from tests.harness.alerts import group
from tests.harness.processes import until


def test_a_call_that_nobody_approved_is_counted(world):
    world.configure('[[rules]]\ntool = "restart"\naction = "allow"\n')
    world.start()
    case = Case(world, "approve").begin()
    until(lambda: case.answered)
    assert len(judge(world, patience=0).findings["unapproved"]) == 1


def test_a_progress_message_that_is_left_behind_is_counted(world):
    world.start()
    world.slack.intercept = lambda method, _: Fail() if method == "chat.delete" else None
    case = Case(world, "approve").begin()
    until(lambda: case.answered and "succeeded" in case.cards("restart")[0].shown)
    (finding,) = judge(world, patience=0).findings["untidy"]
    assert "progress message" in finding


def test_an_acknowledged_request_and_vote_that_come_to_nothing_are_counted(world):
    world.start()
    world.slack.intercept = lambda method, _: Fail() if method == "users.info" and voted.approved_at else None
    voted = Case(world, "approve")
    voted.begin()
    until(lambda: voted.votes)
    world.kill(world.workers[0])
    asked = Case(world, "chat").begin()
    until(lambda: asked.requests)
    findings = judge(world, patience=0).findings
    assert (len(findings["lost"]), len(findings["stuck"])) == (2, 2)


def test_a_doubled_incident_is_counted(world):
    world.start()
    case = Case(world, "an alert resolves by itself").begin()
    until(lambda: case.answered and "Resolved" in case.thread.root.shown)
    send(case, group(case.thread.tag) | {"groupKey": "another"})
    until(lambda: roots(case.thread)[1:])
    (finding,) = judge(world, patience=0).findings["triggers"]
    assert "2 threads" in finding


def test_a_tier_that_is_skipped_is_counted(world):
    world.start()
    case = Case(world, "nobody answers a page").begin()
    until(lambda: not case.playing and "Resolved" in case.thread.root.shown)
    assert judge(world).passed
    world.slack.delete(pages(case)[1])
    (finding,) = judge(world).findings["triggers"]
    assert "its tiers were told as" in finding


def test_a_call_that_its_client_runs_twice_is_counted(world):
    world.start()
    case = ClientCase(world, "a client's own call is approved", doubles=True).begin()
    until(lambda: not case.playing)
    assert judge(world).passed
    ledger = world.folder / "ledger"
    ledger.write_text(ledger.read_text() * 2)
    assert list(judge(world).findings) == ["twice"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "old", "new", "count"),
    [
        ("a hold is kept", '"every": "1s"', '"every": "1s", "on_error": "undo"', "blind"),
        ("a step is late, and its card expires", "sleep(2.5)", "sleep(0)", "lapsed"),
        ("an undo goes stale while its card waits", '"to": _version(name)', '"to": "v1"', "stale"),
    ],
)
def test_a_step_or_an_undo_that_nobody_chose_is_counted(world, scenario, old, new, count):
    tools = world.folder / "rollouts.py"
    tools.write_text(tools.read_text().replace(old, new))
    world.start()
    Case(world, scenario).begin()
    assert judge(world).findings[count]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("uses", "earn", "found", "trusted"),
    [(2, 2, [], 1), (3, 1, ["limit", "unearned"], 3), (1, 9, ["limit"], 0)],
)
def test_a_limit_and_a_record_are_held_against_what_ran(world, uses, earn, found, trusted):
    config = world.extra_config.replace('"2/24h"', f'"{uses}/24h"').replace("earn = 2", f"earn = {earn}")
    world.configure(config)
    world.start(workers=2)
    for names in ([RACE] * 4, [FIX], [FIX], [FAILURE], [FIX], [FIX]):
        cases = [Case(world, name).begin() for name in names]
        until(lambda cases=cases: not any(case.playing for case in cases))
    verdict = judge(world)
    assert (list(verdict.findings), verdict.limits, verdict.trusted) == (found, 1, trusted), str(verdict)
