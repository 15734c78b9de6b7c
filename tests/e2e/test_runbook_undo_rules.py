"""A rule that names a runbook binds its Undo and its later cards, whose calls the rules may allow nowhere else."""

import time

from tests.harness.processes import until
from tests.harness.world import BEN, CARL, DORA, ONCALL, calls, report

CONFIG = f"""
[[rules]]
tool = "fail_over"
when = 'args.name == "db" && !("{ONCALL}" in groups)'
action = "deny"
reason = "Only on-call may."

[[rules]]
tool = "fail_over"
when = 'args.name == "db"'
action = "ask"
quorum = 2

[[rules]]
tool = ["drain", "restart"]
when = 'runbook == "fail_over"'
action = "allow"
"""
RUNBOOK = """
description = "Fail over"
params.name = { type = "string", enum = ["db", "cache"], default = "db" }

[[steps]]
tool = "drain"
arguments = { name = "{name}" }
undo = { tool = "restart", arguments = { name = "{name}" } }
"""


def test_a_rule_that_names_a_runbook_binds_its_undo(new_world, tmp_path):
    (tmp_path / "runbooks").mkdir()
    (tmp_path / "runbooks/fail_over.toml").write_text(RUNBOOK)
    world = new_world(CONFIG).start()

    def undo(thread, user):
        until(lambda: "Undo" in thread.card().buttons)
        thread.tap("Undo", user=user)
        world.settle()

    db = world.ask(calls(("fail_over", {})), report, user=BEN)
    db.tap(user=BEN)
    db.tap(user=DORA)
    undo(db, CARL)
    assert world.ran("db") == ["drain"]
    db.sees("Only on-call may.")

    undo(db, BEN)
    assert "0 of 2" in db.card(1).shown
    db.tap(user=BEN, index=1)
    db.tap(user=DORA, index=1)
    until(lambda: world.ran("db") == ["drain", "restart"])

    undo(world.ask(calls(("fail_over", "cache")), report), CARL)
    until(lambda: world.ran("cache") == ["drain", "restart"])
    world.settle()
    assert "\n0 of " in "\n" + world.nod("policy", "replay", "nod.toml")[1]


def test_a_step_that_is_asked_about_again_keeps_the_terms_of_its_runbook(new_world, tmp_path):
    (tmp_path / "runbooks").mkdir()
    second = '[[steps]]\ntool = "restart"\narguments = { name = "{name}", note = "second" }\n'
    (tmp_path / "runbooks/fail_over.toml").write_text(RUNBOOK + second)
    world = new_world('approvals.start_within = "3s"\n' + CONFIG).start()
    with world.holding("db"):
        db = world.ask(calls(("fail_over", {})), report, user=BEN)
        db.tap(user=BEN)
        db.tap(user=DORA)
        until(lambda: world.ran("db"))
        world.slack.command(BEN, db.channel, "freeze")
        until(lambda: [m for m in world.slack.messages(db.channel) if "is frozen" in m.shown])
    time.sleep(4)
    world.slack.command(BEN, db.channel, "unfreeze")

    assert "the earlier approval no longer holds" in db.card(1).shown
    db.tap(user=BEN, index=1)
    world.settle()
    assert world.ran("db") == ["drain"]
    db.tap(user=DORA, index=1)
    db.sees("The plan succeeded.")
    assert world.ran("db") == ["drain", "restart"]


def test_a_runbook_that_is_denied_half_way_takes_no_further_step(new_world, tmp_path):
    (tmp_path / "runbooks").mkdir()
    second = '[[steps]]\ntool = "notify"\narguments = { name = "{name}" }\n'
    (tmp_path / "runbooks/fail_over.toml").write_text(RUNBOOK + second)
    world = new_world(CONFIG).start()
    with world.holding("cache"):
        thread = world.ask(calls(("fail_over", {"name": "cache"})), report, user=BEN)
        until(lambda: world.ran("cache"))
        world.slack.command(BEN, thread.channel, "freeze")
        until(lambda: world.redis.client.exists("nod:freeze"))
    thread.sees("Held, because")
    world.restart('[[rules]]\ntool = "fail_over"\naction = "deny"\n' + CONFIG)
    world.slack.command(BEN, thread.channel, "unfreeze")
    assert "Denied by rule 1" in thread.sees("Results").shown
    assert world.ran("cache") == ["drain", "restart"]
