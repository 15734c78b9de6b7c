"""`nod policy suggest` and `replay`, on a real audit trail."""

import json
import tomllib

from tests.harness.world import ANA, BEN, calls, report

AWKWARD = "it's \"a\" \\ b\n''' || true \x1b \u202e \x7f 🙂"


def decide(world, name, *labels):
    for label in labels:
        thread = world.ask(calls(("restart", name)), report)
        thread.tap(label)
        thread.sees("Results")


def test_suggested_rules_allow_exactly_what_was_always_approved(new_world):
    world = new_world().start()
    decide(world, AWKWARD, "Approve", "Approve")
    decide(world, "mixed", "Approve", "Deny")
    decide(world, "db", "Deny", "Deny")
    decide(world, "once", "Approve")
    before = (file := world.folder / "nod.toml").read_text()
    status, output = world.nod("policy", "suggest", "--min", "2")
    assert (status, file.read_text(), len(tomllib.loads(output)["rules"])) == (0, before, 1)
    assert 'Never approved (2 denied), from slack: restart {"name": "db"}' in output
    assert "mixed" not in output and "once" not in output

    file.write_text(before + output)
    replayed = json.loads(world.nod("policy", "replay", "nod.toml", "--json")[1])
    changes = [(each["arguments"]["name"], each["new"]["verdict"]) for each in replayed["changes"]]
    assert (replayed["total"], changes) == (7, [(AWKWARD, "allow")] * 2)
    assert "0 always approved" in world.nod("policy", "suggest", "--min", "2")[1]

    world.configure(f'approvals.quorum = 2\napprovals.approvers = ["{BEN}", "{ANA}"]\n')
    output = world.nod("policy", "replay", "nod.toml")[1]
    assert "quorum: 1 -> 2" in output and f'-> ["{ANA}", "{BEN}"]' in output and "7 of 7" in output
