"""Plans, grants, break-glass and locks, whatever the order of things in conversations that share them."""

import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest

from nod.conversation import events as e
from nod.conversation.grants import Grant
from nod.conversation.plans import Plan
from nod.policy import gate, plans, votes
from nod.store import call_refs, keys
from tests.workers.agent.installation import (
    ANA,
    BEN,
    DAN,
    EVE,
    GRANT_SECONDS,
    GRANT_USES,
    RULES,
    Installation,
)

TOOLS = ["read", "write", "locked", "locked", "one", "one", "two"]
TAPS = [(user, action) for user in (ANA, BEN) for action in ("approve", "grant", "grant")] * 3 + [
    *[(EVE, "break_glass")] * 3,
    *[(ANA, "break_glass"), (EVE, "approve"), (DAN, "grant"), (BEN, "deny"), (ANA, "edit")],
]


def of(journal, kind, **fields):
    return [
        event
        for event in journal
        if isinstance(event, kind) and all(getattr(event, name) == value for name, value in fields.items())
    ]


class Watcher:
    """Sees each event before it is stored, and holds it against the raw journals and the rules' text."""

    def __init__(self):
        self.starts, self.holders, self.seen = Counter(), {}, Counter()
        self.users, self.spoilt = {}, set()  # by grant, the calls that it covered; grants whose call failed

    def __call__(self, thread, event):
        if isinstance(event, e.Started):
            self.started(thread, thread.state.calls[event.call], event.permit)
        elif isinstance(event, e.Released):
            assert self.holders.pop(event.lock)[2] == "unknown", "released early"
        elif isinstance(event, e.Finished):
            who = (thread.id, event.call)
            for lock in [lock for lock, holder in self.holders.items() if holder[:2] == who]:
                del self.holders[lock]
                self.holders |= {lock: (*who, "unknown")} if event.outcome == "unknown" else {}
            if event.outcome != "ok":
                self.spoilt |= {grant for grant, users in self.users.items() if who in users}
                self.spoilt |= {card.id for card in of(thread.journal, e.Asked, call=event.call)}
        self.seen[event.type] += 1

    def started(self, thread, call, permit):
        self.seen[f"{permit.kind} in a subagent" if thread.state.parent else permit.kind] += 1
        begun = max(n for n, each in enumerate(thread.journal) if isinstance(each, e.Heard | e.Commanded))
        assert not of(thread.journal[begun:], e.Stopped), "after a stop"
        self.check_locks(thread, call)
        if call.plan or call.name in ("read", "spawn"):
            return
        assert not thread.world.frozen_by, "during a freeze"
        # An undo keeps its tag when the Undo button makes it a step of another plan.
        self.starts[name := call.arguments["tag"] or (thread.id, call.id)] += 1
        assert self.starts[name] == 1, "twice"
        if call.outer:
            self.check_order(thread.journal, call)
        if permit.kind == "grant":
            self.check_grant(thread, call, permit.approval)
        elif RULES[call.name]["action"] != "allow":
            self.check_card(thread.journal, call)

    def check_locks(self, thread, call):
        holder = (thread.id, call.outermost.id, "started")
        for each in call.plan.calls if call.plan else [call]:
            if "lock" in RULES.get(each.name, ()):
                assert self.holders.setdefault(str(each.arguments["n"]), holder) == holder, "overlap"

    def check_order(self, journal, call):
        prefix, _, number = call.id.partition(".")
        steps, index = of(journal, e.Planned, call=call.outer.id)[0].steps, int(number.rstrip("u"))
        ended = {event.call: event.outcome for event in of(journal, e.Finished)}
        outcomes = [ended.get(f"{prefix}.{n}") for n in range(len(steps))]
        if not number.endswith("u"):
            assert outcomes[:index] == ["ok"] * index, "out of order"
            return
        self.seen["undo"] += 1
        done = len(list(itertools.takewhile("ok".__eq__, filter(None, outcomes))))
        assert index < done < len(steps), "out of order"
        assert outcomes[done] in ("failed", "denied", "expired"), "out of order"
        later = [ended.get(f"{prefix}.{n}u") for n in range(index + 1, done) if steps[n].undo]
        assert set(later) <= {"ok"}, "out of order"

    def check_card(self, journal, call):
        cards = of(journal, e.Asked, call=call.id) or (
            call.outer and of(journal, e.Asked, call=call.outer.id)
        )
        assert cards, "without a permit"
        card = cards[-1]
        shown = [{"tool": card.definition.spec.name, "arguments": card.arguments}]
        if steps := card.arguments.get("steps"):
            shown = [*steps, *(step["undo"] for step in steps if "undo" in step)]
        assert (call.name, call.arguments) in [(c["tool"], c["arguments"]) for c in shown], "without a permit"
        taps = [tap for tap in of(journal, e.Tapped, approval=card.id) if tap.at < card.at + 100]
        voters = {tap.user for tap in taps if tap.action in ("approve", "grant")} & {ANA, BEN}
        voters |= {edit.person.id for edit in call.edits[-1:]}
        glass = of(taps, e.Tapped, user=EVE, action="break_glass")
        for rule in (RULES[each["tool"]] for each in shown):
            met = len(voters) >= rule.get("quorum", 1) or (glass and "break_glass" in rule)
            assert rule["action"] == "allow" or (rule["action"] == "ask" and met), "without a permit"

    def check_grant(self, thread, call, grant):
        journal = thread.root.journal
        (card,) = of(journal, e.Asked, id=grant)
        since = journal[
            journal.index(of(journal, e.Voted, approves=True, of=self.last_vote(journal, grant))[0]) :
        ]
        chose = {tap.user for tap in of(journal, e.Tapped, approval=grant, action="grant")} & {ANA, BEN}
        assert len(chose) >= RULES[call.name].get("quorum", 1), "outside the grant"
        assert (card.definition.spec.name, card.arguments["n"]) == (call.name, call.arguments["n"]), (
            "outside the grant"
        )
        assert not call.outer, "outside the grant"
        ended = of(since, e.Stopped) or of(since, e.Tapped, approval=grant, action="revoke")
        assert not (ended or grant in self.spoilt or thread.now >= since[0].at + GRANT_SECONDS), "grant ended"
        self.users.setdefault(grant, set()).add((thread.id, call.id))
        assert len(self.users[grant]) <= GRANT_USES, "grant overdrawn"
        self.seen["last use"] += len(self.users[grant]) == GRANT_USES

    def last_vote(self, journal, card):
        taps = {tap.id for tap in of(journal, e.Tapped, approval=card)}
        return next(vote.of for vote in of(journal, e.Voted, approves=True) if vote.of in taps)


class Play:
    def __init__(self, seed):
        self.dice, self.tags, self.watcher = random.Random(seed), itertools.count(1), Watcher()
        self.world = Installation(self.dice.choice([1, 2, 3]), self.watcher)
        self.favourite = self.dice.choice(["one", "locked", "two", "run_plan", "run_plan"])

    def call(self, tool=None, tag=0):
        tool = tool or self.dice.choice(TOOLS * 5 + ["banned"])
        return {"tool": tool, "arguments": {"n": self.dice.choice([0, 0, 0, 1]), "tag": tag}}

    def step(self):
        if self.dice.random() < 0.2:
            until = self.dice.choice(['result == "well"', "result.errors == 0"])
            return self.call("read") | {"until": until, "within": "20s", "every": "10s"}
        return self.call() | ({"undo": self.call(tag=next(self.tags))} if self.dice.random() < 0.7 else {})

    def reply(self, thread):
        dice, roll = self.dice, self.dice.random()
        if roll < 0.1:
            return []
        if self.favourite == "run_plan" and roll < 0.8:
            return [("run_plan", {"title": "t", "steps": [self.step() for _ in range(dice.randint(1, 4))]})]
        if thread.state.grants_in_force(thread.now) and roll < 0.7:
            return [("spawn", {})] * 3
        tool = self.favourite if self.favourite in RULES and dice.random() < 0.8 else None
        return [tuple(self.call(tool).values()) for _ in range(dice.choice([1, 1, 2, 3]))]

    def move(self):
        dice, world = self.dice, self.world
        thread = dice.choice(
            [each for each in world.threads.values() if each.state.current or each.root is each]
        )
        roll, cards = dice.random(), list(thread.state.approvals.values())
        waiting = [card for card in cards if card.open]
        if roll < 0.003:
            world.frozen_by = ANA
        elif roll < 0.03:
            world.now, world.frozen_by = world.now + dice.choice([10, 10, 10, 60, 150]), ""
        elif roll < 0.04:
            thread.crash()
        elif roll < 0.045 and thread.root is thread:
            thread.receive(DAN, "stop")
        elif roll < 0.08 and cards:
            thread.tap(DAN, dice.choice(cards[-3:]).asked.id, dice.choice(["undo"] * 4 + ["revoke"]))
        elif roll < 0.15:
            self.release(thread)
        elif roll < 0.6 and waiting:
            user, action = dice.choice(TAPS)
            thread.tap(user, dice.choice(waiting).asked.id, action, {"n": 1, "tag": 0}, note="why")
        elif thread.state.arrivals:
            thread.verify()
        elif not thread.state.current:
            thread.receive(DAN)
        else:
            thread.work(self.reply(thread), dice.choices(["ok", "failed", "unknown"], [40, 6, 1])[0])

    def release(self, thread):
        for call in thread.state.calls.values():
            if call.queued and not thread.starting:
                thread.tap(ANA, call.id, "release")

    def run_out(self):
        """With only time passing and abandoned locks released, all must end: so nothing deadlocks."""
        world = self.world
        world.frozen_by = ""
        for _ in range(500):
            if not (busy := [each for each in world.threads.values() if each.state.current]):
                return
            waits = []
            for thread in busy:
                self.release(thread)
                while thread.state.arrivals:
                    thread.verify()
                waits.append(thread.work())
            assert all(wait.until > world.now for wait in waits if wait and wait.until), "busy loop"
            world.now += 30 * all(waits)
        raise AssertionError("stuck")


def play(seeds):
    seen = Counter()
    for seed in seeds:
        game = Play(seed)
        for _ in range(250):
            game.move()
        game.run_out()
        held = {key for key in game.world.redis if key.startswith(keys.lock(""))}
        assert held == set(map(keys.lock, game.watcher.holders)), "a lock leaked"
        assert {holder[2] for holder in game.watcher.holders.values()} <= {"unknown"}, "a lock leaked"
        seen += game.watcher.seen
    return seen


@pytest.mark.parametrize("games", [40, pytest.param(300, marks=pytest.mark.slow)])
def test_nothing_runs_twice_out_of_order_without_a_permit_or_under_anothers_lock(games):
    seen = play(range(games))
    permits = {"plan", "grant", "grant in a subagent", "last use", "break_glass"}
    assert seen.keys() >= permits | {"undo", "checked", "requested", "revoked", "queued", "released"}


def unguarded(subject):
    def cleared(*arguments, real=gate.add_guards):
        if guards := getattr(decision := real(*arguments), "guards", None):
            return decision.model_copy(update={"guards": [g for g in guards if g.subject != subject]})
        return decision

    return gate, "add_guards", cleared


def ended_only_by_time(grant, why):
    grant.ended = why if "time" in why else ""


def undos_from_the_first(plan):
    return [undo for step, undo in plan.undos.items() if step.succeeded]


def undo_for_ever(card, now, real=plans.undo_of):
    if card.call.plan:
        card.call.plan.undone_by = None
    return real(card, now)


def only_the_first_steps_terms(*arguments, real=plans.verdict_on):
    return replace(real(*arguments), also=())


def never_freed(*arguments, real=call_refs.commands_with):
    return (each for each in real(*arguments) if each[0] != "DEL" or isinstance(arguments[2], e.Released))


SAFEGUARDS = {
    "the guard on a lock": (unguarded("lock"), "overlap"),
    "the guard on the parent's journal": (unguarded("journal"), "grant (overdrawn|ended)"),
    "the end of a grant": ((Grant, "end", ended_only_by_time), "grant (overdrawn|ended)"),
    "the order of undos": ((Plan, "rollback_calls", property(undos_from_the_first)), "out of order"),
    "one Undo": (("bot.intake.undo_of", undo_for_ever), "twice"),
    "every step's own terms": ((plans, "verdict_on", only_the_first_steps_terms), "without a permit"),
    "who may break the glass": ((votes, "may_break_glass", lambda *_: True), "without a permit"),
    "freeing a lock": ((call_refs, "commands_with", never_freed), "stuck|leaked"),
}


@pytest.mark.slow
@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_properties_fail_without(safeguard, monkeypatch):
    patch, finding = SAFEGUARDS[safeguard]
    monkeypatch.setattr(*patch)
    if safeguard == "who may break the glass":  # which the gate checks a second time
        monkeypatch.setattr(gate, *patch[1:])
    with pytest.raises(AssertionError, match=finding):
        play(range(600))
