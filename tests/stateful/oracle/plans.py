"""What must hold of checks, holds and undos, as docs/plans.md states it. Each check sees the record as it was."""

from collections import defaultdict
from dataclasses import dataclass

from tests.stateful.config import START_WITHIN
from tests.stateful.oracle.record import Call
from tests.stateful.oracle.rules import BUILT_IN
from tests.stateful.runbooks import RUNBOOKS, steps_of
from tests.stateful.systems import CONDITIONS

UNDO_FOR, STAYS_TRUE = 86400, 30


@dataclass
class Change:
    call: Call
    at: float
    lock: str | None


def named(call):
    """Takes a call of the record, or one as it is written."""
    call = call if isinstance(call, dict | None) else vars(call)
    return call and (call["tool"], call["arguments"])


def last_reading(check):
    """True, False, or None for "cannot tell"."""
    return check.readings[-1][1] if check and check.readings else None


def is_verified(plan):
    turned = any(last_reading(step.trial) is False and last_reading(step) for step in plan.steps)
    return turned and all(step.outcome == "ok" for step in plan.steps)


class Plans:
    def __init__(self, oracle):
        self.oracle, self.record, self.seen = oracle, oracle.record, oracle.seen
        self.answers = {}  # By job and call, the errors that monitoring told it, or a snapshot's id.
        self.computed = defaultdict(
            list
        )  # By job, the undos that tools have worked out since its last start.
        self.changes = []

    def only_reads(self, call):
        return call.tool in BUILT_IN or self.oracle.demands(call).all_say("read_only")

    def lock_of(self, call):
        locked = any("lock" in rule for rule in self.oracle.demands(call).rules)
        return call.arguments["service"] if locked else None

    # The steps

    def before_planned(self, thread, event):
        """Nod adds only what a tool brings, and an Undo has only the undos that never started."""
        plan = thread.calls[event["call"]]
        assert not plan.starts, f"steps listed after the start: {plan}"
        if plan.tool in RUNBOOKS:
            asked = steps_of(plan.arguments["service"], self.oracle.setup.edition)
        else:
            asked = plan.arguments["steps"] if plan.tool in BUILT_IN else [vars(plan) | {"undo": None}]
        listed = [step for step in event["steps"] if not step.get("own_check")]
        for wanted, step in zip(asked, listed, strict=True):
            if "until_resolved" not in wanted:
                assert named(wanted) == named(step), f"another step than was asked for: {step}"
                brings_undo = step["tool"] == "release" and step.get("own_undo")
                assert brings_undo or named(wanted.get("undo")) == named(step.get("undo"))
            assert wanted.get("on_error") == step.get("on_error"), (
                f"another on_error than was asked for: {step}"
            )
        if thread.undo_by:
            earlier = (c for journal in thread.parent.undo_journals for c in journal.calls.values() if c.plan)
            started = sum(bool(call.starts) for call in earlier)
            left = [named(step.undo) for step in thread.parent.left_to_undo[started:]]
            assert list(map(named, event["steps"])) == left, f"Undo of something else than is left: {plan}"

    def before_asked(self, thread, event):
        self.seen["card for a late step"] += "in time" in event.get("why", "") and bool(
            thread.calls[event["call"]].plan
        )

    def before_started(self, thread, event):
        call, now = thread.calls[event["call"]], event["at"]
        computed = self.computed.pop(self.oracle.job, [])
        if call.steps:
            self.not_overtaken(call)
            assert all(step.trial and step.trial.outcome for step in call.steps if step.until), (
                f"start before its checks were tried: {call}"
            )
            if call.is_lone:
                self.seen[f"lone call of {'a subagent' if thread.parent else call.made_by}"] += 1
                self.seen["lone call edited"] += (
                    "[[" in call.arguments.get("note", "") and not call.ends_request
                )
            return
        assert call.plan or call.tool != "release", f"start without its tool's undo and check: {call}"
        if call.plan and not call.trial_of:
            waits = any(step.hold and not step.hold.choice for step in call.plan.steps)
            assert not waits, f"start while its plan is on hold: {call}"
            if not (call.card or call.starts or self.only_reads(call)):
                lapses = self.attended_at(call.plan) + START_WITHIN
                assert now < lapses, f"start after its approval had lapsed: {call}"
        if call.undoes:
            self.has_cause(call)
        elif call.tool == "release" and not thread.undo_by:
            fresh = [undo for arguments, undo in computed if arguments == call.arguments]
            assert fresh and named(fresh[-1]) == named(call.undo), f"start with a stale undo: {call}"
            assert call.undo or call.shown_on, f"start with no undo, and nobody was told: {call}"
        if not self.only_reads(call):
            self.changes.append(Change(call, now, self.lock_of(call)))

    def attended_at(self, plan):
        """A person's decision renews a plan's time. So does a part that began in time, until its own time is up."""
        at = plan.starts[0]["at"]
        for part in sorted((p for p in plan.parts if p.outcome), key=lambda part: part.ended_at):
            at = max(at, part.card.approved_at if part.card else 0, part.hold.decided_at if part.hold else 0)
            if not part.starts:
                continue
            began = part.readings[0][0] if part.readings else part.starts[0]["at"]
            if began <= at + START_WITHIN:
                at = max(at, min(part.ended_at, began + within(part)) if part.until else part.ended_at)
        return at

    # Checks

    def note_try(self, check, event):
        """The thread's alerts are in no played system, so Nod's word on those is taken."""
        key = self.oracle.job, check
        if check.until == "resolved" and (verdict := event.get("reading", event).get("verdict", "")):
            check.readings.append((check.starts[-1]["at"], {"true": True, "false": False}.get(verdict)))
        elif (
            check.until == "resolved" and event["type"] == "checked"
        ):  # "false" is the default, and not stored.
            check.readings.append((check.starts[-1]["at"], False))
        elif key in self.answers:
            errors = self.answers.pop(key)
            truth = None if errors is None else CONDITIONS[check.until](errors)
            check.readings.append((check.starts[-1]["at"], truth))
        elif not (check.hold and check.hold.choice in ("keep", "undo")):  # It could not run.
            check.readings.append((event["at"], None))

    def before_checked(self, thread, event):
        self.note_try(thread.calls[event["call"]], event)

    def before_finished(self, thread, event):
        call = thread.calls[event["call"]]
        if call.until:
            self.note_try(call, event)
        if call.until and not call.trial_of and event["outcome"] == "ok":
            assert last_reading(call), f"check passed without being true: {call}"
            broken = max((n for n, (_, truth) in enumerate(call.readings) if not truth), default=-1)
            lasted = event["at"] - call.readings[broken + 1][0]
            assert lasted >= must_last(call), f"check passed without staying true: {call}"
        if call.hold and not call.hold.choice:
            assert thread.stopped, f"hold ended by nobody: {call}"
        if call.steps and (event.get("verified") or "change is verified" in event["text"]):
            assert is_verified(call), f"verified, though no check went from false to true: {call}"
            self.seen["verified"] += 1

    def has_cause(self, undo):
        check = next(step for step in undo.plan.steps if step.outcome != "ok")
        if not check.until or (check.hold and check.hold.choice == "undo"):
            return
        # A check that came true too late to last has failed too.
        was_false = any(truth is False for _, truth in check.readings)
        if last_reading(check) is False or (last_reading(check) and was_false):
            return
        assert check.written.get("on_error") == "undo", f"undo on a check that cannot tell: {undo}"
        self.seen["undo on an error"] += 1

    # Holds

    def before_on_hold(self, thread, event):
        self.note_try(check := thread.calls[event["check"]], event)
        assert last_reading(check) is not False, f"hold on a check that is false: {check}"

    def before_hold_decided(self, thread, event):
        tap = thread.arrivals[event["of"]]
        hold, user = self.record.holds[tap["approval"]], tap["user"]
        assert hold.open and tap["action"] in ("keep", "undo", "retry"), f"hold decided by {tap}"
        card = hold.plan.card.event if hold.plan.card else hold.event
        assert any(
            user in terms.get("break_glass", ())
            or (
                user in (*terms["approvers"], *terms.get("escalate_to", ()))
                and (terms.get("self_approve", True) or user not in hold.plan.requesters)
            )
            for terms in (card["terms"], *card.get("also", ()))
        ), f"hold decided by someone who could not approve its plan: {user}"
        self.seen[f"hold ended by {tap['action']}"] += 1

    def check_holds(self, nod):
        for hold in (each for each in self.record.holds.values() if each.open):
            assert nod.is_listed(hold.plan.thread.id, hold.id), f"hold is not listed: {hold.plan}"
            for name in (name for name, holder in self.oracle.locks.items() if holder is hold.plan):
                assert nod.is_locked(name), f"hold has lost its lock: {hold.plan}"

    # Undos, and later changes

    def before_requested(self, thread, event):
        plan = self.record.cards[event["undoes"]].call
        steps = (call for journal in plan.undo_journals for call in journal.calls.values() if call.plan)
        some_left = sum(bool(step.starts) for step in steps) < len(plan.left_to_undo)
        assert plan not in self.record.undos.values() and some_left, "second Undo of one plan"
        assert thread.arrivals[event["of"]]["at"] <= plan.ended_at + UNDO_FOR, "Undo after its day"

    def before_undo_lapsed(self, _thread, event):
        assert event["at"] >= self.record.cards[event["undoes"]].call.ended_at + UNDO_FOR, "Undo gone early"

    def not_overtaken(self, plan):
        locks, thread = set(filter(None, map(self.lock_of, plan.parts))), plan.thread
        told_at = plan.card.event["at"] if plan.card else 0
        if thread.undo_by:
            locks |= set(thread.parent.starts[0]["permit"].get("locks", ()))  # It takes its plan's locks too.
            tools = (
                set()
                if locks or plan.card
                else {step.tool for step in (*plan.steps, *thread.parent.left_to_undo)}
            )
            for each in (each for each in self.changes if each.at > max(told_at, thread.parent.ended_at)):
                near = each.lock in locks or each.call.tool in tools or each.call.thread.root is thread.root
                assert not near, f"Undo on top of a later change: {plan} after {each.call}"
        elif any(step.undo and not step.undo.from_tool for step in plan.steps):
            for each in (each for each in self.changes if each.at > max(told_at, plan.listed_at)):
                assert each.lock not in locks, f"start with an overtaken undo: {plan} after {each.call}"


def within(check):
    return check.written.get("within", 300)


def must_last(check):
    steps = check.plan.steps
    follows_a_change = not all(step.until for step in steps[: steps.index(check)])
    usual = min(STAYS_TRUE, within(check) / 2) if follows_a_change and last_reading(check.trial) else 0
    return check.written.get("lasts", usual)
