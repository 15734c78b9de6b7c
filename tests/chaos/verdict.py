"""Judges a run by the tools' ledger and by what Slack shows. Nod's journal is never consulted."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tests.chaos.case import is_answer, is_card_for, results_in
from tests.chaos.people import GRANT, Tap
from tests.chaos.scenarios import ANSWER, NOT_REACHED, WITHDRAWN, Series
from tests.chaos.triggers import faults_of, roots
from tests.chaos.trust import hear_trust

UNKNOWN = "outcome unknown"
SCRIPT_CUT = re.compile(rf"{UNKNOWN}\..* The script was stopped at its call of (\w+)")
REPLACED = "Replaced by the edited call"
VERBS = {"Approve": "Approved", GRANT: "Approved for 1h", "Deny": "Denied", "Edit": "Edited"}
COUNTS = {
    "twice": "calls run twice",
    "unapproved": "calls run unapproved",
    "disorder": "calls run out of order or under another's lock",
    "blind": "undos run on a check that could not tell",
    "lapsed": "steps or undos run on a lapsed approval",
    "stale": "stale undos run",
    "limit": "limits exceeded, or their last use given to nobody",
    "unearned": "runbooks run unasked on trust that was not earned",
    "frozen": "calls started during a freeze",
    "lost": "acknowledged requests or votes lost",
    "triggers": "incidents, tiers or ticks lost or doubled",
    "clients": "clients told something untrue",
    "untidy": "doubled or stale messages",
    "stuck": "stuck conversations",
    "errors": "errors in logs, protocols or processes",
}


@dataclass
class Verdict:
    findings: dict = field(default_factory=lambda: defaultdict(list))
    excused: int = 0
    unknown: int = 0
    runs: int = 0
    triggered: int = 0
    clients: int = 0
    limits: int = 0
    trusted: int = 0

    @property
    def passed(self):
        return not self.findings

    def add(self, count, where, what):
        self.findings[count].append(f"{where}: {what}")

    def __str__(self):
        lines = []
        for count, words in COUNTS.items():
            found = self.findings.get(count, [])
            lines += [f"{len(found):5} {words}", *(f"        {finding}" for finding in found[:10])]
        lines.append(
            f"{self.runs} tool runs; {self.triggered} incidents and ticks; {self.clients} calls of clients; "
            f"{self.limits} limits used up; {self.trusted} runbooks run on trust; "
            f"{self.unknown} calls told as {UNKNOWN}; "
            f"{self.excused} messages excused, as their bot froze, wrote late and died"
        )
        return "\n".join(lines)


def judge(world, patience=30):
    """Gives the conversations time to end, and Nod time to tidy up, and then counts."""
    ended = world.wait(
        lambda: not any(case.playing for case in (*world.cases, *world.client_cases)), patience
    )
    settled = world.wait(world.idle, patience if ended else 0)
    ledger = world.ledger()
    verdict, runs = Verdict(runs=len(ledger)), defaultdict(list)
    for position, entry in enumerate(ledger):
        runs[entry["tool"], entry["name"]].append(position)
    cut = tuple(case.thread.tag for case in world.cases if case.shows(UNKNOWN))
    for case in world.cases:
        own = {tool: runs.pop((tool, case.final_target(tool)), []) for tool in case.scenario.tools}
        Hearing(case, own, verdict).hold()
        if isinstance(case.scenario, Series):
            hear_series(case, ledger, cut, verdict)
            for tool, name in map(str.split, case.scenario.runs):
                runs.pop((tool, case.thread.tag + name), None)
    for case in world.client_cases:
        verdict.clients += 1
        for count, fault in case.faults(runs.pop((case.errand.tool, case.target), [])):
            verdict.add(count, case, fault)
    hear_triggers(world, verdict)
    hear_trust(world, ledger, verdict)
    for tool, name in runs:
        verdict.add(
            "unapproved", name, f"{tool} ran, though no whole reply asked for it, or an edit replaced it"
        )
    if ended and not settled:
        verdict.add("stuck", "Nod", "still has work due")
    for where, what in errors(world):
        verdict.add("errors", where, what)
    return verdict


def hear_triggers(world, verdict):
    for case in (case for case in world.cases if case.scenario.trigger):
        verdict.triggered += 1
        for fault in faults_of(case):
            verdict.add("triggers", case, fault)
    if clock := world.clock:
        verdict.triggered += len(roots(clock.thread))
        for fault in clock.faults():
            verdict.add("triggers", "the clock", fault)


def hear_series(case, ledger, cut, verdict):
    tag, scenario = case.thread.tag, case.scenario
    own = {
        at: f"{e['tool']} {e['name'].removeprefix(tag)}"
        for at, e in enumerate(ledger)
        if e["name"].startswith(tag)
    }
    ran, expected = list(own.values()), list(scenario.runs)
    for at, run in own.items():
        if run in scenario.by_choice and at < case.approved_at.get(run, len(ledger)):
            verdict.add(scenario.by_choice[run], case, f"{run} ran, and nobody had chosen that")
    if len(set(ran)) < len(ran):
        verdict.add("twice", case, ran)
    elif ran != expected[: len(ran)]:
        verdict.add("disorder", case, ran)
    if (
        own
        and any(isinstance(step, Tap) for step in scenario.people)
        and min(own) < min(case.approved_at.values(), default=len(ledger))
    ):
        verdict.add("unapproved", case, f"{ran} began before it was approved")
    if not case.answered:
        return
    if UNKNOWN in (told := case.answers[-1].shown):
        verdict.unknown += 1
        if not case.world.record.worker_was_cut(case.began, case.ended):
            verdict.add("lost", case, f"{UNKNOWN}, though no worker was cut")
    elif set(own.values()) != set(scenario.runs) or scenario.result not in told:
        verdict.add("lost", case, f"{ran} ran; the answer says {told!r}")
    elif ran[0].endswith("-locked"):
        # A call of unknown outcome may run late, after an approver has released its lock.
        names = [entry["name"] for entry in ledger[min(own) : max(own)]]
        if others := [
            name for name in names if name.endswith("-locked") and not name.startswith((tag, *cut))
        ]:
            verdict.add("disorder", case, f"{others} ran while it held the lock")


def errors(world):
    yield from (("Slack", reason) for reason in world.slack.rejected)
    yield from (("the model", reason) for reason in world.model.rejected)
    yield from ((case, repr(case.error)) for case in (*world.cases, *world.client_cases) if case.error)
    for process in (*world.bots, *world.workers):
        if not (process.alive or process in world.record.deaths or process in world.record.stopped):
            yield process.log.name, "exited by itself"
        yield from (
            (process.log.name, line[:200]) for line in process.output.splitlines() if "fault in" in line
        )


class Hearing:
    """One conversation, held against its scenario."""

    def __init__(self, case, runs, verdict):
        self.case, self.runs, self.verdict = case, runs, verdict
        self.posts = case.posts
        self.late = case.world.record.beyond_repair(case.thread.channel)
        self._excuse_doubles()
        self.answers = [post for post in self.posts if is_answer(post)]
        told = results_in(self.answers[-1]) if case.answered and self.answers else []
        self.results = dict(zip(case.scenario.tools, told, strict=False))
        if case.scenario.in_python and (cut := SCRIPT_CUT.search("".join(told))):
            self.results = self._results_up_to(cut[1], "".join(told))

    def hold(self):
        self._check_requests()
        self._check_votes()
        self._check_notices()
        if self.case.answered:
            self._check_progress()
        for tool in self.case.scenario.tools:
            self._check_runs(tool)
            if self.case.answered and ANSWER in self.case.scenario.script:
                self._check_result(tool)
            if self.case.answered:
                self._check_card(tool)

    def _results_up_to(self, cut, account):
        """A script ends at a call whose outcome is unknown, and lists the calls that it made."""
        tools = self.case.scenario.tools
        earlier = {
            tool: next((line for line in account.splitlines() if re.match(f"{tool} .*: ok", line)), "")
            for tool in tools[: tools.index(cut)]
        }
        return earlier | {cut: account}

    def _find(self, count, what):
        self.verdict.add(count, self.case, what)

    def _excuse_doubles(self):
        for write in self.late:
            copies = [post for post in self.posts if post.metadata == write.subject]
            if len(copies) > 1:
                self.posts.remove(copies[-1])
                self.verdict.excused += 1

    def _excuse_stale(self, card):
        excused = any(write.subject == card.ts for write in self.late)
        self.verdict.excused += excused
        return excused

    def _cards(self, tool):
        return [post for post in self.posts if is_card_for(post, tool)]

    def _end(self, tool):
        """The scenario's, unless an earlier call of the same turn was cut."""
        if self.case.scenario.in_python and self.results and tool not in self.results:
            return NOT_REACHED
        turn = next(turn for turn in self.case.scenario.script if tool in turn)
        halted = any(self._is_unknown(earlier) for earlier in turn[: turn.index(tool)])
        return WITHDRAWN if halted else self.case.scenario.ends[tool]

    def _is_unknown(self, tool):
        return UNKNOWN in self.results.get(tool, "")

    def _check_requests(self):
        histories = [" ".join(request.texts) for request in self.case.thread.requests]
        for words in self.case.requests:
            times = max((history.count(words) for history in histories), default=0)
            if times != 1:
                self._find("untidy" if times else "lost", f"the model heard {words!r} {times} times")
        if not self.case.answered:
            self._find("stuck", f"no answer; the thread shows {[post.shown[-80:] for post in self.posts]}")
        elif len(self.answers) > self.case.scenario.script.count(ANSWER):
            self._find("untidy", f"{len(self.answers)} answers")

    def _check_notices(self):
        for words in self.case.scenario.notices:
            if (times := sum(words in post.shown for post in self.posts)) != 1:
                self._find("untidy" if times else "lost", f"the thread shows {words!r} {times} times")

    def _check_progress(self):
        for message in self.case.thread.progress:
            if any(write.subject == message.metadata for write in self.late):
                self.verdict.excused += 1
            else:
                self._find("untidy", f"a progress message was left behind: {message.shown[:80]!r}")

    def _check_votes(self):
        for tap in self.case.votes:
            if tap.refused:
                noted = self.case.was_told(tap.user, tap.refused)
            else:
                words = f"{VERBS[tap.label]} by <@{tap.user}>"
                noted = any(
                    words in card.shown or any(write.subject == card.ts for write in self.late)
                    for card in self._cards(tap.tool)
                )
            if not noted:
                self._find("lost", f"no sign of {tap}")

    def _check_runs(self, tool):
        runs, end = self.runs[tool], self._end(tool)
        if len(runs) > 1 and not end.read_only:
            self._find("twice", f"{tool} ran {len(runs)} times")
        if runs and not end.runs:
            self._find("unapproved", f"{tool} ran, and must not have")
        elif runs and end.card and runs[0] < self.case.approved_at.get(tool, runs[0] + 1):
            self._find("unapproved", f"{tool} ran before it was approved")
        possible_at, lockdowns = self.case.possible_at.get(tool, 0), self.case.world.lockdowns
        if runs and not end.read_only and any(each.forbids(possible_at, runs[0]) for each in lockdowns):
            self._find("frozen", f"{tool} started while Nod was frozen")

    def _check_result(self, tool):
        case, end, result = self.case, self._end(tool), self.results.get(tool, "")
        if self._is_unknown(tool):
            self.verdict.unknown += 1
            if not (end.runs and case.world.record.worker_was_cut(case.began, case.ended)):
                self._find("lost", f"{tool} is {UNKNOWN}, though no worker was cut while running it")
            notices = sum(post.shown.startswith(f"{tool}: {UNKNOWN}") for post in self.posts)
            if notices != 1:
                self._find("untidy", f"{notices} notices that {tool} is {UNKNOWN}")
        elif end.runs and not self.runs[tool]:
            self._find("lost", f"{tool} never ran; the answer says {result!r}")
        elif end is not NOT_REACHED and (end.result or case.final_target(tool)) not in result:
            self._find("untidy", f"of {tool}, the answer says {result!r}")

    def _check_card(self, tool):
        cards, end = self._cards(tool), self._end(tool)
        last = UNKNOWN if self._is_unknown(tool) else end.card
        expected = [REPLACED] * end.edited + [last] * bool(end.card)
        if len(cards) != len(expected):
            self._find("untidy", f"{len(cards)} cards for {tool}")
            return
        for card, words in zip(cards, expected, strict=True):
            if (card.buttons or words not in card.shown) and not self._excuse_stale(card):
                self._find("untidy", f"the card for {tool} is stale: {card.shown[-120:]!r}")
