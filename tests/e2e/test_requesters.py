"""Whoever shaped a call counts as its requester, and nobody is shown or credited with more than they should be."""

import pytest

from nod_demo.model import Say
from nod_demo.slack import Fail
from tests.e2e.test_runbooks import RUNBOOK, install, with_tools
from tests.harness.processes import until
from tests.harness.rotas import RotaServer
from tests.harness.world import ANA, BEN, CARL, DORA, GUEST, ONCALL, calls, plan, report, step

CONFIG = f"""
[subagents.fixer]
description = "Fixes"
tools = ["restart"]

[tools.commands.apply]
description = "Apply a plan"
argv = ["echo", "applied", "{{note}}"]
preview = ["cat", "plan"]
params.note = {{ type = "string" }}

[[rules]]
tool = "notify"
when = 'requester == "{DORA}"'
action = "deny"

[[rules]]
tool = "python"
when = 'args.code.contains("draft")'
action = "ask"

[[rules]]
tool = "drain"
when = 'requester == "{CARL}"'
action = "ask"
approvers = ["{ANA}"]

[[rules]]
tool = "restart"
action = "ask"
self_approve = false
"""
BARRED = "someone else must approve"


def script(code):
    return calls(("python", {"code": code}))


def barred_then_approved(thread, user, name, index=0):
    thread.tap(user=user, index=index)
    thread.told(user, BARRED)
    assert thread.world.ran(name) == []
    thread.tap(user=BEN, index=index)
    until(lambda: thread.world.ran(name))


def test_the_rules_of_whoever_answers_a_script_apply(world):
    thread = world.ask(script("ask_person(question='Whom?')\nnotify(name='answered')"), report)
    thread.sees("Whom?")
    thread.say("everyone", user=DORA)
    assert "applies to Dora" in thread.sees("Denied by rule 1").shown
    assert world.ran("answered") == []


@pytest.mark.parametrize("how", ["reply", "choice"])
def test_an_approver_who_answers_a_script_cannot_approve_what_follows(world, how):
    thread = world.ask(
        script(f"ask_person(question='Which?', choices=['db'])\nrestart(name='{how}')"), report
    )
    question = thread.sees("Which?")
    assert thread.say("db", user=ANA) if how == "reply" else world.slack.tap(ANA, question, "db").ok
    barred_then_approved(thread, ANA, how)


def test_the_editor_of_a_script_cannot_approve_its_calls(world):
    thread = world.ask(script("'draft'"), report)
    thread.edit({"code": "restart(name='scripted')"})
    barred_then_approved(thread, ANA, "scripted", index=1)


@pytest.mark.parametrize("where", ["here", "subagent"])
def test_the_author_of_a_note_cannot_approve_what_follows(world, where):
    first = calls(("restart", "web"))
    if where == "subagent":
        first = calls(("delegate", {"role": "fixer", "task": world.thread(first, report).tag}))
    thread = world.ask(first, calls(("restart", where)), report)
    thread.tap("Deny with note")
    assert world.slack.submit(ANA, {"note": "restart db instead"}).ok
    barred_then_approved(thread, ANA, where, index=1)


def test_steering_does_not_widen_who_may_approve(world):
    with world.holding("slow"):
        thread = world.ask(calls(("get_status", "slow")), calls(("drain", "narrow")), report)
        until(lambda: world.ran("slow"))
        thread.say("thanks", user=BEN)
        until(lambda: len([each for each in thread.audit if each["kind"] == "request"]) == 2)
    thread.tap(user=BEN)
    until(lambda: f"Approved by <@{BEN}>" in thread.card().shown)
    assert f"Also needed: <@{ANA}>" in thread.card().shown
    world.slack.command(ANA, thread.channel, "pending")
    assert f"Approvals needed: 1 from <@{ANA}>" in thread.told(ANA, "narrow").shown
    thread.tap(user=DORA)
    thread.told(DORA, "approval of someone else")
    assert world.ran("narrow") == []
    thread.tap(user=ANA)
    thread.sees("drained narrow")


@pytest.mark.parametrize(("between", "barred"), [(0, True), (2, True), (3, False)])
def test_a_speaker_counts_in_the_next_three_requests(world, between, barred):
    name, answers = f"after-{between}", [Say(f"Sure? {n}") for n in range(between + 1)]
    thread = world.ask(*answers, calls(("restart", name)), report, user=ANA)
    for answer in answers:
        thread.sees(answer.text)
        thread.say("yes")
    if barred:
        assert f"with <@{ANA}>" in thread.card().shown
        barred_then_approved(thread, ANA, name)
    else:
        thread.tap()
        thread.sees(f"restarted {name}")


def test_a_typed_call_is_its_authors_alone(world):
    thread = world.ask(Say("Sure?"), user=ANA)
    thread.sees("Sure?")
    thread.say("run restart name=typed")
    thread.tap()
    thread.sees("restarted typed")


def test_a_review_is_for_members_only_and_is_audited(world):
    thread = world.ask(calls(("restart", {"name": "long", "note": "word " * 1000})), report)
    for button in ("Review", "Deny with note"):
        thread.tap(button, user=GUEST)
        assert not world.slack.modal(GUEST)
    thread.told(GUEST, "not for guests")
    thread.tap("Review")
    assert "word word" in str(world.slack.modal(ANA))
    world.slack.close_modal(ANA)
    world.settle()
    taps = [(each["kind"], each["person"], each["tool"]) for each in thread.audit if "decision" in each]
    assert taps == [*[("refused_tap", GUEST, "restart")] * 2, ("review", ANA, "restart")]


def test_an_edit_is_no_vote_when_the_preview_was_shown_in_part(world):
    (world.folder / "plan").write_text("a line\n" * 200)
    thread = world.ask(calls(("apply", {"note": "a"})), report)
    thread.tap("Edit")
    assert world.slack.modal(ANA)["submit"]["text"] == "Save"
    world.slack.close_modal(ANA)
    thread.edit({"note": "b"})
    assert "Review" in thread.card(1).buttons
    thread.tap("Review", index=1)
    assert world.slack.submit(ANA, {}).ok
    thread.sees("Results")
    assert [each["permit"] for each in thread.audit if each["kind"] == "start"] == ["votes"]


@pytest.mark.slow
def test_a_run_does_not_outlive_its_requesters_group_or_access(new_world):
    rules = f'''[[rules]]\ntool = "drain"\nwhen = '"{ONCALL}" in groups'\naction = "allow"\n'''
    world = new_world(rules).start()
    moved = world.ask(calls(("restart", "moved")), calls(("drain", "moved")), report, user=DORA)
    gone = world.ask(calls(("restart", "gone")), calls(("notify", "gone")), report, user=CARL)
    moved.card(), gone.card()
    world.slack.groups[ONCALL] = [BEN]
    world.restart(f'access.users = ["{DORA}"]\n{rules}')
    moved.reply_plainly(CARL, "Any news?")
    moved.tap(), gone.tap()
    assert "drain" in moved.card(1).shown
    assert "request by Carl" in gone.sees("Results: Denied").shown
    assert world.ran("moved", "gone") == ["restart"]
    assert [each["person"] for each in gone.audit if each["kind"] == "barred"] == [CARL]


@pytest.mark.slow
def test_a_prompt_tap_waits_for_no_lookup_of_the_requester(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "prompt")), report)
    thread.card()
    world.settle()
    world.restart()  # The bot remembers nobody.
    asked = []
    world.slack.intercept = lambda method, arguments: asked.append((method, arguments.get("user")))
    thread.tap()
    thread.sees("Results: restarted")
    assert ("users.info", ANA) in asked and ("users.info", CARL) not in asked


@pytest.fixture
def rota():
    with RotaServer() as source:
        source.on_call = ["Ben", "Dora"]
        yield source


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["account", "group", "rota"])
@pytest.mark.parametrize("where", ["here", "subagent"])
def test_another_bots_memory_gives_no_lost_access_back(new_world, rota, where, loss):
    config = f"""
    access.users = ["{"rota:primary" if loss == "rota" else ONCALL}"]
    subagents.fixer = {{ description = "Fixes", tools = ["*"] }}
    {rota.section(Ben=BEN, Dora=DORA)}
    """
    world = new_world(config, env=rota.env).start()
    replies = [calls(("get_status", "slow")), calls(("notify", "late")), report]
    if where == "subagent":
        replies = [calls(("delegate", {"role": "fixer", "task": world.thread(*replies).tag})), report]

    def heard():
        return len([each for each in thread.audit if each["kind"] == "request"])

    with world.holding("slow"):
        thread = world.ask(*replies, user=DORA)
        until(lambda: world.ran("slow"))
        world.bots[0].freeze()
        if loss == "account":
            world.slack.users[DORA].deleted = True
        else:
            world.slack.groups[ONCALL], rota.on_call = [BEN], ["Ben"]
        world.start(workers=0)
        thread.say("Any news?", user=BEN)
        until(lambda: heard() == 2)
        world.bots[1].kill()
        world.bots[0].thaw()
        world.route_to(world.bots[0])
        thread.say("And now?", user=BEN)
        until(lambda: heard() == 3)
    until(lambda: world.ran("late") or any("request by Dora" in post.shown for post in thread.posts))
    assert world.ran("late") == []


@pytest.mark.slow
def test_people_hear_once_that_a_message_cannot_be_verified(new_world):
    world = new_world().start()
    thread = world.ask(calls(("restart", "unverified")), report)
    thread.card()
    world.slack.intercept = lambda method, arguments: Fail() if method == "users.info" else None
    thread.reply_plainly(DORA, "Any news?")
    thread.tap()
    new = world.ask(Say("Hello."), user=BEN)
    thread.sees("cannot ask Slack", 40)
    new.told(BEN, "cannot ask Slack")
    assert world.ran("unverified") == []
    world.slack.intercept = None
    thread.sees("Results: restarted", 60), new.sees("Hello.", 60)
    assert sum("cannot ask Slack" in post.shown for post in thread.posts) == 1


@pytest.mark.parametrize("how", ["a colleague", "a failed condition"])
def test_the_terms_past_a_limit_hold_when_another_rule_asks_too(new_world, how):
    world = new_world(
        f"""
[[rules]]
tool = "drain"
when = 'args.name == "odd" && args.missing'
action = "ask"

[[rules]]
tool = "drain"
when = 'requester == "{BEN}"'
action = "allow"
limit = "1/1h"
self_approve = false
"""
    ).start()

    name = "odd" if how == "a failed condition" else "plain"

    def asked():
        wanted = calls(("drain", name))
        if how == "a failed condition":
            return world.ask(wanted, report, user=BEN)
        thread = world.ask(Say("Sure?"), wanted, report, user=BEN)
        thread.sees("Sure?")
        thread.say("yes", user=CARL)
        return thread

    assert "limit" not in asked().card().shown
    world.ask(calls(("drain", "first")), report, user=BEN).sees("drained first")
    thread = asked()
    assert "that limit is reached" in thread.card().shown
    thread.tap(user=BEN)
    until(lambda: [each for each in thread.audit if each["kind"] == "vote"])
    world.settle()
    assert world.ran(name) == []
    thread.tap(user=ANA)
    thread.sees(f"drained {name}")
    assert world.nod("policy", "replay", "nod.toml")[1].splitlines()[-1].startswith("0 of")


def test_the_terms_of_unearned_trust_hold_when_a_colleague_asks_too(new_world):
    world = new_world(
        f"""
tools.functions = ["ops.py", "runbooks.py"]

[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = ["snapshot", "bounce", "restore"]
when = 'requester == "{BEN}"'
action = "allow"
earn = 1
self_approve = false
"""
    )
    with_tools(world)
    install(world, "mend", RUNBOOK[: RUNBOOK.index("[on]")] + RUNBOOK[RUNBOOK.index("[[steps]]") :])
    world.start()

    def asked(service):
        thread = world.ask(Say("Sure?"), calls(("mend", {"service": service})), report, user=BEN)
        thread.sees("Sure?")
        thread.say("yes", user=CARL)
        return thread

    unearned = asked("first")
    assert "this runbook has 0" in unearned.card().shown
    unearned.tap(user=BEN)
    until(lambda: [each for each in unearned.audit if each["kind"] == "vote"])
    world.settle()
    assert world.ran("first") == []
    unearned.tap(user=ANA)
    unearned.sees("The change is verified")

    # The failure ends the trust, and the undo needs no second approver for that.
    (world.folder / "stubborn-mule").touch()
    earned = asked("mule")
    assert "waives the card" not in earned.card().shown
    earned.tap(user=BEN)
    earned.sees("Its undos ran")
    assert world.ran("mule") == ["snapshot", "bounce", "restore mule-snap"]
    assert "this runbook has 0" in asked("next").card().shown


def test_an_undo_that_is_asked_about_again_keeps_the_terms_past_a_limit(new_world):
    world = new_world(
        f"""
[[rules]]
tool = "restart"
when = 'requester == "{BEN}"'
action = "allow"
limit = "1/1h"
self_approve = false
"""
    ).start()
    world.ask(calls(("restart", "first")), report, user=BEN).sees("restarted first")
    failing = step("drain", {"name": "slow", "fail": True})
    wanted = plan(step("restart", "ahead", undo=("restart", "back")), failing)
    thread = world.ask(Say("Sure?"), wanted, report, user=BEN)
    thread.sees("Sure?")
    thread.say("yes", user=CARL)
    with world.holding("slow"):
        thread.tap(user=ANA)
        until(lambda: world.ran("slow"))
        overtaking = world.ask(calls(("restart", "ahead")), report)
        overtaking.tap()
        overtaking.sees("restarted ahead")
    assert "Another change has run" in thread.card(1).shown
    thread.tap(user=BEN, index=1)
    until(lambda: len([each for each in thread.audit if each["kind"] == "vote"]) == 2)
    world.settle()
    assert world.ran("back") == []
    thread.tap(user=ANA, index=1)
    thread.sees("Its undos ran")
