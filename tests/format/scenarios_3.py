"""Scenarios for what format 3 added: holds, tools' own undos, incidents that escalate, runbooks and limits."""

from nod_demo.model import Say
from nod_demo.slack import Fail
from tests.format.scenarios import BRIEFLY, LATER, NoCard, Scenario, Unaided, channel_of, tag_of
from tests.format.scenarios_2 import Alerted, ClientAsked
from tests.harness.alerts import alert, deliver, notification
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, Thread, calls, plan, report, step

DAY = 86400
CONCLUDED = "**Cause:** A leak.\n**Confidence:** high\n**Verdict:** needs a person"
RULES = f"""
[tools.alertmanager]
url = "http://alerts.test"

[tools.commands.put]
description = "Write a number"
argv = ["sh", "put.sh", "{{name}}", "{{count}}"]
params.name = {{ type = "string" }}
params.count = {{ type = "integer" }}
undo = {{ tool = "put", arguments = {{ name = "{{name}}", count = "{{before}}" }}, before = ["cat", "{{name}}"] }}
check = {{ tool = "get_file", arguments = {{ name = "{{name}}" }}, until = "result == {{count}}" }}

[subagents.changer]
description = "Makes changes"
tools = ["*"]

[[rules]]
tool = "errors"
action = "allow"
read_only = true

[[rules]]
tool = ["snapshot", "restart", "resize", "bounce"]
when = 'runbook == "RunbookTrusted"'
action = "allow"
unattended = true
earn = 1

[[rules]]
tool = "drain"
when = 'args.name.startsWith("LimitReached")'
action = "allow"
limit = "1/18250d"

[[rules]]
tool = "restart"
when = 'args.name == "CardElsewhere"'
action = "ask"
channel = "{channel_of("approvals")}"
"""
# It is in the config only until the restore.
RETIRED_SCHEDULE = f"""
[triggers.retired]
source = "schedule"
cron = "0 0 29 2 *"
channel = "{channel_of("approvals")}"
prompt = "Hand over."
"""
RUNBOOK = """\
description = "Resize a service's disk, then restart it"
params.service = { type = "string" }
on = { trigger = "NAME", arguments = { service = "{alert.service}" } }
steps = [
  { name = "snap", tool = "snapshot", arguments = { service = "{service}" } },
  { tool = "restart", arguments = { name = "{service}" } },
  { tool = "resize", arguments = { service = "{service}", size = "{steps.snap.size}" } },
  { tool = "bounce", arguments = { service = "{service}" } },
  { tool = "errors", arguments = { service = "{service}" }, until = "result.count == 0" },
]
"""
FILES = {
    "put.sh": """printf '{"tool": "put %s", "name": "%s"}\\n' "$2" "$1" >> ledger\necho "$2" > "$1"\n""",
    **{
        f"runbooks/{name}.toml": RUNBOOK.replace("NAME", name)
        for name in ("RunbookOnItsCard", "RunbookTrusted")
    },
}


# Checks and undos.


class PlanOnHold(Scenario):
    """Its check could not tell, even after Try again. The next try passes."""

    card_count, runs, ending = 3, ("restart",), "The change is verified"
    buttons_left, timing = ("Undo",), {"within": "0.6s", "every": "0.2s"}

    def script(self):
        check = step("get_file", self.name) | {"until": "result.ok"} | self.timing
        return [plan(step("restart", self.name, undo=("drain", self.name)), check), report]

    def put(self, text):
        (self.world.folder / self.name).write_text(text)

    def change_to(self, text):
        """The check is false until the first step runs."""
        with self.world.holding(self.name):
            self.tap()
            until(lambda: self.world.ran(self.name))
            self.put(text)

    def ask(self):
        self.put('{"ok": false}')
        super().ask()

    def begin(self):
        self.ask()
        self.change_to("{}")
        self.tap("Try again", index=1)
        self.card(2)

    def on_opening(self):
        self.put('{"ok": true}')

    def finish(self):
        self.tap("Try again", index=2)


class PlanStayingTrue(Unaided, PlanOnHold):
    """Its check is true, but has not been so for long enough."""

    rests_on, card_count, recent = "checked", 1, True
    timing = {"within": "10m", "every": f"{BRIEFLY}s", "for": f"{BRIEFLY}s"}  # noqa: RUF012
    begin = Scenario.begin

    def just_before_the_freeze(self):
        self.change_to('{"ok": true}')
        self.stores("checked")
        self.park()


class UndoLapsed(Unaided, PlanOnHold):
    """Its plan was verified and saved as a runbook, and a day has passed."""

    card_count, buttons_left, ending = 1, (), ""

    def begin(self):
        self.ask()
        self.change_to('{"ok": true}')
        self.sees("Results")
        until(lambda: "Save as runbook" in self.card().buttons)
        self.tap("Save as runbook")
        self.stores("drafted")

    def with_an_unfit_worker(self):
        self.redate(ago=2 * DAY)

    def just_before_the_freeze(self):
        self.world.redis.client.zadd("nod:due:worker", {self.id: 0})
        self.stores("undo_lapsed")

    def has_ended(self):
        return "Undo" not in self.card().buttons


class OwnUndoChanged(Scenario):
    """The number changed during the first step, so the second waits on a card with its tool's new undo."""

    card_count, runs, ending = 3, ("restart", "put 5", "put 7"), "Undo: The change: ok"
    put, change_to = PlanOnHold.put, PlanOnHold.change_to

    def script(self):
        return [plan(step("restart", self.name), step("put", {"name": self.name, "count": 5})), report]

    def begin(self):
        self.put("3")
        self.ask()
        self.change_to("7")
        self.card(1)

    def on_opening(self):
        self.put("7")

    def finish(self):
        self.tap(index=1)
        self.sees("Results")
        until(lambda: "Undo" in self.card().buttons)
        self.tap("Undo")
        self.tap(index=2)


class OwnUndoOnItsCard(OwnUndoChanged):
    """It is a lone call, which its tool's undo and check make a plan."""

    card_count, runs, ending, buttons_left = 1, ("put 5",), "The change is verified", ("Undo",)
    finish = Scenario.finish

    def script(self):
        return [calls(("put", {"name": self.name, "count": 5})), report]

    def begin(self):
        self.put("7")
        Scenario.begin(self)


# Incidents.


class Escalating(Alerted, Scenario):
    """One of its two alerts has resolved. The first tier was told, and the second is overdue at the opening."""

    ending, tiers = "The alert has resolved", f'[{{ to = "{CARL}" }}, {{ to = "{BEN}", after = "1h" }}]'

    def tracks(self, *resolved):
        alerts = [alert(self.tag, pod=pod) | {"status": "resolved"} for pod in resolved]
        alerts += [alert(self.tag, pod=pod) for pod in "ab" if pod not in resolved]
        return deliver(self.world, notification(*alerts), self.name).json()["status"]

    def pages(self):
        return [post for post in self.posts if "needs a person." in post.shown]

    def begin(self):
        assert self.tracks() == "started"
        self.root = until(lambda: self.slack.messages(self.channel))[0]
        until(self.pages)
        assert self.tracks("a") == "repeated"

    def on_opening(self):
        self.redate(ago=DAY)

    def finish(self):
        _, second = self.pages()
        assert second.pings == {BEN}
        self.tap()
        self.sees("Results")
        assert self.tracks("a", "b") == "resolved"


class OwnedAndRated(Escalating):
    """Ben owns it, so the second tier is never told. He rated its answer, and his Silence waits on a card."""

    runs = ()

    def script(self):
        return [Say(CONCLUDED)]

    def begin(self):
        super().begin()
        assert self.slack.tap(BEN, self.pages()[0], "Acknowledge").ok
        answer = until(lambda: [post for post in self.posts if "Right" in post.buttons])[0]
        assert self.slack.tap(BEN, answer, "Right").ok
        self.stores("rated")
        assert self.slack.tap(BEN, self.root, "Silence").ok
        self.card()

    def finish(self):
        assert len(self.pages()) == 1 and f"owner <@{BEN}>" in self.root.shown
        self.tap()
        until(lambda: "succeeded" in self.card().shown)
        assert self.tracks("a", "b") == "resolved"

    @property
    def posts(self):
        """The silence's result may come after the alert has resolved."""
        return sorted(super().posts, key=lambda post: self.ending in post.shown)


class SubagentUndone(Alerted, Scenario):
    """An alert's subagent had one call denied and made a change, which was undone. The next card waits."""

    card_count, runs, ending = 4, ("put 5", "put 7", "restart"), "The alert has resolved"
    buttons_left = ("Investigate",)

    def __init__(self, world, reopened):
        super().__init__(world, reopened)
        change = calls(("put", {"name": self.name, "count": 5}))
        child = Thread(world, tag_of(self.name + "child"), [calls(("drain", self.name)), change, report], "")
        world.threads[child.tag] = child

    def script(self):
        return [
            calls(("delegate", {"role": "changer", "task": tag_of(self.name + "child")})),
            *super().script(),
        ]

    def begin(self):
        (self.world.folder / self.name).write_text("7")
        self.ask()
        self.tap("Deny")
        self.tap(index=1)
        self.card(2)
        until(lambda: "Undo" in self.card(1).buttons)
        self.tap("Undo", index=1)
        self.tap(index=3)
        self.stores("subagent_undoing", 2)

    def finish(self):
        self.tap(index=2)
        self.sees("the alert still fires")
        assert self.send(status="resolved") == "resolved"


class WaitingForRoom(Alerted, NoCard, Scenario):
    """Two alerts were past the hour's limit. One has had its run since, and the other gets it at the opening."""

    runs_per_hour, ending, begins_request, tells_the_time = 1, "Looked.", True, True
    buttons_left = ("Acknowledge", "Investigate")  # They still fire.

    def script(self):
        return [Say(self.ending)]

    def end_the_hour(self):
        self.world.redis.client.delete(f"nod:runs:{self.name}")

    def begin(self):
        self.ask()
        assert [self.send(suffix=suffix) for suffix in "bc"] == ["listed"] * 2
        self.end_the_hour()
        self.answers(2)

    def finish(self):
        self.end_the_hour()
        self.answers(3)


# Runbooks, and what lets a call run with no card.


class RunbookOnItsCard(Alerted, Scenario):
    runs = ("snapshot", "restart", "resize 3", "bounce")
    ending, buttons_left = "with no model. The change is verified", ("Acknowledge", "Investigate")

    def fire(self, service):
        """Returns the first message of the alert's thread."""
        assert self.send(suffix=service, service=f"{self.name}-{service}") == "started"
        return self.shown(self.tag + service)[0]

    def ask(self):
        self.root = self.fire("first")


class RunbookTrusted(RunbookOnItsCard):
    """Its first run earned trust. The second is half way, with a value from a step, and a third needs no card."""

    runs = RunbookOnItsCard.runs * 3

    def begin(self):
        self.ask()
        self.tap()
        self.shown("has earned trust")

    def just_before_the_freeze(self):
        (self.world.folder / f"hold-{self.name}-second").touch()
        self.root = self.fire("second")
        until(lambda: "restart" in self.world.ran(f"{self.name}-second"))

    def while_frozen(self):
        (self.world.folder / f"hold-{self.name}-second").unlink()
        self.stores("held")

    def finish(self):
        self.fire("third")
        until(lambda: len(self.shown(self.ending)) == 3)
        assert len(self.shown("has earned trust")) == 1


class LimitReached(Scenario):
    """The limit's one use is spent, so the next call gets a card."""

    runs, ending, begins_request = ("drain",) * 2, "drained LimitReached-more", True

    def script(self):
        return [calls(("drain", self.name)), report, calls(("drain", f"{self.name}-more")), report]

    def before_a_restore(self):
        """After a restore, a limit asks for as long as its window lasts."""
        self.ask()
        self.sees("Results")

    def begin(self): ...

    def finish(self):
        self.say(f"{LATER} one more")
        assert "that limit is reached" in self.card().shown
        self.tap()


class VerifiedAgain(Unaided, NoCard, Scenario):
    """Its call waited an hour for a replica, so the requester was looked up again before it ran."""

    runs, ending = ("notify",), "Results"

    def script(self):
        return [calls(("notify", self.name)), report]

    def with_an_unfit_worker(self):
        self.ask()
        self.stores("stalled")
        self.redate(ago=3600, messages=True)

    def just_before_the_freeze(self):
        self.sees("Results")
        assert {"reverifying", "reverified"} <= set(self.events())


class Unverified(Unaided, NoCard, Scenario):
    """Slack could not be asked who had written, and they were told so."""

    asker, runs, ending, begins_request = "U0LATE001", (), "Hello.", True

    def __init__(self, world, reopened):
        super().__init__(world, reopened)
        self.slack.add_user(self.asker, "Lee")
        self.slack.add_channel(self.channel, self.name.lower(), members=[self.asker])

    def script(self):
        return [Say(self.ending)]

    def begin(self):
        intercept = self.slack.intercept
        self.slack.intercept = lambda method, arguments: (
            Fail()
            if arguments.get("user") == self.asker and method == "users.info"
            else intercept(method, arguments)
        )
        self.ask()
        self.shown("cannot ask Slack")
        self.slack.intercept = intercept
        self.sees(self.ending, 60)


# Keys beside the journal.


class CardElsewhere(Scenario):
    """Its card is in another channel, and its request was edited."""

    def __init__(self, world, reopened):
        super().__init__(world, reopened)
        self.slack.add_channel(channel_of("approvals"), "approvals", members=[ANA, BEN])

    @property
    def cards(self):
        return [each for each in self.slack.messages(channel_of("approvals")) if not each.thread_ts]

    def begin(self):
        super().begin()
        assert self.slack.edit(self.root, f"{self.root.text} please").ok
        until(lambda: self.world.redis.client.exists(f"nod:revisions:{self.id}"))


class Purged(Unaided, Scenario):
    """Slack still shows the buttons of its card."""

    card_count, runs = 0, ()

    def without_slack(self):
        assert self.world.nod("runs", "purge", self.id)[0] == 0

    def has_ended(self):
        return until(lambda: not self.posts[-1].buttons)


class ClientAwaited(ClientAsked):
    """Its call is withdrawn if it stops asking, but the time that Nod was away does not count."""

    def ask(self):
        body = {"tool": self.tool, "arguments": {"name": self.name}, "run_by": self.run_by}
        assert self.api.send("POST", "calls", body, "job-1", {"Withdraw-After": "3600"}).is_success
        super().ask()
