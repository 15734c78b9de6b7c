"""Hears of all that is stored, read and run, and holds it against what must always be true.

It imports nothing of Nod. It knows the least that each call needs, so it finds what Nod permits wrongly, loses or
leaves stuck. It does not notice Nod asking for more than it must: the tables in tests/workers/agent do.
"""

from collections import Counter, defaultdict

from tests.stateful.oracle.access import Access
from tests.stateful.oracle.incidents import Incidents
from tests.stateful.oracle.plans import Plans
from tests.stateful.oracle.record import MARK, Record
from tests.stateful.oracle.rules import demands, in_full, is_person
from tests.stateful.oracle.starts import check_start
from tests.stateful.oracle.trust import Trust
from tests.stateful.slack import ANA, APPROVERS, GUEST


class Oracle:
    def __init__(self):
        self.record, self.seen = Record(), Counter()
        self.setup, self.shared, self.access_version = None, frozenset(), 0
        self.incidents = Incidents()
        self.job = None  # That stored the event in hand.
        self.leases = {}  # The job that last took each.
        self.may_run = defaultdict(list)  # By job, the calls that it has started and not run.
        self.previews = {}  # By job, its latest.
        self.started = []  # Each call of a plain tool, with its time.
        self.locks, self.nonces = {}, {}
        self.messages, self.cancelled, self.plans = set(), set(), Plans(self)
        self.trust, self.access = Trust(self), Access(self)

    def demands(self, call):
        thread, rules, on_call = call.thread, self.setup.rules, self.access.on_call(call)
        needs_listing = not (call.from_tool or thread.undo_by or call.runbook)
        return demands(
            rules,
            call.tool,
            call.arguments,
            call.requesters,
            on_call,
            thread.sources,
            needs_listing,
            call.runbook,
        )

    def admits(self, people, channel):
        excluded = "" if self.access.was_ever_on_call(self.setup.excluded) else self.setup.excluded
        return channel not in self.shared and {GUEST, excluded}.isdisjoint(people)

    # What the world tells it

    def configured(self, setup, shared):
        self.setup, self.shared, self.access_version = setup, shared, self.access_version + 1

    def rights_changed(self, *how):
        self.access.changed(*how)

    def trust_lost(self):
        self.trust.streaks.clear()

    def marked(self, mark, author, quotes):
        self.record.marks[mark] = author, quotes

    def leased(self, job):
        self.seen["takeover"] += not getattr(self.leases.get((job.side, job.conversation)), "done", True)
        self.leases[job.side, job.conversation] = job

    def previewed(self, job, text):
        self.previews[job] = text

    def computed(self, job, arguments, undo):
        self.plans.computed[job].append((arguments, undo))

    def read(self, job, reply, texts):
        marks = self.record.readings[reply] = MARK.findall(" ".join(texts))
        for words in filter(None, map(self.record.threads[job.conversation].words.get, marks)):
            assert words.barred != self.access_version, f"run of a schedule that [access] bars: {words}"
            words.owed = False

    def ran(self, job, tool, received, release, answer=None):
        started = [call for call in self.may_run[job] if call.tool == tool]
        assert started, f"run without a start: {tool} {received}"
        assert received == in_full(tool, started[0].arguments), f"run with other values: {tool} {received}"
        assert release == self.setup.release
        self.may_run[job].remove(started[0])
        self.plans.answers[job, started[0]] = answer

    def client_may_run(self, call, nonce):
        assert call.starts, f"run without a start: {call}"
        assert self.nonces.setdefault(call, nonce) == nonce, f"second start, under another nonce: {call}"

    def stored(self, job, conversation, event):
        thread, self.job = self.record.thread(conversation), job
        holder = job and self.leases[job.side, job.conversation]
        assert holder is job, (
            f"append without the lease: {job} stored {event['type']} after {holder} took over"
        )
        self.access.stored(job, thread, event)
        for judge in (self.access, self, self.plans, self.trust):
            if check := getattr(judge, f"before_{event['type']}", None):
                check(thread, event)
        self.record.add(thread, event)
        self.incidents.stored(thread, event)
        if check := getattr(self, f"after_{event['type']}", None):
            check(thread, event)
        self.seen[event["type"]] += 1

    def at_rest(self):
        assert not (work := self.record.open_work() or self.incidents.unattended()), f"stuck: {work}"

    # What it checks as each type of event is stored

    def before_received(self, thread, event):
        assert event["id"] not in self.messages, f"message stored twice: {event['id']}"
        self.messages.add(event["id"])
        event["access_version"] = self.access_version
        if event["user"] == ANA and event["text"].endswith("stop"):
            self.forbid_all(thread, "a stop")

    def before_tapped(self, thread, event):
        event["access_version"] = self.access_version
        card = self.record.cards.get(event["approval"])
        if event["action"] == "stop" and event["user"] == ANA:
            self.forbid_all(thread, "a stop")
        first = card and card.waits and not card.taps  # Nothing has got in before this tap.
        if first and event["action"] == "deny" and event["user"] in card.event["terms"]["approvers"]:
            card.call.forbidden = "a denial"

    def forbid_all(self, thread, why):
        for call in self.record.unfinished():
            if thread in (call.thread.root, call.thread.silence_of):
                call.forbidden = why

    def before_withdrawn(self, thread, _event):
        self.forbid_all(thread, "its client withdrew it")

    def before_said(self, thread, event):
        arrival = thread.arrivals.get(event["of"])
        if arrival and arrival["access_version"] == self.access_version:
            admitted = self.admits([arrival["user"]], thread.channel)
            assert admitted, f"request that [access] bars: {event['type']} by {arrival['user']}"

    before_investigated = before_requested = before_said

    def before_silence_requested(self, thread, event):
        if "of" in event:
            self.before_said(thread, event)

    def before_removed(self, _thread, event):
        self.cancelled.add(f"chat-{event['item']['id']}")

    def after_triggered(self, thread, event):
        assert event["trigger"] not in self.cancelled, "tick of a cancelled schedule"
        for words in map(thread.words.get, MARK.findall(event["prompt"])):
            people = list(filter(is_person, words.authors))
            barred = thread.channel in self.shared or (
                people and not any(self.admits([p], "") for p in people)
            )
            words.barred = self.access_version if barred else None
            self.seen["run of a barred schedule" if barred else "run of a schedule"] += 1

    def before_switched(self, _thread, event):
        assert event["person"]["id"] in APPROVERS, "freeze switched by someone who is no approver"

    def before_voted(self, thread, event):
        tap = thread.arrivals[event["of"]]
        if tap["action"] == "deny" and "refusal" not in event:
            self.record.cards[tap["approval"]].call.forbidden = "a denial"

    def before_asked(self, thread, event):
        call = thread.calls[event["call"]]
        assert not (call.starts or call.outcome), f"card for a call that has started or ended: {call}"
        named = {person["id"] for person in event["requesters"]}
        assert not (lost := set(filter(is_person, call.requesters)) - named), (
            f"requester lost: {lost} of {call}"
        )
        if not (call.card or call.editor or call.plan):
            again = any(call.outline == denied.outline for denied in thread.denied)
            assert not again, f"card for what was denied: {call}"

    def before_started(self, thread, event):
        check_start(self, call := thread.calls[event["call"]], event)
        self.may_run[self.job] += [] if call.steps else [call]
        kind = event["permit"]["kind"]
        self.seen.update(
            [f"permit {kind}", *(f"start for {id.split(':')[0]}" for id in call.requesters if ":" in id)]
        )
        self.seen.update(
            [f"permit {kind} in a subagent"] * bool(thread.parent) + ["start of an undo"] * bool(call.undoes)
        )

    def before_finished(self, thread, event):
        call, outcome = thread.calls[event["call"]], event["outcome"]
        assert not call.outcome, f"second result: {call}"
        assert call.starts or outcome not in ("ok", "unknown"), f"result {outcome} without a start: {call}"
        begun = call.steps[0].starts if call.is_lone else call.starts
        if begun and not (call.until or self.demands(call).repeatable):
            assert outcome in ("ok", "failed", "unknown"), f"result {outcome}, though it may have run: {call}"
        if outcome != "unknown":
            self.locks = {name: holder for name, holder in self.locks.items() if holder is not call}
        self.seen.update([f"outcome {outcome}"] + [f"silence {outcome}"] * bool(thread.silence_of))

    def before_reported(self, thread, _event):
        """A report that comes after "outcome unknown" frees the call's lock."""
        late = [call for call in thread.calls.values() if call.outcome == "unknown"]
        self.locks = {name: holder for name, holder in self.locks.items() if holder not in late}

    def before_released(self, _thread, event):
        assert event["person"]["id"] in APPROVERS, "lock released by someone who is no approver"
        holder = self.locks.pop(event["lock"], None)
        assert not holder or holder.outcome == "unknown", f"lock released while {holder} runs"
