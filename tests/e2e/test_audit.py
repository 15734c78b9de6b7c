"""The audit trail of a whole run."""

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
