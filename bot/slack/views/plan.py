"""What a plan would run, on its card: the changes and checks as a list that follows the run, and the way back."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby

from bot.slack.views.blocks import chunks, context, line, small_print, span, visible
from bot.slack.views.call import RUNS_AS, argument, fits_line, one_line, part_blocks, parts_of, previewed
from bot.slack.views.checks import Wording, latest
from nod.config.runbooks import placeholders, step_named_in
from nod.conversation.calls import Approval, Call, Status
from nod.conversation.events import Asked
from nod.conversation.plans import HoldCard, Plan
from nod.conversation.values import Templates
from nod.data import Json, spelled
from nod.text import call_in_words, on_one_line, period, shorten

Parts = list[tuple[str, str]]

PLAN_CHARACTERS, PLAN_LINES = 5000, 80
NEARBY = 5  # steps that the card of a longer plan lists
PARAGRAPHS = 7  # A plan that goes back and forth between changes and checks more often is one list.
A_FEW_WORDS = 60  # characters
MARKS = {"ok": "✅", "failed": "❌", "unknown": "⚠️"}


class Layout:
    """What all calls of one kind share is said once, and each call lists the rest."""

    def __init__(self, card: Approval, in_thread: bool = False) -> None:
        assert card.plan
        self.card, self.plan, self.in_thread = card, card.plan, in_thread
        self.begun = bool(card.call.starts and not card.replaced)
        self.changes = [step for step in self.plan.steps if not step.check]
        self.undos = {step: undo for step in reversed(self.changes) if (undo := undo_on(card, step))}
        self.step_of = {undo: step for step, undo in self.undos.items()}
        self.own = {call: parts(card, call, in_thread) for call in (*self.plan.steps, *self.step_of)}
        self.shared: dict[tuple[str, str], Parts] = {}
        kinds = defaultdict(list)
        for call in self.own:
            role = "undo" if call in self.step_of else "check" if call.check else "step"
            kinds[call.name, role].append(call)
        for kind, calls in kinds.items():
            if calls[2:]:
                self._factor(kind, calls)

    def _factor(self, kind: tuple[str, str], calls: list[Call]) -> None:
        own = self.own
        shared = [part for part in own[calls[0]] if all(part in own[call] for call in calls)]
        for call in calls:
            own[call] = [part for part in own[call] if part not in shared]
        first, *others = (template(own[call]) for call in calls)
        if first and all(each == first for each in others):
            shared.append((RUNS_AS, first))
            for call in calls:
                own[call] = [part for part in own[call] if part[0] != RUNS_AS]
        if shared:
            self.shared[kind] = shared

    def paragraphs(self) -> Iterator[list[Json]]:
        runs = [list(run) for _, run in groupby(self.plan.steps, key=lambda step: bool(step.check))]
        listed = [
            [each for step in run for each in self.check(step)]
            if run[0].check
            else [*self.listed(run, self.sign)]
            for run in runs
        ]
        listed[0][:0] = self.common("step")
        yield from [[each for run in listed for each in run]] if listed[PARAGRAPHS:] else listed
        yield from self.exact_checks()
        yield [*self.way_back()]

    def common(self, role: str) -> Iterator[Json]:
        for (tool, its_role), shared in self.shared.items():
            if its_role == role:
                yield from entry([span("Every "), span(visible(tool), "bold"), span(f" {role} has")], shared)

    def sign(self, call: Call) -> str:
        if not self.begun or (call in self.step_of and not call.is_undo):  # Another undo has taken its place.
            return ""
        return mark(self.plan, call)

    def lead(self, calls: list[Call], sign: str, name: str = "") -> list[Json]:
        plan, first = self.plan, calls[0]
        numbers = ranges([plan.number(self.step_of.get(call, call)) for call in calls])
        if first not in self.step_of:
            number = f"{numbers}." * numbered(plan)
        else:
            number = f"Step {numbers}:" * bool(self.changes[1:] and not isinstance(self.card, HoldCard))
        before = " ".join(filter(None, (sign, number)))
        return [*[span(f"{before} ")] * bool(before), span(name or visible(first.name), "bold")]

    def listed(self, calls: list[Call], sign: Callable[[Call], str]) -> Iterator[Json]:
        """Three or more calls in a row that differ in just one short value share a line."""

        def likeness(call: Call) -> object:
            own = self.own[call]
            alike = len(own) == 1 and fits_line(own[0][1])
            return (call.name, own[0][0], sign(call), call.from_tool) if alike else call

        for _, like in groupby(calls, key=likeness):
            run = list(like)
            for some in [run] if run[2:] else [[call] for call in run]:
                first = some[0]
                lead = self.lead(some, sign(first))
                if first in self.step_of and len({undo.from_tool for undo in self.step_of}) > 1:
                    lead.append(span(f" ({self.whose(first)})"))
                if some[1:]:
                    values = [
                        each for call in some for each in (span(", "), span(self.own[call][0][1], "code"))
                    ]
                    yield line(*lead, span(f" each {self.own[first][0][0]}: "), *values[1:])
                else:
                    yield from entry(lead, self.own[first])

    def whose(self, call: Call) -> str:
        planned = "the runbook's" if self.plan.planned.version else "as planned"
        return "the tool's own" if call.from_tool else planned

    def check(self, call: Call) -> Iterator[Json]:
        words = Wording(call, self.in_thread)
        check, plan = words.check, self.plan
        condition = visible(check.until)
        wanted = span(condition, "code") if fits_line(condition) else span("its condition is true")
        stays = "stay" if check.until_resolved else "stays"
        lasts = f", and {stays} so for {period(seconds)}" if (seconds := plan.must_last(call)) else ""
        before, after = plan.before(call), latest(call) if self.begun else None
        readings = (("was" if self.begun else "now", before), ("then" if call.result else "now", after))
        values = ", ".join(f"{when} {words.value(reading)}" for when, reading in readings if reading)
        yield line(
            *self.lead([call], self.sign(call), "Check"),
            span(": "),
            span(words.wanted) if words.wanted else wanted,
            span(f" within {period(check.within)}{lasts}" + f" ({values})" * bool(values)),
        )
        if plan.was(call, "true"):
            yield line(
                span(f"It {'was' if self.begun else 'is'} true already, so it cannot verify the change.")
            )
        if before and before.verdict == "unknown" and self.in_thread and not self.begun:
            yield line(span(f"It cannot be read: {one_line(before.text, 200)}"))
        if check.on_error == "undo":
            yield line(span("If it cannot be read, the plan is undone."))

    def exact_checks(self) -> Iterator[list[Json]]:
        """Each check's call and condition are small print, unless only a box can show them exactly."""
        small, boxed = [], [*self.common("check")]
        for call in self.plan.checks:
            if (check := Wording(call, self.in_thread).check).until_resolved:
                continue
            number = f" {self.plan.number(call)}" * bool(self.plan.checks[1:] and numbered(self.plan))
            lead = f"Check{number} ({self.whose(call)}), every {period(check.every)}: {visible(call.name)}"
            own, condition = self.own[call], ("passes when", visible(check.until))
            if any(len(text) > 300 or "\n" in text or "  " in text for _, text in (*own, condition)):
                boxed += entry([span(lead, "italic")], [*own, condition])
            else:
                said = [*(f"{label}: {quoted(text)}" for label, text in own), ": ".join(condition)]
                small.append(f"{lead} {', '.join(said)}")
        yield boxed
        yield from ([small_print(chunk)] for chunk in chunks("\n".join(small)))

    def mirrored(self) -> str:
        """If one tool undoes every change, with the values that set that change apart, this names them."""
        own, undos = self.own, self.undos
        kinds = {(undo.name, undo.from_tool, *(label for label, _ in own[undo])) for undo in undos.values()}
        same = all(step in undos and own[step] == own[undos[step]] for step in self.changes)
        if not (same and self.changes[2:] and len(kinds) == 1):
            return ""
        return " and ".join(label for label, _ in own[self.changes[0]])

    def way_back(self, whole: bool = True) -> Iterator[Json]:
        plan, undos = self.plan, list(self.step_of)
        if undos:
            whose = {self.whose(undo) for undo in undos}
            lead = [span("Way back", "bold"), span(f" ({min(whose)})" * (len(whose) == 1) + ", if it fails:")]
            if labels := self.mirrored():
                tool = span(f" {visible(undos[0].name)}", "bold")
                yield line(*lead, tool, span(f" each, in reverse, with the same {shorten(labels, 300)}"))
            elif whole:
                yield line(*lead)
                yield from self.listed(undos, self.sign)
            else:
                yield line(*lead, span(f" {tally(undos)}, in reverse"))
            yield from self.common("undo") if whole else ()
        if (bare := [step for step in self.changes if step not in self.undos]) and not plan.undoing:
            yield line(span(f"No undo for step {numbers(plan, bare)}." if undos else "No undo.", "bold"))
        if changed := [step for step in self.changes if self.undos.get(step) is not plan.undos.get(step)]:
            which = f" of step {numbers(plan, changed)}" * numbered(plan)
            yield line(span(f"The undo{which} has changed since this card. A later card shows it.", "bold"))


def undo_on(card: Approval, step: Call) -> Call | None:
    """A card that asked keeps the undo that it asked about, even if a tool has since computed another."""
    assert card.plan
    undo = card.plan.undos.get(step)
    as_it_is = not isinstance(card.asked, Asked) or (undo and card.shows(undo))
    return undo if as_it_is else card.plan.first_undos.get(step)


def numbered(plan: Plan) -> bool:
    return not plan.lone and bool(plan.steps[1:])


def ranges(numbers: list[int]) -> str:
    """Three or more numbers in a row, up or down, become a range."""
    way = -1 if numbers[0] > numbers[-1] else 1
    runs = (
        [n for _, n in run] for _, run in groupby(enumerate(numbers), lambda each: each[1] - way * each[0])
    )
    return ", ".join(f"{run[0]}\N{EN DASH}{run[-1]}" if run[2:] else ", ".join(map(str, run)) for run in runs)


def numbers(plan: Plan, steps: list[Call]) -> str:
    return ranges([plan.number(step) for step in steps])


def in_a_few_words(steps: list[Call]) -> str:
    """It is empty if it would be long, or if a step takes a value from a result."""
    words = visible(", ".join(call_in_words(step.name, step.proposed) for step in steps))
    return "" if len(words) > A_FEW_WORDS or any(map(templates_of, steps)) else words


def named(plan: Plan, steps: list[Call]) -> str:
    return in_a_few_words(steps) or (f"step {numbers(plan, steps)}" if numbered(plan) else steps[0].name)


def lone_title(plan: Plan) -> str:
    """The tool, and those of its values that are short enough to say what it acts on."""
    values = (
        spelled(value) for value in plan.steps[0].proposed.values() if not isinstance(value, dict | list)
    )
    target = ", ".join([value for value in values if 0 < len(value) <= 30 and value.isprintable()][:3])
    return one_line(f"{plan.title}: {target}" if target else plan.title, 140)


def quoted(text: str) -> str:
    """Small print has no style for code, so quotation marks keep a value from passing for several."""
    return text if re.fullmatch(r'[\w./-]+|""', text) else json.dumps(text, ensure_ascii=False)


def parts(card: Approval, call: Call, in_thread: bool = False) -> Parts:
    """Nod's own labels hold a space, which an argument's bare name cannot. A check's defaults are left out."""
    if card.plan and (later := templates_of(call)):
        written = call.proposed.items()
        return [from_step(call, name, later, in_thread) or argument(name, value) for name, value in written]
    if card.plan and not in_thread and call.from_tool and templates_of(step := card.plan.step_of(call)):
        return [("worked out for", f"step {card.plan.number(step)}")]  # It may repeat that step's values.
    showing = card if card.shows(call) else call.card
    if not showing or call.check:
        return [argument(name, value) for name, value in call.proposed.items()]
    tool, shown = showing.shown(call)
    return parts_of(tool, call.arguments, shown.rendered) + previewed(shown.preview, "Its preview")


def templates_of(call: Call) -> Templates | None:
    assert call.of_plan
    step = call.of_plan.step_of(call).step
    return (step.undo_later if call.is_undo else step.later) if step else None


def from_step(call: Call, name: str, later: Templates, in_thread: bool) -> tuple[str, str] | None:
    """Nod's own label says where the value comes from, so that no parameter can pass for such a value.

    The value itself is a tool's result, so only the thread is shown it, and only if it is short.
    """
    assert call.of_plan
    names = set(map(step_named_in, placeholders(later.arguments.get(name))))
    steps = [each for each in call.of_plan.steps if each.step and each.step.name and each.step.name in names]
    label, text = argument(name, call.arguments.get(name))
    if call.edits or not (in_thread and fits_line(text)):
        label, text = argument(name, call.proposed[name])
    label = label.removesuffix(" (text)")
    return (f"{label} (from the result of step {call.of_plan.numbers(steps)})", text) if steps else None


def record_blocks(card: Approval) -> list[Json]:
    if not (record := card.asked.record):
        return []
    last = f", last on {day(record.last_at)}" * bool(record.verified)
    fixed = f"Fixed this {record.verified} of {record.runs} time{'s' * (record.runs != 1)}{last}."
    return [context(fixed if record.runs else "This version of the runbook has no earlier run.")]


def day(at: float) -> str:
    date = datetime.fromtimestamp(at, UTC)
    return f"{date.day} {date:%B}"


def template(own: Parts) -> str:
    """Returns the command, with ⟨name⟩ for each of the call's own values. No value can hold such brackets."""
    names = {text: label for label, text in own if text and " " not in label}
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    command = dict(own).get(RUNS_AS, "")
    if not names or "⟨" in command:
        return ""
    return re.sub(rf"(?<!\w)(?:{values})(?!\w)", lambda value: f"⟨{names[value[0]]}⟩", command)


def entry(lead: list[Json], own: Parts) -> list[Json]:
    spans = list(lead)
    for label, text in own:
        if fits_line(text):
            spans += [span(f"{',' if len(spans) > len(lead) else ''} {label}: "), span(text, "code")]
    return [line(*spans), *part_blocks([part for part in own if not fits_line(part[1])])]


def mark(plan: Plan, call: Call) -> str:
    undone = plan.undo_outcome(plan.step_of(call))
    if call.is_undo and undone:
        return MARKS.get(undone, "🚫")
    if call.result:
        unsure = call.hold and call.hold.settlement != "retry" and not call.succeeded
        return "↩️" if undone == "ok" else "❔" if unsure else MARKS.get(call.result.outcome, "🚫")
    if call is plan.next_call and call.outer and not call.outer.result:
        return "✋" if call.status in (Status.ASKED, Status.ON_HOLD) else "⏳"
    return "" if call.is_undo else "▫️"


def fits(card: Approval, in_thread: bool = False) -> bool:
    layout = Layout(card, in_thread)
    groups = [*layout.own.values(), *layout.shared.values()]
    groups += [[("", each.check.until)] for each in layout.plan.checks if each.check for _ in range(2)]
    every = [part for group in groups for part in group]
    boxed = sum(text.count("\n") + 2 for _, text in every if not fits_line(text))
    size = sum(len(label + text) for label, text in every) + sum(len(call.name) for call in layout.own)
    return len(groups) + boxed <= PLAN_LINES and size <= PLAN_CHARACTERS


def joined(blocks: Iterable[Json]) -> Json:
    """Makes one block of several, so that no space is left between their lines."""
    return {"type": "rich_text", "elements": [each for block in blocks for each in block["elements"]]}


def checklist(card: Approval, in_thread: bool) -> list[Json]:
    layout = Layout(card, in_thread)
    paragraphs = filter(None, layout.paragraphs() if fits(card, in_thread) else outline(layout))
    return [joined(blocks) if blocks[1:] else blocks[0] for blocks in paragraphs]


def outline(layout: Layout) -> Iterator[list[Json]]:
    """A long plan shows what its steps share, the changes around the present one, its checks and its way back."""

    def brief(own: Parts, limit: int) -> Json:
        shortest_first = sorted(own, key=lambda part: not fits_line(part[1]))
        return span(" " + on_one_line(", ".join(f"{label}: {text}" for label, text in shortest_first), limit))

    def around_the_present(steps: list[Call], count: int) -> tuple[list[Call], list[Json]]:
        done = sum(step.succeeded for step in steps)
        first = max(min(done - count // 2, len(steps) - count), 0)
        rest = len(steps[first + count :])
        return steps[first : first + count], [line(span(f"… and {rest} more"))] * bool(rest)

    plan = layout.plan
    shared = [(tool, own) for (tool, role), own in layout.shared.items() if role == "step"]
    changes, more = around_the_present(layout.changes, NEARBY)
    yield [
        line(span("Too long for a card. ", "bold"), span(tally(plan.steps))),
        *(
            line(span("Every "), span(visible(tool), "bold"), span(" step has"), brief(own, 300))
            for tool, own in shared[:NEARBY]
        ),
        *(line(*layout.lead([step], layout.sign(step)), brief(layout.own[step], 80)) for step in changes),
        *more,
    ]
    checks, more = around_the_present(plan.checks, NEARBY // 2)
    yield [*(each for check in checks for each in layout.check(check)), *more]
    yield [*layout.way_back(whole=False)]


def tally(calls: list[Call]) -> str:
    counts = Counter(visible(call.name) for call in calls)
    tools = ", ".join(
        f"{count} {tool}" if counts.total() > count > 1 else tool for tool, count in counts.items()
    )
    return f"{len(calls)} step{'s' * bool(calls[1:])}: {shorten(tools, 150)}"


def new_undo(card: Approval) -> list[Json]:
    """A step's own card also shows its undo, if that has changed since the plan's card."""
    step = card.call
    if not (step.of_plan and step in step.of_plan.recomputed):
        return []
    if not ((undo := step.of_plan.undos.get(step)) and card.shows(undo)):
        return [] if undo else [line(span("No undo.", "bold"))]
    return entry(
        [
            span("Way back", "bold"),
            span(" (the tool's own)" * undo.from_tool + ": "),
            span(visible(undo.name), "bold"),
        ],
        parts(card, undo),
    )
