"""Nod, and all that is around it: Slack, the model, the systems that tools act on, and the oracle."""

import itertools
import json
import random
from collections import deque
from dataclasses import replace

from tests.stateful.config import Setup
from tests.stateful.model import Model
from tests.stateful.oracle.oracle import Oracle
from tests.stateful.product import Nod
from tests.stateful.runbooks import RUNBOOKS, file_of
from tests.stateful.slack import BOT, Slack
from tests.stateful.systems import Systems
from tests.stateful.themes import APART, theme_of


class World:
    def __init__(self, url, patch, seed=0, without=None):
        self.dice, self.numbers = random.Random(seed), itertools.count(1)
        self.theme = theme_of(seed)
        self.slack, self.model, self.oracle = Slack(), Model(self.dice, self.theme), Oracle()
        self.record, self.systems = self.oracle.record, Systems(self.dice)
        self.nod = Nod(url, patch, seed, self, without)
        self.jobs = []  # Those that have begun, and are paused.
        self.log = []  # What was done and what was stored, to print after a failure.
        self.systems_changed = 0  # What a preview shows.
        self.alerts, self.sent = {}, []  # Those that fire, by name and pod; and the latest deliveries.
        self.backup = None
        self._notes, self.setup = deque(), Setup(silences=self.theme is APART["silences"])
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self.jobs:
            if not job.done:
                job.kill()
        self.nod.close()

    @property
    def now(self):
        return self.nod.clock.time()

    # What Nod tells and asks the world

    def note(self, what, *details):
        """The oracle hears of it later, outside the product's threads and error handling."""
        self._notes.append((what, details))

    def reply(self, job, read, offered):
        calls = self.model.reply(self.record.threads[job.conversation], offered)
        text = "" if isinstance(calls, str) else f"reply{next(self.numbers)}"
        self.note("read", job, text, read)
        return text, calls

    def run(self, job, tool, received, release):
        if tool in ("status", "health"):
            answer, errors = self.systems.status(received["service"])
            self.note("ran", job, tool, received, release, errors)
            return answer
        if tool == "snapshot":
            self.note("ran", job, tool, received, release, id := self.systems.snapshot())
            return "ok", json.dumps({"id": id}), False
        self.note("ran", job, tool, received, release)
        outcome = self.dice.choices(["ok", "failed", "unknown"], [40, self.theme.failures, 1])[0]
        if outcome != "failed":
            self.systems.change(tool, received)
        return outcome, "well", False

    def undo(self, job, arguments):
        self.note("computed", job, arguments, undo := self.systems.way_back(arguments["service"]))
        return undo

    def preview(self, job, _tool):
        self.note("previewed", job, text := f"state {self.systems_changed}")
        return text

    def list_alerts(self):
        return list(self.alerts.values())

    def checks_history(self):
        return self.dice.random() < 0.1

    def judge(self):
        while self._notes:
            what, details = self._notes.popleft()
            if what == "stored":
                self.log.append(f"      {details[1][:6]} {brief(details[2])}")
            getattr(self.oracle, what)(*details)
            if what == "stored" and details[2]["type"] in ("triggered", "called"):
                self.give_a_thread(self.record.threads[details[1]])

    def give_a_thread(self, thread):
        """Delivery would post a first message, under which people can write."""
        if not thread.ts:
            thread.ts = self.new_ts()
            self.nod.posted_root(thread.id, thread.channel, thread.ts)

    def new_ts(self):
        return f"{int(self.now) + 1}.{next(self.numbers):06}"  # never earlier than what came before it

    # What people do

    def marked(self, user, quotes=False):
        """A word that shows whose text the model has read."""
        self.note("marked", mark := f"[[{next(self.numbers)}]]", user, quotes)
        return mark

    def say(self, user, channel, thread, text, mention=True, **more):
        ts = self.new_ts()
        event = {"type": "message", "user": user, "channel": channel, "ts": ts, "thread_ts": thread or ts}
        for _ in range(self.dice.choice([1, 1, 1, 2])):  # Slack may deliver it twice.
            self.nod.message(event | {"text": f"<@{BOT}> {text}" if mention else text} | more)
        self.judge()

    def tap(self, user, thread, action, on="", **fields):
        id = f"tap{next(self.numbers)}"
        self.nod.tap(
            thread.id, thread.channel, thread.ts, id=id, user=user, action=action, approval=on, **fields
        )
        self.judge()

    def restart(self, **changes):
        """Kill every process, and start new ones with these changes to the setup."""
        for job in list(self.jobs):
            self.kill(job)
        self.setup = replace(self.setup, **changes)
        runbooks = {name: file_of(name, self.setup.edition) for name in RUNBOOKS}
        self.nod.start(self.setup.settings, self.setup.release, runbooks=runbooks)
        self.note("configured", self.setup, frozenset(self.slack.shared))
        self.note_rights()

    def note_rights(self):
        slack = self.slack
        barred = slack.deactivated | ({self.setup.excluded} - slack.on_call)
        self.note("rights_changed", self.now, barred, set(slack.on_call), set(slack.shared))

    # What processes do

    def begin(self, side, conversation):
        if (side, conversation) in self.nod.woken:
            self.nod.woken.remove((side, conversation))
        self.jobs.append(job := self.nod.job(side, conversation, self.dice.randrange(2)))
        return job

    def step(self, job):
        job.stood_still = self.now - (job.paused_at or self.now)
        try:
            job.step()
            job.paused_at = self.now
        finally:  # What the oracle finds says more than an error that follows from it.
            self.judge()
        if job.done:
            self.jobs.remove(job)

    def finish(self, job, unless=lambda job: False):
        for _ in range(2000):
            if job.done or unless(job):
                return
            self.step(job)
        raise AssertionError(f"busy loop: {job} never ends")

    def kill(self, job):
        job.kill()
        self.jobs.remove(job)
        self.judge()

    def drain(self, *sides):
        """Run new jobs until none is woken. Jobs that were paused stay so."""
        for _ in range(300):
            if not (woken := [each for each in self.nod.woken if each[0] in sides]):
                return
            self.finish(self.begin(*self.dice.choice(woken)))
        raise AssertionError("busy loop: jobs keep waking each other")

    def pass_time(self, seconds):
        """The sweepers run through its last seconds, or Nod would take the silence for an outage of Redis."""
        for gap in (max(seconds - 2.2, 0), 1.1, 1.1):
            self.nod.clock.advance(gap)
            if gap > 1.1:
                self.nod.stay_up()
            self.nod.sweep()
        self.nod.admit_held()


def brief(event):
    shown = {name: value for name, value in event.items() if name not in UNSHOWN}
    if people := event.get("requesters"):
        shown["requesters"] = [person["id"] for person in people]
    return f"{event['at'] % 100_000:9.3f} {event['type']} {str(shown)[:420]}"


UNSHOWN = {"v", "at", "type", "definition", "step_tools", "steps", "person", "place", "prompt", "ts"}
