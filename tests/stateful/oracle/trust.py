"""What must hold of runbooks, `limit` and `earn`, as docs/runbooks.md states it."""

from collections import Counter, defaultdict

from tests.stateful.config import PER, USES
from tests.stateful.oracle.plans import is_verified
from tests.stateful.oracle.rules import is_person
from tests.stateful.runbooks import FROM_SNAPSHOT, RUNBOOKS, edition_of


def is_approved(call):
    return any(card and card.approved_at for card in (call.shown_on, call.plan and call.plan.card))


def is_unattended(call):
    root = call.thread.root
    scheduled = root.trigger.startswith("chat-") and not (root.requests or root.tick_dropped)
    unasked = scheduled or (bool(root.trigger) and not any(map(is_person, call.requesters)))
    return unasked and not call.thread.undo_by


class Trust:
    def __init__(self, oracle):
        self.oracle, self.record, self.seen = oracle, oracle.record, oracle.seen
        self.streaks = Counter()  # By runbook and edition.
        self.uses = defaultdict(list)  # By rule, when it let something start unasked.
        self.drawn = set()  # Each a whole plan or a plain call, and a rule that has let it start.
        self.unasked = []  # The changes that a trigger or a runbook made with no card.

    def before_started(self, thread, event):
        call = thread.calls[event["call"]]
        assert call.steps or FROM_SNAPSHOT not in str(call.arguments), f"start with a placeholder: {call}"
        if call.tool in RUNBOOKS:
            assert edition_of(call) == self.oracle.setup.edition, f"start of a runbook's old file: {call}"
            self.seen[f"runbook of {call.made_by}"] += 1
        if is_approved(call) or event["permit"]["kind"] == "grant":
            return
        for rule in (rule for part in call.parts for rule in self.oracle.demands(part).rules):
            if (drawing := (call.plan or call, str(rule))) not in self.drawn:
                self.drawn.add(drawing)
                self.draw(call.plan or call, rule, event["at"])
        must_show = is_unattended(call) or (call.plan and call.plan.tool in RUNBOOKS)
        if must_show and not (call.steps or self.oracle.plans.only_reads(call)):
            self.unasked.append(call)

    def draw(self, whole, rule, now):
        if "earn" in rule:
            streak = self.streaks[whole.tool, edition_of(whole)] if whole.tool in RUNBOOKS else 0
            assert streak >= rule["earn"], f"start on trust that was not earned, after {streak} runs: {whole}"
            self.seen["start on trust"] += 1
        if "limit" in rule:
            recent = [at for at in self.uses[str(rule)] if at > now - PER]
            assert len(recent) < USES, f"start past a limit, after {[now - at for at in recent]} s: {whole}"
            self.uses[str(rule)].append(now)
            self.seen["use of a limit"] += 1

    def reset(self, plan):
        if plan.tool in RUNBOOKS:
            self.streaks[plan.tool, edition_of(plan)] = 0

    def before_finished(self, thread, event):
        call = thread.calls[event["call"]]
        if call.tool == "snapshot" and event["outcome"] == "ok":
            self.hand_on(call, self.oracle.plans.answers.get((self.oracle.job, call)))
        if call.tool in RUNBOOKS and call.starts:
            if not is_verified(call):
                self.reset(call)
            elif not any(step.hold for step in call.steps):
                self.streaks[call.tool, edition_of(call)] += 1

    def hand_on(self, snapshot, id):
        """The later calls must get the id that the played system gave, whatever Nod has stored."""
        self.seen["value from a step" if id else "missing value"] += 1
        for part in snapshot.plan.parts if id and snapshot.plan else ():
            if part.arguments.get("id") == FROM_SNAPSHOT:
                part.arguments = part.arguments | {"id": id}

    def before_on_hold(self, thread, event):
        self.reset(thread.calls[event["call"]])

    def before_requested(self, _thread, event):
        self.reset(self.record.cards[event["undoes"]].call)

    def check_shown(self, nod):
        """A plan has a receipt, and a plain call a notice. Call it once every run has ended."""
        for thread in dict.fromkeys(call.thread for call in self.unasked):
            cards, notices = nod.posts(thread.id)
            for call in (call for call in self.unasked if call.thread is thread):
                if call.plan:
                    shown = call.plan.receipt and call.plan.receipt.id in cards
                elif shown := next((text for text in notices if call.tool in text), None):
                    notices.remove(shown)
                assert shown, f"change that nobody is shown: {call}"
                self.seen["unasked change shown"] += 1
