"""Nobody keeps a right through a wait, as docs/rules.md states it. What Nod says that it has verified is ignored."""

from collections import defaultdict
from dataclasses import dataclass
from math import inf

from tests.stateful.oracle.record import MARK
from tests.stateful.oracle.rules import is_person

VERIFIED_FOR, ANSWER_AGE = 300, 60  # What Slack has answered may be a minute old.
SILENT_FOR = 15


@dataclass
class Rights:
    """What was so in Slack and in the config, up to a time."""

    barred: set
    on_call: set
    shared: set
    until: float = inf


class Access:
    def __init__(self, oracle):
        self.oracle, self.record, self.seen = oracle, oracle.record, oracle.seen
        self.history, self.now = [], 0
        self.spoken = set()  # The marks of messages and schedules. An edit or a note steers nothing.
        self.makers = defaultdict(dict)  # By thread and request: who made or steered it, and since when.
        self.messages = defaultdict(list)  # By thread, when each came that Nod has accepted.
        self.stood_still = defaultdict(float)  # By thread, the longest pause between a look and its write.
        self.told = set()  # The calls and arrivals of which Nod has said that they wait for Slack.

    def changed(self, at, *rights):
        if self.history:
            self.history[-1].until = at
        self.history.append(Rights(*rights))

    def makers_of(self, thread):
        return self.makers[thread, 0] if thread.undo_by else self.makers[thread.root, thread.root.requests]

    def lately(self, call, person):
        """The rights by which the call may be judged. A plan keeps those that it began with."""
        thread, plan = call.thread, call.plan or call
        if (since := self.makers_of(thread).get(person)) is None:
            return self.history  # Other requesters count by the groups that they had then.
        now = plan.starts[0]["at"] if plan.steps and plan.starts else self.now
        messages = [] if thread.undo_by else [at for at in self.messages[thread.root] if since < at < now]
        oldest = max([now - VERIFIED_FOR, *messages]) - ANSWER_AGE - self.stood_still[thread.root]
        return [rights for rights in self.history if rights.until >= oldest]

    def on_call(self, call):
        return {id for id in call.requesters if any(id in each.on_call for each in self.lately(call, id))}

    def was_ever_on_call(self, person):
        return any(person in each.on_call for each in self.history)

    def stored(self, job, thread, event):
        self.now = event["at"]
        if job and event["type"] in ("said", "requested", "reverified", "started"):
            self.stood_still[thread.root] = max(self.stood_still[thread.root], job.stood_still)

    # Who made or steered a request

    def before_said(self, thread, event):
        if not event["text"].startswith("run "):
            self.spoken.update(MARK.findall(event["text"]))
        if arrival := thread.arrivals.get(event["of"]):
            self.messages[thread].append(arrival["at"])

    def before_triggered(self, _thread, event):
        self.spoken.update(MARK.findall(event["prompt"]))

    def before_replied(self, thread, event):
        for mark in self.spoken & thread.words.keys() & set(self.record.readings[event["reply"]["text"]]):
            if thread.words[mark].read_in in (None, thread.requests):
                for person in filter(is_person, thread.words[mark].authors):
                    self.makers_of(thread).setdefault(person, event["at"])

    def before_commanded(self, thread, event):
        if not thread.client:
            self.makers_of(thread)[self.record.typist(thread, event)] = event["at"]

    def before_requested(self, _thread, event):
        self.makers[self.record.thread(event["journal"]), 0][event["person"]["id"]] = event["at"]

    # What must hold

    def before_started(self, thread, event):
        call = thread.calls[event["call"]]
        if all(map(self.oracle.plans.only_reads, call.parts)):
            return
        for person, since in self.makers_of(thread).items():
            assert any(
                person not in each.barred and thread.root.channel not in each.shared
                for each in self.lately(call, person)
            ), f"start for someone who has lost access: {call}, for {person}"
            self.seen["start after a long wait"] += event["at"] - since > VERIFIED_FOR

    def before_reverified(self, thread, event):
        where = "an Undo" if thread.undo_by else "a subagent" if thread.parent else "a thread"
        self.seen[f"barred in {'a schedule' if thread.trigger else where}"] += "barred" in event

    def before_stalled(self, thread, event):
        self.told.add((thread, event["call"]))

    def before_unverified(self, thread, event):
        self.told.add((thread, event["of"]))

    def check_told(self, nod, now):
        """Slack has been away for a while, and no job has anything to do. Each wait must have a reason that shows."""
        unfinished = self.record.unfinished()
        for thread in (each for each in self.record.threads.values() if each.last_at < now - SILENT_FOR):
            if thread.arrivals:
                first = next(iter(thread.arrivals))
                assert (thread, first) in self.told, f"silent wait for Slack: {first} in {thread.id}"
            calls = [call for call in unfinished if call.thread is thread]
            if not calls or thread.arrivals or thread.root.arrivals or thread.client or self.record.frozen:
                continue
            if not any(call.starts or call.queued or (call.card and call.card.waits) for call in calls):
                said = any("Slack" in notice for notice in nod.posts(thread.id)[1])
                assert said and any((thread, call.id) in self.told for call in calls), (
                    f"silent wait for Slack: {calls[0]}"
                )
                self.seen["told of a wait for Slack"] += 1
