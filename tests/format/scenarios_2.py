"""Scenarios for what format 2 added: plans, grants, locks, alerts, schedules, notes, clients and restores."""

import json
import re
import time
from functools import cached_property

from nod_demo.model import Say
from nod_demo.slack import display
from tests.format.scenarios import BRIEFLY, LATER, NoCard, Scenario, Unaided, channel_of, tag_of
from tests.harness.alerts import deliver, group
from tests.harness.api import Api
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, DORA, calls, plan, report, step

CENTURY = "36500d"
NEXT_EPISODE = "2026-01-02T00:00:00Z"
YEARLY = {"cron": "0 0 1 1 *", "timezone": "Europe/Berlin"}
RULES = f"""
[tools.commands.get_file]
description = "Read a file"
argv = ["cat", "{{name}}"]
params.name = {{ type = "string" }}

[[rules]]
tool = "restart"
when = 'args.name.startsWith("Grant")'
action = "ask"
grant = "{CENTURY}"
grant_any = ["name"]
grant_uses = 3

[[rules]]
tool = "restart"
when = 'args.name.startsWith("Glass")'
action = "ask"
quorum = 2
break_glass = ["{BEN}"]

[[rules]]
tool = "restart"
when = 'args.name.contains("-lock-")'
action = "ask"
lock = 'args.name.split("-lock-")[1]'

[[rules]]
tool = ["clientrunning.build", "clientreported.build"]
action = "allow"
unattended = true
"""


# Plans.


class PlanOnItsCard(Scenario):
    runs, ending, buttons_left = ("restart", "drain"), "The plan succeeded", ["Undo"]

    def script(self):
        first = step("restart", self.name, undo=("notify", self.name))
        return [plan(first, step("drain", self.name)), report]


class PlanHalfWay(Unaided, Scenario):
    """Its first step has run. The next will fail, so the undo that was approved with it must run."""

    rests_on, runs, ending = "held", ("restart", "drain", "notify"), "Its undos ran"

    def script(self):
        first = step("restart", self.name, undo=("notify", self.name))
        return [plan(first, step("drain", {"name": self.name, "fail": True})), report]

    def just_before_the_freeze(self):
        self.hold.touch()
        self.tap()
        until(lambda: self.world.ran(self.name))

    def while_frozen(self):
        self.hold.unlink()
        self.stores("held")


class PlanInItsCheck(Unaided, Scenario):
    """It holds the lock that `QueuedOnALock` waits for."""

    rests_on, runs, ending, recent = "checked", ("restart", "drain"), "The plan succeeded", True

    def script(self):
        check = step("get_file", "health") | {"until": "result.ok", "within": "10m", "every": f"{BRIEFLY}s"}
        return [plan(step("restart", f"{self.name}-lock-db"), check, step("drain", self.name)), report]

    def just_before_the_freeze(self):
        (self.world.folder / "health").write_text('{"ok": false}')
        self.tap()
        self.stores("checked")
        self.park()

    def on_opening(self):
        (self.world.folder / "health").write_text('{"ok": true}')


class UndoOnOffer(Scenario):
    card_count, runs, ending, recent = 2, ("restart", "drain"), "Undo: The change: ok", True

    def script(self):
        return [plan(step("restart", self.name, undo=("drain", self.name))), report]

    def begin(self):
        self.ask()
        self.tap()
        self.sees("Results")
        until(lambda: "Undo" in self.card().buttons)

    def finish(self):
        self.tap("Undo")
        self.tap(index=1)


class UndoOnItsCard(UndoOnOffer):
    def begin(self):
        super().begin()
        self.tap("Undo")
        self.card(1)

    def finish(self):
        self.tap(index=1)


# Grants and broken glass.


class GrantInForce(Scenario):
    """One of its three uses is spent. Two more calls run unasked, and the next gets a card."""

    card_count, runs, ending, begins_request = 2, ("restart",) * 4, "Denied by Ana", True

    def script(self):
        restarts = [calls(("restart", f"{self.name}-{number}")) for number in range(5)]
        return [*restarts[:2], report, *restarts[2:], report]

    def begin(self):
        self.ask()
        self.tap(self.card().buttons[1])
        self.sees("Results")

    def finish(self):
        self.say(f"{LATER} the rest")
        self.tap("Deny", index=1)


class GrantRevoked(GrantInForce):
    runs = ("restart",) * 2

    def script(self):
        return [*super().script()[:4], report]

    def begin(self):
        super().begin()
        until(lambda: "Revoke" in self.card().buttons)
        self.tap("Revoke")
        self.stores("lapsed")


class GlassBroken(Scenario):
    def begin(self):
        self.ask()
        self.tap("Break glass", user=BEN)
        assert self.slack.submit(BEN, {"note": "checkout is down"}).ok
        self.sees("Results")
        until(lambda: "Acknowledge" in self.card().buttons)

    def finish(self):
        self.tap("Acknowledge", user=DORA)


class GlassAcknowledged(Unaided, GlassBroken):
    def begin(self):
        super().begin()
        self.tap("Acknowledge", user=DORA)
        self.stores("acknowledged")


# Locks, and the other reasons for which a call waits.


class QueuedOnALock(Unaided, Scenario):
    rests_on, lock = "queued", "db"

    def script(self):
        return [calls(("restart", f"{self.name}-lock-{self.lock}")), report]

    def just_before_the_freeze(self):
        self.tap()
        self.stores("queued")
        self.park()


class LocksAbandoned(Unaided, Scenario):
    """Its worker died during the first step, so it holds both locks until someone releases them."""

    ending = "Results: outcome unknown"

    def script(self):
        return [plan(*(step("restart", f"{self.name}-lock-{lock}") for lock in ("old", "older"))), report]

    def before_a_restore(self):
        (self.world.folder / f"hold-{self.name}-lock-old").touch()
        self.ask()
        self.tap()
        until(lambda: self.world.ran(f"{self.name}-lock-old"))

    def begin(self):
        self.sees("Results")


class QueuedOnAnAbandonedLock(QueuedOnALock):
    lock = "old"

    def after_the_freeze(self):
        self.stores("queued", 2 if "held" in self.events() else 1)
        until(lambda: "Release" in self.card().buttons)
        self.tap("Release")


class LockReleased(QueuedOnALock):
    rests_on, lock = None, "older"

    def begin(self):
        self.ask()
        self.tap()
        until(lambda: "Release" in self.card().buttons)
        self.tap("Release")
        self.sees("Results")

    def just_before_the_freeze(self): ...


class StalledOnReplicas(Unaided, Scenario):
    rests_on = "stalled"

    def with_an_unfit_worker(self):
        self.tap()
        self.stores(self.rests_on)
        self.park()


class LeftToAnotherWorker(StalledOnReplicas):
    rests_on, runs, ending = "deferred", ("drain",), "Results: drained"

    def script(self):
        return [calls(("drain", self.name)), report]


class Restored(Scenario):
    """The restore voided its first card."""

    card_count = 2

    def before_a_restore(self):
        super().begin()

    def begin(self):
        self.card(1)

    def finish(self):
        self.tap(index=1)


# More about cards.


class QuorumReviewed(Scenario):
    def script(self):
        return [calls(("restart", {"name": self.name, "note": "a long note " * 300})), report]

    def review(self, user):
        self.tap("Review", user=user)
        assert self.slack.submit(user).ok

    def begin(self):
        self.ask()
        self.review(BEN)
        self.stores("voted")

    def finish(self):
        self.review(ANA)


class QuestionLookedInto(Scenario):
    """The model made a call of its own to answer Ben while the card waited."""

    runs = ("get_status", "restart")

    def script(self):
        def reply(request):
            if self.reopened:
                return report(request)
            looked = f"{self.name} is up" in request.results
            return Say("It is up, but slow.") if looked else calls(("get_status", self.name))

        return [super().script()[0], reply]

    def begin(self):
        super().begin()
        self.say("is it up?", user=BEN)
        self.sees("It is up, but slow.")


# Alerts.


class Alerted:
    """It has a trigger of its own name."""

    runs_per_hour, tiers = 20, "[]"

    @classmethod
    def config(cls):
        return f"""
[triggers.{cls.__name__}]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{channel_of(cls.__name__)}"
prompt = "Find the cause."
runs_per_hour = {cls.runs_per_hour}
stale_after = "{CENTURY}"
escalate = {cls.tiers}
"""

    def send(self, *members, suffix="", **options):
        return deliver(self.world, group(self.tag + suffix, *members, **options), self.name).json()["status"]

    def ask(self):
        assert self.send() == "started"
        self.root = until(lambda: self.slack.messages(self.channel))[0]

    def answers(self, count):
        until(lambda: sum(self.ending in m.shown for m in self.slack.messages(self.channel)) == count)

    def on_opening(self):
        """An alert that waits for room would get its run once the hour had passed, so the hour begins again."""
        if (client := self.world.redis.client).exists(f"nod:held:{self.name}"):
            client.lpush(f"nod:runs:{self.name}", time.time())


class IncidentOpen(Alerted, Scenario):
    """A person could have `notify` run unasked. After the opening, the alert repeats and resolves."""

    runs, ending = ("get_status", "notify"), "The alert has resolved"

    def script(self):
        return [calls(("get_status", self.name)), calls(("notify", self.name)), report]

    def begin(self):
        super().begin()
        assert self.send("one", "two") == "repeated"

    def finish(self):
        assert self.send("one", "two") == "repeated"
        self.tap()
        self.sees("Results: notified")
        assert self.send("one", "two", status="resolved") == "resolved"


class IncidentSteered(Alerted, Scenario):
    runs, ending = ("get_status", "notify"), "Results: notified"
    buttons_left = ("Acknowledge", "Investigate")  # It still fires.
    script = IncidentOpen.script

    def begin(self):
        with self.world.holding(self.name):
            self.ask()
            until(lambda: self.world.ran(self.name))
            self.say("tell the team", user=BEN)
            self.stores("said")
        self.card()


class FiredDuringARequest(Alerted, Scenario):
    """The model read the new episode as a part of Carl's request, and then made the call that waits."""

    runs = ("get_status", "restart")
    buttons_left = ("Acknowledge", "Investigate")  # It still fires.

    def script(self):
        return [Say("Looked."), calls(("get_status", self.name)), *super().script()]

    def resolve(self):
        self.ask()
        self.sees("Looked.")
        assert self.send(status="resolved") == "resolved"

    def begin(self):
        self.resolve()
        with self.world.holding(self.name):
            self.say("fix it anyway")
            until(lambda: self.world.ran(self.name))
            assert self.send(started=NEXT_EPISODE) == "started"
        self.card()

    def has_ended(self):
        """From format 3 on, the new episode has a run of its own, which follows."""
        return any(self.ending in post.shown for post in self.posts)


class FiredDuringACard(FiredDuringARequest):
    """The model has yet to read the new episode. The release would add it to Carl's request, which was a fault."""

    ending, as_released = "All seen.", False

    def script(self):
        return [*super().script()[:-1], Say(self.ending)]

    def begin(self):
        self.resolve()
        self.say("fix it anyway")
        self.card()
        assert self.send(started=NEXT_EPISODE) == "started"

    def finish(self):
        self.tap()
        until(lambda: any(" ".join(each.texts).count("Find the cause.") == 2 for each in self.requests))


class Storm(Alerted, NoCard, Scenario):
    """Three alerts were only listed. One has resolved, one was investigated, and one still offers that."""

    buttons_left = ("Acknowledge", "Investigate")  # It still fires.
    runs_per_hour, ending, begins_request, tells_the_time = 1, "Looked.", True, True

    def script(self):
        return [Say(self.ending)]

    def investigate(self, offered):
        def lists():
            return [m for m in self.slack.messages(self.channel) if m.buttons == ["Investigate"] * offered]

        listing = until(lists)[0]
        _, first = next(iter(display.buttons(listing.all_blocks)))
        assert self.slack.tap(BEN, listing, "Investigate", first["value"]).ok

    def begin(self):
        self.ask()
        assert [self.send(suffix=suffix) for suffix in "bcd"] == ["listed"] * 3
        assert self.send(suffix="b", status="resolved") == "resolved"
        until(lambda: any("1 resolved" in m.shown for m in self.slack.messages(self.channel)))
        self.investigate(offered=2)
        self.answers(2)

    def finish(self):
        self.investigate(offered=1)
        self.answers(3)


# Schedules and notes.


class ScheduleOnItsCard(Scenario):
    runs, ending, tells_the_time = (), "Results: Scheduled.", True

    def script(self):
        return [calls(("schedule_request", {"prompt": f"Hand over {tag_of(self.name)}"} | YEARLY)), report]


class ScheduleTicked(ScheduleOnItsCard):
    """Its run waits on a card, in a second thread. Another tick is overdue, and fires once that run has ended."""

    runs, begins_request = ("notify",), True

    def script(self):
        def first(request):
            if "Hand over" not in request.texts[0]:
                return ScheduleOnItsCard.script(self)[0]
            return Say("Nothing to hand over.") if self.reopened else calls(("notify", self.name))

        return [first, report]

    def backdate(self, key, id, field):
        client, long_ago = self.world.redis.client, time.time() // 1 - 3 * 366 * 86400
        client.hset(key, id, re.sub(rf'"{field}":[\d.]+', f'"{field}":{long_ago}', client.hget(key, id)))

    def waiting_card(self):
        return until(lambda: [m for m in self.slack.messages(self.channel) if "Approve" in m.buttons])[0]

    def begin(self):
        self.ask()
        self.tap()
        self.sees("Results")
        schedules = self.world.redis.client.hgetall("nod:schedules")
        [id] = (id for id, each in schedules.items() if json.loads(each)["channel"] == self.channel)
        # No tick from before a restore is made up for, so the writer's restore must seem older.
        self.world.redis.client.incrbyfloat("nod:restored-at", -4 * 366 * 86400)
        self.backdate("nod:schedules", id, "at")
        self.waiting_card()
        self.backdate("nod:ticks", id, "due")
        self.shown("its last run still waits")

    def finish(self):
        assert self.slack.tap(ANA, self.waiting_card(), "Approve").ok
        self.shown("Results: notified")
        self.shown("Nothing to hand over.")


class Notes(Scenario):
    """One note was forgotten, one is kept, and one waits on its card. A later request reads two."""

    card_count, runs, ending, begins_request, tells_the_time = 3, (), "Read.", True, True

    def script(self):
        notes = (("remember", {"text": f"The {word} note"}) for word in ("forgotten", "kept", "last"))
        return [calls(*notes), report, Say(self.ending)]

    def begin(self):
        self.ask()
        self.tap()
        self.stores("finished")
        self.slack.command(ANA, self.channel, "memory")
        assert self.slack.tap(ANA, self.told(ANA, "The forgotten note"), "Forget").ok
        self.told(ANA, "Forgotten.")
        self.tap(index=1)
        self.stores("finished", 2)

    def finish(self):
        self.tap(index=2)
        self.sees("Results")
        self.say(f"{LATER} read them")


# Clients.


class ClientAsked(Scenario):
    """It asks Nod to run a tool. Sending its request again, under the same key, tells it the call's id."""

    tool, run_by, outcome, ending = "restart", "nod", "ok", "succeeded"

    @classmethod
    def config(cls):
        return f"""
[clients.{cls.__name__.lower()}]
secret_env = "{cls.__name__.upper()}_TOKEN"
channel = "{channel_of(cls.__name__)}"
tools = ["restart"]
finish_within = "{CENTURY}"
"""

    @classmethod
    def environment(cls):
        return {f"{cls.__name__.upper()}_TOKEN": f"not-a-real-token-of-{cls.__name__[::-1]}"}

    @property
    def api(self):
        return Api(self.world, *self.environment().values())

    @cached_property
    def id(self):
        return self.api.ask(self.tool, self.name, key="job-1", run_by=self.run_by)

    def ask(self):
        self.api.reaches(self.id, "waiting")
        self.root = until(lambda: self.slack.messages(self.channel))[0]

    def has_ended(self):
        return self.api.get(self.id)["status"] == self.outcome and (not self.root or super().has_ended())


class ClientApproved(ClientAsked):
    """It runs the call itself, and has yet to start it."""

    tool, run_by, runs = "apply", "client", ()

    def begin(self):
        super().begin()
        self.tap()
        self.api.reaches(self.id, "approved")

    def finish(self):
        assert self.api.start(self.id).status_code == 200
        assert self.api.finish(self.id).status_code == 200


class ClientRunning(ClientApproved):
    """The rules allowed its call, so Slack shows nothing."""

    tool, card_count, rests_on = "build", 0, "started"

    def begin(self):
        self.api.reaches(self.id, "approved")
        assert self.api.start(self.id).status_code == 200

    def finish(self):
        assert self.api.start(self.id, "another nonce").status_code == 409
        super().finish()


class ClientReported(Unaided, ClientRunning):
    rests_on, outcome = "reported", "failed"

    def without_a_worker(self):
        assert self.api.finish(self.id, ok=False).status_code == 200


class ClientWithdrew(Unaided, ClientAsked):
    rests_on, runs, outcome, ending = "withdrawn", (), "withdrawn", "Withdrawn"

    def without_a_worker(self):
        assert self.api.withdraw(self.id).is_success
