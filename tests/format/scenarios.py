"""Conversations that are left waiting in a sample, each in its own way, and how each is then finished.

A stored sample names its scenarios and relies on their replies and on `finish`. Add a scenario rather than
change one.
"""

import json
import re
import time
from zlib import crc32

from nod_demo.model import Call, HttpError, Say
from nod_demo.slack import DropReply, Fail
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, GUEST, OUTSIDER, Thread, calls, report

SCENARIOS = {}
LATER = "and now"  # begins whatever is said after a sample was stored
BRIEFLY = 8  # seconds: longer than the rest of the writing takes, and over before any test opens the sample


def tag_of(name):
    return f"case-{crc32(name.encode())}-"


def channel_of(name):
    return f"C{crc32(name.encode()):010}"


class Scenario(Thread):
    """By default Carl asks for a restart of a service named for the scenario, and Ana approves in the end."""

    asker = CARL
    rests_on = None  # the last event in the sample, where that matters
    card_count = 1  # these three hold once it is finished
    runs = ("restart",)
    ending = "Results: restarted"
    begins_request = False  # after the opening, and so with the prompt of the code being tested
    buttons_left = ()  # once it is finished
    tells_the_time = False  # what the model is sent after the opening holds dates that differ each time
    recent = False  # it depends on a deadline, so its events are dated to just before the opening
    as_released = True  # false if a later release rightly finishes it in another way
    parked = False

    def __init_subclass__(cls):
        SCENARIOS[cls.__name__] = cls

    def __init__(self, world, reopened):
        self.name, self.reopened = type(self).__name__, reopened
        super().__init__(world, tag_of(self.name), self.script(), channel_of(self.name))
        self.slack.add_channel(
            self.channel, self.name.lower(), members=[ANA, BEN, CARL, DORA, GUEST, OUTSIDER]
        )
        world.threads[self.tag] = self

    def script(self):
        return [calls(("restart", self.name)), report]

    @classmethod
    def config(cls):
        """The tables that it adds to the sample's config."""
        return ""

    @classmethod
    def environment(cls):
        return {}

    # The stages of writing, in order.

    def before_a_restore(self): ...

    def begin(self):
        self.ask()
        self.card()

    def with_an_unfit_worker(self): ...
    def just_before_the_freeze(self): ...
    def while_frozen(self): ...
    def without_a_worker(self): ...
    def without_slack(self): ...

    def fault(self, method, arguments):
        """What goes wrong with Slack in this channel during the writing."""

    # After the opening.

    def on_opening(self): ...
    def after_the_freeze(self): ...

    def finish(self):
        self.tap()

    def has_ended(self):
        return self.ending in self.posts[-1].shown

    @property
    def hold(self):
        """While this file exists, a tool that is called on the scenario's name does not return."""
        return self.world.folder / f"hold-{self.name}"

    def park(self):
        """Keep workers away for the rest of the writing, as if they were busy."""
        self.parked = True
        with self.world.redis.client.pipeline() as together:
            together.hset(f"nod:lease:worker:{self.id}", "token", "parked")
            together.zadd("nod:due:worker", {self.id: time.time() + 3600}).execute()

    def redate(self, ago=0, messages=False):
        """Makes its last event this many seconds old. Messages stay by default, since the model is told their time."""
        client, journal = self.world.redis.client, f"nod:journal:{self.id}"
        events = client.lrange(journal, 0, -1)
        shift = time.time() - ago - json.loads(events[-1])["at"]
        for index, event in enumerate(events):
            if (fields := json.loads(event))["type"] not in ("received", "triggered") or messages:
                dated = re.sub(r'"at":[\d.]+', f'"at":{fields["at"] + shift:.6f}', event, count=1)
                if ended := fields.get("ended_at"):
                    dated = re.sub(r'"ended_at":[\d.]+', f'"ended_at":{ended + shift:.6f}', dated, count=1)
                client.lset(journal, index, dated)

    def shown(self, words):
        return until(lambda: [m for m in self.slack.messages(self.channel) if words in m.shown and m.bot_id])

    def ask(self, **options):
        text = f"<@{self.slack.bot_user_id}> go {self.tag}"
        self.root = self.slack.say(self.asker, self.channel, text, **options)

    def edit(self, name, user):
        self.tap("Edit", user=user)
        blocks = self.slack.modal(user)["blocks"]
        [field] = [b["block_id"] for b in blocks if b["type"] == "input" and b["label"]["text"] == "name"]
        assert self.slack.submit(user, {field: name}).ok

    def events(self):
        stored = self.world.redis.client.lrange(f"nod:journal:{self.id}", 0, -1)
        return [json.loads(event)["type"] for event in stored]

    def stores(self, event, times=1):
        until(lambda: self.events().count(event) >= times)


class Unaided:
    """It needs nothing more from anyone."""

    def finish(self): ...


class NoCard:
    card_count, runs = 0, ()

    def begin(self): ...


# Cards and votes.


class Thoughtful(Scenario):
    """Signed thinking, a picture, a corrected reply, a call that ran, one that was denied, and two cards."""

    card_count, runs, ending = 2, ("get_status", "drain", "restart"), "Results: drained"

    def script(self):
        wanted = [Call("drain", {"name": self.name}), Call("restart", {"name": self.name, "note": "é ✓"})]
        return [
            [
                Say(""),
                Say(calls=calls(("get_status", self.name), ("wipe", self.name)).calls, thinking="look"),
            ],
            Say("It hangs.", wanted, thinking="a restart should do"),
            report,
        ]

    def begin(self):
        self.ask(files=[("graph.png", b"\x89PNG\r\n\x1a\n" + bytes(24)), ("log.txt", b"out of memory")])
        self.tap(index=1)


class QuorumHalfMet(Scenario):
    def begin(self):
        self.ask()
        self.tap(user=BEN)


class QuorumWithRefusedVotes(Scenario):
    asker = ANA

    def begin(self):
        self.ask()
        for user in (CARL, GUEST, ANA, BEN, BEN):
            self.tap(user=user)
        self.told(BEN, "already")

    def finish(self):
        self.tap(user=DORA)


class QuorumEdited(Scenario):
    """Ben's edit is asked anew and keeps his vote, but not Ana's."""

    card_count, ending = 2, "restarted QuorumEdited-right"

    def begin(self):
        self.ask()
        self.tap()
        self.edit(f"{self.name}-right", BEN)
        assert "1 of 2" in self.card(1).shown

    def finish(self):
        self.tap(index=1)


class EditRefused(Scenario):
    def begin(self):
        self.ask()
        self.edit("forbidden", BEN)
        self.told(BEN, "not accepted")


class EditUnjudged(Unaided, Scenario):
    rests_on, card_count, ending = "voted", 2, "restarted EditUnjudged-right"

    def without_a_worker(self):
        self.edit(f"{self.name}-right", BEN)


class Escalated(Scenario):
    def begin(self):
        self.ask()
        self.world.direct(DORA, "needs your decision")

    def finish(self):
        self.tap(user=DORA)


class Held(Unaided, Scenario):
    rests_on = "held"

    def while_frozen(self):
        self.tap()
        self.stores("held")


class ApprovedNotStarted(Unaided, Scenario):
    """The hooks have been told of the card, but not of its approval."""

    rests_on = "voted"

    def without_a_worker(self):
        self.tap()


class DeniedNotActedOn(Unaided, Scenario):
    rests_on, runs, ending = "voted", (), "Their note: not at peak"

    def without_a_worker(self):
        self.tap("Deny with note")
        assert self.slack.submit(ANA, {"note": "not at peak"}).ok


class TapUnverified(Unaided, Scenario):
    rests_on = "tapped"

    def without_slack(self):
        self.tap(user=BEN)


class StartedWithNoResult(Unaided, Scenario):
    rests_on, ending = "started", "Results: outcome unknown"

    def just_before_the_freeze(self):
        self.hold.touch()
        self.tap()
        until(lambda: self.world.ran(self.name))


class HookObjected(Scenario):
    runs, ending = ("notify",), "Results: notified"

    def script(self):
        return [calls(("notify", self.name)), report]


class HooksBehind(Unaided, Scenario):
    """The hooks have been told of a call. They have yet to hear that a card was posted, and approved."""

    rests_on, runs = "voted", ("get_status", "restart")
    slack_refuses = True

    def script(self):
        return [calls(("get_status", self.name)), *super().script()]

    def fault(self, method, arguments):
        return Fail() if self.slack_refuses and is_card(arguments) else None

    def begin(self): ...

    def just_before_the_freeze(self):
        self.ask()
        self.stores("asked")

    def without_a_worker(self):
        self.slack_refuses = False
        self.stores("posted")
        self.tap()


# Who spoke.


class SecondPersonAsked(Scenario):
    """Ben's question, while the card waits, is answered on the side."""

    rests_on = "aside"

    def script(self):
        return [super().script()[0], lambda r: Say("Because it hangs.") if r.is_aside else report(r)]

    def begin(self):
        super().begin()
        self.stores("announced")
        self.say("why that one?", user=BEN)
        self.sees("Because it hangs.")


class SecondPersonSteered(Scenario):
    runs = ("get_status", "restart")

    def script(self):
        return [calls(("get_status", self.name)), *super().script()]

    def begin(self):
        with self.world.holding(self.name):
            self.ask()
            until(lambda: self.world.ran(self.name))
            self.say("restart it", user=BEN)
            self.stores("said", 2)
        self.card()


class Typed(Scenario):
    ending = "restarted Typed"

    def begin(self):
        self.slack.command(CARL, self.channel, f"run restart name={self.name}")
        self.root = until(lambda: self.slack.messages(self.channel))[0]
        self.card()


# Tools whose definitions hold their config.


class Http(Scenario):
    runs, ending = ("deploy",), "deployed"

    def script(self):
        return [calls(("deploy", self.name)), report]


class CommandWithPreview(Scenario):
    runs, ending = ("apply",), "Results: applied"

    def script(self):
        return [calls(("apply", self.name)), report]


class Shell(Scenario):
    """The sandbox hides the ledger, so the command counts its own runs."""

    runs, ending = (), "1 run in all"

    def script(self):
        return [calls(("shell", {"command": "echo >> runs; echo $(wc -l < runs) run in all"})), report]


# Calls whose result comes later.


class PausedScript(Scenario):
    runs, ending = ("get_status", "restart", "notify"), "PausedScript is up, restarted PausedScript"

    def script(self):
        code = (
            "before = get_status(name=NAME)\nafter = restart(name=NAME)\nnotify(name=NAME)\n"
            "before + ', ' + after"
        )
        return [calls(("python", {"code": code.replace("NAME", repr(self.name))})), report]


class Subagents(Scenario):
    """One has reported, and the other waits on a card."""

    runs, ending = ("get_status", "restart"), "Subagents is up | Results: restarted Subagents"

    def __init__(self, world, reopened):
        super().__init__(world, reopened)
        for tool in self.runs:
            child = Thread(world, tag_of(self.name + tool), [calls((tool, self.name)), report], self.channel)
            child.requests = self.requests
            world.threads[child.tag] = child

    def script(self):
        tasks = ({"role": "fixer", "task": tag_of(self.name + tool)} for tool in self.runs)
        return [calls(*(("delegate", task) for task in tasks)), report]


class Question(NoCard, Scenario):
    """The first was answered, and the second waits."""

    rests_on, ending = "suspended", "Results: Carl chose: green"

    def script(self):
        questions = {"Where?": ["eu", "us"], "Which?": ["blue", "green"]}
        return [*(calls(("ask_person", {"question": q, "choices": c})) for q, c in questions.items()), report]

    def begin(self):
        self.ask()
        assert self.slack.tap(CARL, self.sees("Where?"), "eu").ok
        self.sees("Which?")

    def finish(self):
        assert self.slack.tap(CARL, self.sees("Which?"), "green").ok


class Timer(Unaided, NoCard, Scenario):
    rests_on, ending = "suspended", "Results: The time has passed"

    def script(self):
        return [calls(("wait_and_resume", {"seconds": BRIEFLY})), report]

    def just_before_the_freeze(self):
        self.ask()
        self.stores("suspended")


class ModelToBeRetried(Unaided, NoCard, Scenario):
    rests_on, ending = "retried", "Back again."

    def script(self):
        return [Say(self.ending) if self.reopened else HttpError(529, headers={"retry-after": str(BRIEFLY)})]

    def just_before_the_freeze(self):
        self.ask()
        self.stores("retried")


# Delivery.


def is_card(arguments):
    return '"header"' in str(arguments.get("blocks")).replace("'", '"')


class AnswerUndelivered(Unaided, NoCard, Scenario):
    ending = "A late answer."

    def script(self):
        return [Say(self.ending)]

    def fault(self, method, arguments):
        return Fail() if method == "chat.postMessage" else None

    def just_before_the_freeze(self):
        self.ask()
        self.stores("announced")


class CardUndelivered(Scenario):
    rests_on = "asked"

    def fault(self, method, arguments):
        return Fail() if is_card(arguments) else None

    def begin(self): ...

    def just_before_the_freeze(self):
        self.ask()
        self.stores("asked")


class CardPostedUnrecorded(CardUndelivered):
    """Slack has the card, but its reply was lost, so only the intent to post it is stored."""

    def fault(self, method, arguments):
        return Fail() if self.root and self.cards else DropReply() if is_card(arguments) else None

    def while_frozen(self):
        self.card()


class Redrawn(Scenario):
    """The bot lost its lease while it posted the card."""

    lease_taken = False

    def fault(self, method, arguments):
        if is_card(arguments) and not self.lease_taken:
            self.lease_taken = True
            self.world.redis.client.delete(f"nod:lease:bot:{self.id}")

    def begin(self):
        self.ask()
        self.stores("redraw")
        self.stores("announced")


# Threads that go on.


class Continued(Scenario):
    ending, begins_request = "Carried on.", True

    def script(self):
        return [*super().script(), Say(self.ending)]

    def begin(self):
        self.ask()
        self.tap()
        self.sees("Results")

    def finish(self):
        self.say(f"{LATER} go on")


class Stopped(Continued):
    runs = ()

    def script(self):
        return [calls(("restart", self.name)), Say(self.ending)]

    def begin(self):
        self.ask()
        self.card()
        self.say("stop")
        self.stores("ended")


class MessageUnheard(Unaided, Continued):
    rests_on = "said"

    def without_a_worker(self):
        self.say("go on")


class MessageUnverified(Unaided, Continued):
    rests_on = "received"

    def without_slack(self):
        self.say("go on", user=BEN)


class Compacted(Scenario):
    runs = ("get_status", "restart")

    def script(self):
        def reply(request):
            if not request.tools:
                return Say(f"Summary of {self.tag}: it is up, but slow.")
            if self.reopened:
                return report(request)
            if "Summary" in request.texts[0]:
                return calls(("restart", self.name))
            return Say(calls=calls(("get_status", self.name)).calls, usage=(190_000, 50))

        return [reply]
