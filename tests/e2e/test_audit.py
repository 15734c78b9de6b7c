"""The audit trail of a whole run."""

import json
from datetime import UTC, datetime

from nod.audit.records import thread_link
from tests.e2e.test_triggers import ENV, alerted, trigger, with_channel
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, calls, report


def test_the_audit_trail_tells_the_story_and_outlives_the_conversation(world):
    thread = world.ask(calls(("get_status", "told"), ("restart", "told")), report)
    thread.tap(user=CARL)
    thread.told(CARL, "not an approver")
    thread.tap()
    thread.sees("Results")
    story = [(record["kind"], record["person"], record.get("tool")) for record in thread.audit]
    assert sorted(story, key=str) == sorted(
        [
            ("request", CARL, None),
            ("verdict", CARL, "restart"),
            ("refused_tap", CARL, "restart"),
            ("vote", ANA, "restart"),
            *((kind, CARL, tool) for kind in ("start", "outcome") for tool in ("get_status", "restart")),
        ],
        key=str,
    )
    id = thread.id
    assert world.nod("runs", "purge", id)[0] == 0
    assert id in world.nod("audit", "export", "--person", ANA, "--tool", "restart")[1]
    assert world.nod("audit", "verify")[0] == 0


def test_records_name_the_voter_and_are_found_by_their_thread(world):
    def exported(channel, ts):
        link = f"https://nod.slack.com/archives/{channel}/p1700000000000001?thread_ts={ts}&cid={channel}"
        rows = [json.loads(line) for line in world.nod("audit", "export", "--thread", link)[1].splitlines()]
        assert {row["thread"] for row in rows} == {
            f"https://slack.com/archives/{channel}/p{ts.replace('.', '')}"
        }
        return [(row["kind"], row.get("name")) for row in rows]

    story = [("request", "Carl"), ("verdict", None), ("vote", "Ana"), ("start", None), ("outcome", None)]
    mentioned, typed = world.ask(calls(("restart", "linked")), report), world.thread()
    world.slack.command(CARL, typed.channel, "run restart name=slashed")
    typed.root = until(lambda: world.slack.messages(typed.channel))[0]
    for thread in (mentioned, typed):
        thread.tap()
    world.settle()
    assert world.nod("runs", "purge", mentioned.id)[0] == 0
    assert exported(typed.channel, typed.root.ts) == story
    assert exported(mentioned.channel, mentioned.root.ts) == [*story, ("usage", None)]
    assert "not a link" in world.nod("audit", "export", "--thread", "ops")[1]


def test_a_thread_that_nod_began_is_found_after_its_conversation_is_purged(new_world):
    world = with_channel(new_world(trigger("pages"), env=ENV)).start()
    typed = world.thread()
    world.slack.command(CARL, typed.channel, "run notify name=slashed")
    typed.root = until(lambda: world.slack.messages(typed.channel))[0]
    alert = alerted(world, calls(("get_status", "alerted")), report)
    alert.sees("Results")
    world.settle()
    end = datetime.now(UTC).isoformat()
    for thread in (typed, alert):
        link = thread_link(thread.channel, thread.root.ts)
        before = world.nod("audit", "export", "--thread", link, "--until", end)[1]
        assert world.nod("runs", "purge", thread.id)[0] == 0
        after = world.nod("audit", "export", "--thread", link, "--until", end)[1]
        assert '"outcome"' in before and unhashed(after) == unhashed(before)
    assert world.nod("audit", "verify")[0] == 0


def unhashed(export):
    return [json.loads(line) | {"hash": ""} for line in export.splitlines()]
