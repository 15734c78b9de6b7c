"""A plan on its card: the changes and checks as a list that follows the run, and then the way back."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from bot.slack.views.blocks import (
    KEEP,
    RETRY,
    SAVE,
    UNDO,
    buttons,
    context,
    line,
    mention,
    moment,
    span,
    visible,
)
from bot.slack.views.call import (
    RUNS_AS,
    argument,
    beginning,
    fits_line,
    one_line,
    part_blocks,
    parts_of,
    previewed,
)
from bot.slack.views.status import status_line
from nod.config.runbooks import placeholders, step_named_in
from nod.conversation.calls import Approval, Call, Status
from nod.conversation.plans import HoldCard, Plan
from nod.conversation.undo_requests import left_to_undo, offered_until
from nod.conversation.values import Templates
from nod.data import Json
from nod.drafts import can_be_saved
from nod.policy.checks import in_words
from nod.policy.plans import kept_by, verification
from nod.text import on_one_line, period, shorten

Parts = list[tuple[str, str]]

PLAN_CHARACTERS, PLAN_LINES = 5000, 80
NEARBY = 5  # steps that the card of a longer plan lists
INDENT = "\N{EM SPACE}"
MARKS = {"ok": "✅", "failed": "❌", "unknown": "⚠️"}


class Layout:
    """What all calls of one kind share is said once, and each call lists the rest."""

    def __init__(self, card: Approval) -> None:
        assert card.plan
        self.card, self.plan = card, card.plan
        self.begun = bool(card.call.starts and not card.replaced)
        self.own = {call: parts(card, call) for call in self.plan.calls}
        self.shared: dict[tuple[str, str], Parts] = {}
        kinds = defaultdict(list)
        for call in self.plan.calls:
            role = "undo" if self.plan.is_undo(call) else "check" if call.check else "step"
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

    def blocks(self) -> Iterator[Json]:
        yield from self.common("step", "check")
        for step in self.plan.steps:
            yield from self.check(step) if step.check else entry(self.lead(step), self.own[step])
        yield from self.way_back()

    def common(self, *roles: str) -> Iterator[Json]:
        for (tool, role), shared in self.shared.items():
            if role in roles:
                yield from entry([span("Every "), span(visible(tool), "bold"), span(f" {role} has")], shared)

    def lead(self, call: Call, name: str = "") -> list[Json]:
        plan = self.plan
        sign = mark(plan, call) if self.begun else ""
        number = (
            "" if plan.lone else f"Step {plan.number(call)}:" if call.is_undo else f"{plan.number(call)}."
        )
        before = " ".join(filter(None, (sign, number)))
        return [*[span(f"{before} ")] * bool(before), span(name or visible(call.name), "bold")]

    def check(self, call: Call) -> Iterator[Json]:
        """The plain words come first. The exact call and condition follow them."""
        check = call.check
        assert check
        wanted = (
            "the alerts resolve" if check.until_resolved else in_words(check.until) or "its condition is true"
        )
        lasts = f", and stays so for {period(seconds)}" if (seconds := self.plan.must_last(call)) else ""
        whose = "" if check.until_resolved else " (the tool's own)" if call.from_tool else " (as planned)"
        yield line(
            *self.lead(call, "Check"),
            span(f"{whose}: {one_line(wanted, 300)} within {period(check.within)}{lasts}."),
        )
        if present := self.present_value(call):
            yield line(span(INDENT), *present)
        if check.on_error == "undo":
            yield line(span(f"{INDENT}If it cannot be read, the plan is undone."))
        if not check.until_resolved:
            lead = [span(f"{INDENT}Every {period(check.every)}, {visible(call.name)}", "italic")]
            yield from entry(lead, [*self.own[call], ("passes when", visible(check.until))])

    def present_value(self, call: Call) -> list[Json]:
        before, after = self.plan.before(call), call.result and call.result.reading
        if not before:
            return []
        label = "Before: " if self.begun else "Now: "
        remark = {
            "unknown": "It cannot be read. ",
            "true": "It is true already, so it cannot verify the change. ",
        }
        told = (
            remark.get(before.verdict, "")
            if self.plan.was(call, "true") or before.verdict == "unknown"
            else ""
        )
        spans = [span(label, "bold"), span(told + one_line(before.text, 200))]
        return [*spans, span(" After: ", "bold"), span(one_line(after.text, 200))] if after else spans

    def way_back(self) -> Iterator[Json]:
        plan = self.plan
        changes = [step for step in plan.steps if not step.check]
        if not plan.undos:
            yield from [line(span("No undo.", "bold"))] * bool(changes)
            return
        by_tools = {undo.from_tool for undo in plan.undos.values()}
        whose = {True: " (the tool's own)", False: " (as planned)"}
        yield line(
            span("Way back", "bold"),
            span(whose[min(by_tools)] * (len(by_tools) == 1) + ", if a step or a check fails:"),
        )
        yield from self.common("undo")
        for undo in (plan.undos[step] for step in reversed(changes) if step in plan.undos):
            lead = [span(INDENT), *self.lead(undo), *[span(whose[undo.from_tool])] * (len(by_tools) > 1)]
            yield from entry(lead, self.own[undo])
        if bare := [step for step in changes if step not in plan.undos]:
            yield line(span(f"{INDENT}No undo for step {shorten(plan.numbers(bare), 500)}.", "bold"))


def parts(card: Approval, call: Call) -> Parts:
    """Nod's own labels hold a space, which an argument's bare name cannot. A check's defaults are left out."""
    if card.plan and (later := templates_of(call)):  # The value itself is a tool's result, and is not shown.
        written = call.proposed.items()
        return [from_step(call, name, later) or argument(name, value) for name, value in written]
    showing = card if card.shows(call) else call.card
    if not showing or call.check:
        return [argument(name, value) for name, value in call.proposed.items()]
    tool, shown = showing.shown(call)
    return parts_of(tool, call.arguments, shown.rendered) + previewed(shown.preview, "Its preview")


def templates_of(call: Call) -> Templates | None:
    assert call.of_plan
    step = call.of_plan.step_of(call).step
    return (step.undo_later if call.is_undo else step.later) if step else None


def from_step(call: Call, name: str, later: Templates) -> tuple[str, str] | None:
    """Nod's own label says where the value comes from, so that no parameter can pass for such a value."""
    assert call.of_plan
    names = set(map(step_named_in, placeholders(later.arguments.get(name))))
    steps = [each for each in call.of_plan.steps if each.step and each.step.name and each.step.name in names]
    label, text = argument(name, call.proposed[name])
    label = label.removesuffix(" (text)")
    return (f"{label} (from the result of step {call.of_plan.numbers(steps)})", text) if steps else None


def record_blocks(card: Approval) -> list[Json]:
    if not (record := card.asked.record):
        return []
    last = f", last on {day(record.last_at)}" * bool(record.verified)
    fixed = f"Fixed this {record.verified} of {record.runs} time{'s' * (record.runs != 1)}{last}."
    return [context(fixed if record.runs else "This version of the runbook has not run yet.")]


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
        return (
            "↩️"
            if undone == "ok"
            else "❔"
            if call.hold and not call.succeeded
            else MARKS.get(call.result.outcome, "🚫")
        )
    if call is plan.next_call and call.outer and not call.outer.result:
        return "✋" if call.status in (Status.ASKED, Status.ON_HOLD) else "⏳"
    return "" if call.is_undo else "▫️"


def fits(card: Approval) -> bool:
    layout = Layout(card)
    groups = [*layout.own.values(), *layout.shared.values()]
    groups += [[("", each.check.until)] for each in layout.plan.checks if each.check for _ in range(2)]
    every = [part for group in groups for part in group]
    boxed = sum(text.count("\n") + 2 for _, text in every if not fits_line(text))
    size = sum(len(label + text) for label, text in every) + sum(len(call.name) for call in layout.own)
    return len(groups) + boxed <= PLAN_LINES and size <= PLAN_CHARACTERS


def checklist(card: Approval) -> list[Json]:
    layout = Layout(card)
    blocks = list(layout.blocks() if fits(card) else outline(layout))
    return [{"type": "rich_text", "elements": [each for block in blocks for each in block["elements"]]}]


def outline(layout: Layout) -> Iterator[Json]:
    """A plan that is too long for a card shows what its steps share, and the steps around the present one."""

    def brief(own: Parts, limit: int) -> Json:
        shortest_first = sorted(own, key=lambda part: not fits_line(part[1]))
        return span(" " + on_one_line(", ".join(f"{label}: {text}" for label, text in shortest_first), limit))

    plan = layout.plan
    yield line(span("Too long for a card. ", "bold"), span(tally(plan)))
    shared = [(tool, own) for (tool, role), own in layout.shared.items() if role == "step"]
    for tool, own in shared[:NEARBY]:
        yield line(span("Every "), span(visible(tool), "bold"), span(" step has"), brief(own, 300))
    done = sum(step.succeeded for step in plan.steps)
    first = max(min(done - NEARBY // 2, len(plan.steps) - NEARBY), 0)
    for step in plan.steps[first : first + NEARBY]:
        yield line(*layout.lead(step), brief(layout.own[step], 80))
    if rest := len(plan.steps[first + NEARBY :]):
        yield line(span(f"… and {rest} more"))


def tally(plan: Plan) -> str:
    counts = Counter(visible(step.name) for step in plan.steps)
    tools = ", ".join(
        f"{count} {tool}" if counts.total() > count > 1 else tool for tool, count in counts.items()
    )
    return f"{len(plan.steps)} step{'s' * bool(plan.steps[1:])}: {shorten(tools, 150)}"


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


def plan_status(call: Call, plan: Plan) -> Iterator[str]:
    """The plan must have started."""
    if not call.result:
        yield "⏹️ Stopping. No further step will start." if call.stopped else status_line(call.innermost)
        return
    done = f"{sum(step.succeeded for step in plan.steps)} of {len(plan.steps)} steps"
    if kept_by(plan):
        yield f"❔ Kept after {done}. The change is not verified."
    elif call.succeeded:
        yield f"✅ {'It ran and succeeded.' if plan.lone else f'Done: {done} succeeded.'} {verification(plan)}".strip()
    elif call.result.outcome == "unknown":
        yield f"⚠️ Halted after {done}: one call was not seen to end, so its outcome is unknown."
    else:
        yield f"⏹️ Stopped after {done}." if call.stopped else f"❌ Failed after {done}."
    undone = [step for step in plan.steps if plan.undo_outcome(step) == "ok"]
    if undone:
        yield f"Undone: step {plan.numbers(undone)}."
    if (undone or not call.succeeded) and plan.in_effect:
        yield f"*Still in effect: step {plan.numbers(plan.in_effect)}.*"
    if plan.maybe_in_effect:
        yield f"*Step {plan.numbers(plan.maybe_in_effect)} may be in effect.*"


def setbacks(plan: Plan) -> str:
    """At most two calls end badly: a step, and then an undo."""
    ended = (
        (call, call.result) for call in plan.calls if call.result and not (call.succeeded or call.stopped)
    )
    return "\n".join(f"{plan.name_of(call)}: {beginning(result.text, 8, 600)}" for call, result in ended)


def hold_blocks(card: Approval, conversation: str) -> list[Json]:
    """Both the hold's own card and the plan's have its buttons."""
    hold = card if isinstance(card, HoldCard) else card.plan.hold if card.plan and not card.replaced else None
    if hold and (vote := hold.decision):
        chose = {KEEP: "Keep", UNDO: "Undo", RETRY: "Try again"}[vote.tap.action]
        return [context(f"{mention(vote.person.id)} chose {chose}, {moment(vote.at)}.")]
    return (
        [buttons(conversation, hold.asked.id, KEEP, UNDO, RETRY, menu=["stop"])] if hold and hold.open else []
    )


def undo_blocks(card: Approval, conversation: str, in_thread: bool) -> list[Json]:
    asked = card.plan.undo_request if card.plan and not card.replaced else None
    blocks = []
    if asked:
        outcome = "" if asked.outcomes or not asked.ended else " Nothing was undone."
        blocks.append(context(f"↩️ {mention(asked.by.id)} asked to undo it.{outcome}"))
    offers = [SAVE] * (in_thread and can_be_saved(card.call) and not (card.drafted or card.replaced))
    if left_to_undo(card):
        offer = (
            f"Undo is a new request, judged by the rules. It is offered until {moment(offered_until(card))}."
        )
        blocks, offers = [*blocks, context(offer)], [UNDO, *offers]
    return [*blocks, buttons(conversation, card.asked.id, *offers)] if offers else blocks
