"""An incident that fires and is not muted is never quiet for ever: a person has taken it, or a page is due.

Each seed tells the real fold a story, and may stop anywhere, as when no worker is left. The bot's real timers
then run. The oracle knows only the story. A person takes an incident by acknowledging it, denying a card,
answering a question or stopping its run. An approval takes nothing, and a silence only puts the page off.
An acknowledgement lasts until the next card, question, approval or worse alert.
"""

import copy
import itertools
import random
from math import inf
from types import SimpleNamespace

import pytest

from bot.slack.escalation import keep_watch
from nod.config.triggers import Tier
from nod.conversation import events as e
from nod.conversation.alerts import LIFTED, Alert, Silence
from nod.conversation.calls import Status
from nod.conversation.incidents import may_investigate
from nod.conversation.state import State
from nod.conversation.turns import Reply, ToolCall
from nod.conversation.values import Invocation, Person
from tests.nod.conversation.handwritten import PLACE, Handwritten

ANA = Person(id="U0ANA")
LONGEST_WAIT = 3600  # after the verdict "noise"
CONFIG = SimpleNamespace(
    triggers={"pages": SimpleNamespace(escalate=[Tier(to=[ANA.id])])}, approvals=SimpleNamespace(approvers=())
)
DIRECTORY = SimpleNamespace(
    await_rotas=lambda _: None, is_active=lambda _: True, who_is_in=lambda _, people: people
)
VERDICTS = ["Looked.", "Cause: A test.\nVerdict: noise", "Cause: A leak.\nVerdict: fixed"]


class Story(Handwritten):
    def __init__(self, seed):
        self.state, self.ids, self.dice = State(), map("id{}".format, itertools.count()), random.Random(seed)
        self.now, self.log, self.firing = 1, [], []
        self.taken = self.called = False
        self.muted_until = 0

    def append(self, *events, if_unchanged=False):
        for event in events:
            self.log.append(f"{self.now} {e.encode(event).decode()[:150]}")
            self.state.apply(event.model_copy(update={"at": self.now}))
            self.called |= isinstance(event, e.Paged)

    def wait(self, seconds):
        end = self.now + seconds
        while (due := keep_watch(self, CONFIG, DIRECTORY)) <= end:
            self.now = due
        self.now = end

    def tap(self, action, on, verified, **fields):
        tap = e.Tapped(id=next(self.ids), user=ANA.id, place=PLACE, action=action, approval=on, note="0")
        self.append(tap, verified(of=tap.id, person=ANA, **fields))

    def answered(self, takes):
        """Whoever was called has acted, so that page no longer counts."""
        self.called, self.taken = False, takes

    def alert(self):
        alert = Alert(id=(id := next(self.ids)), name=id, labels={"alertname": id})
        if self.firing:
            worse, material = self.dice.random() < 0.3, self.dice.choice(["", "More."])
            self.append(e.Updated(alerts=[alert], worse=worse, material=material, stale_after=20_000))
            self.taken, self.muted_until = self.taken and not worse, 0
        else:
            fields = {"trigger": "pages", "place": PLACE, "prompt": "Look.", "title": id}
            self.append(e.Triggered(alerts=[alert], stale_after=20_000, **fields))
            self.taken, self.called, self.muted_until = False, False, 0
        self.firing.append(id)

    def repeat(self):
        self.append(e.Updated(heard=self.firing, stale_after=20_000))

    def resolve(self):
        self.append(e.Resolved())
        self.firing = []

    def speak(self):
        self.say(ANA.id)

    def acknowledge(self):
        self.tap("acknowledge", "", e.Owned)
        self.answered(takes=True)

    def investigate(self):
        if may_investigate(self.state):
            self.tap("investigate", "", e.Investigated)

    def stop(self):
        own_run = self.state.request and self.state.request.first.unattended
        self.tap("stop", "", e.Stopped)
        if own_run:
            self.answered(takes=True)

    def press_silence(self):
        if not self.state.incident.having("firing"):  # The button refuses.
            return
        id, call = next(self.ids), Invocation(tool="mute", arguments={})
        self.tap("silence", "", e.SilenceRequested, conversation=id, place=PLACE, call=call)
        self.append(e.Updated(silence=id, muted=self.mute()))
        self.answered(takes=False)

    def mute(self):
        seconds = self.dice.choice([600, 3600, 86400])
        self.muted_until = max(self.muted_until, self.now + seconds)
        return Silence(seconds=seconds, matchers=[("alertname", "=~", "|".join(self.firing))])

    def report(self):
        """What a tool says of silences."""
        kind = self.dice.choice(["nothing", "nothing", "mutes", "lifts", "mutes another"])
        if kind == "lifts":
            self.muted_until = 0
            return LIFTED
        if kind == "mutes" and self.firing:
            self.called &= self.state.request.first.unattended  # If Ana asked for it, it is her answer.
            return self.mute()
        return Silence(seconds=86400, matchers=[("alertname", "=", "other")]) if kind != "nothing" else None

    def work(self):
        """The run takes one step, or Ana gives it what it waits for."""
        request, dice = self.state.request, self.dice
        if not request:
            self.append(*[e.Heard(count=1, prompt="p")] * bool(self.state.inbox))
        elif call := request.in_hand:
            self.go_on(call)
        elif request.stopped_by or dice.random() < 0.1:
            self.append(e.Ended(text=""))
        elif dice.random() < 0.6:
            self.append(e.Replied(reply=Reply(stop="tools", calls=[ToolCall(id="t", name="tool")])))
        else:
            self.append(e.Replied(reply=Reply(stop="done", text=dice.choice(VERDICTS))))

    def go_on(self, call):
        dice = self.dice

        def finish(outcome, **fields):
            self.append(e.Finished(call=call.id, outcome=outcome, text="", **fields))

        match call.status, dice.randrange(4):
            case _ if call.stopped:
                finish("withdrawn")
            case Status.DENIED, _:
                finish("denied")
            case Status.NEW, 0 | 1:
                self.append(self.question(call))
                self.taken &= not self.state.request.first.unattended
            case Status.NEW | Status.APPROVED, _:
                self.append(e.Started(call=call.id))
            case Status.ASKED, 0:
                finish("expired")
            case Status.ASKED, roll:
                self.tap(
                    "approve" if roll > 1 else "deny", call.approval.asked.id, e.Voted, approves=roll > 1
                )
                self.answered(takes=roll == 1)
            case Status.RUNNING, 0 if not call.approval:
                child = dice.choice(["", "child"])
                self.append(e.Suspended(call=call.id, text="Which?", choices=["This"], child=child))
                self.taken &= bool(child) or not self.state.request.first.unattended
            case Status.RUNNING, 1:
                finish(dice.choice(["failed", "unknown"]))
            case Status.RUNNING, _:
                finish("ok", muted=self.report(), verified=dice.random() < 0.3)
            case _, roll if call.answer or roll == 0:
                finish("ok" if call.answer else "expired")
            case _ if not call.child:
                self.tap("choose", call.id, e.Chose)
                self.answered(takes=True)
            case _, 1:
                self.append(e.Updated(muted=self.report()))
            case _, roll:
                self.append(*[e.SubagentAsked(call=call.id)] * self.state.request.first.unattended)
                self.append(e.Owned(person=ANA, approves=roll == 2))
                self.answered(takes=roll != 2)

    def time_passes(self):
        self.wait(self.dice.choice([30, 300, 1000, 4000]))

    def check(self):
        """If nothing more happened, would anyone be called?"""
        if not self.firing or self.taken or self.called:
            return
        future = copy.copy(self)
        future.state, future.log = copy.copy(self.state), []
        future.state.escalation, future.state.incident = map(
            copy.deepcopy, (self.state.escalation, self.state.incident)
        )
        future.wait(max(self.muted_until - self.now, 0) + LONGEST_WAIT)
        assert future.called, "\n".join(["It is quiet for ever after this:", *self.log])


WEIGHTS = {
    Story.work: 60,
    Story.time_passes: 8,
    Story.speak: 4,
    Story.alert: 4,
    Story.repeat: 2,
    Story.press_silence: 2,
    Story.investigate: 2,
    Story.stop: 2,
    Story.resolve: 1,
    Story.acknowledge: 4,
}


def play(seeds):
    for story in map(Story, seeds):
        for happening in story.dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=60):
            (happening if story.firing or happening is Story.work else Story.alert)(story)
            story.wait(1)
            story.check()


@pytest.mark.parametrize("seeds", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_an_incident_that_fires_is_never_quiet_for_ever(seeds):
    play(range(seeds))


def test_an_unanswered_alert_that_keeps_firing_brings_a_reminder_every_day():
    (story := Story(0)).alert()
    for _ in range(24 * 7):
        story.repeat()
        story.wait(3600)
    hours = [round((page.at - 901) / 3600) for page in story.state.escalation.pages]
    assert hours == [0, 1, 2, 4, 8, 16, 32, 56, 80, 104, 128, 152]


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("bot.slack.escalation.unmuted_at", lambda _: inf),
        ("nod.conversation.escalation.Escalation.await_fix", lambda *_: None),
        ("nod.conversation.silences.LIFTED", None),
    ],
    ids=["the end of a silence", "the watch on an approval", "a lifted silence"],
)
def test_the_oracle_finds_a_fault_without(monkeypatch, name, broken):
    monkeypatch.setattr(name, broken)
    with pytest.raises(AssertionError, match="quiet for ever"):
        play(range(2000))
