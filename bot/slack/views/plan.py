"""A plan on its card: every step and undo, as a checklist that follows the run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from bot.slack.views.blocks import UNDO, buttons, context, line, mention, moment, span, visible
from bot.slack.views.call import RUNS_AS, beginning, fits_line, part_blocks, parts_of, previewed
from bot.slack.views.status import status_line
from nod.conversation.calls import Approval, Call, Status
from nod.conversation.plans import Plan
from nod.data import Json
from nod.policy.plans import UNDO_FOR, still_in_effect, undo_of
from nod.text import period, shorten

Parts = list[tuple[str, str]]

PLAN_CHARACTERS, PLAN_LINES = 5000, 80
NEARBY = 5  # steps that the card of a longer plan lists
PASSES, TRIED = "Passes when", "Tried every"
MARKS = {"ok": "✅", "failed": "❌", "unknown": "⚠️"}


class Layout:
    """What all calls of one kind share is said once, and each call lists the rest."""

    def __init__(self, card: Approval) -> None:
        assert card.call.plan
        self.card, self.plan = card, card.call.plan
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
        for (tool, role), shared in self.shared.items():
            yield from entry([span("Every "), span(visible(tool), "bold"), span(f" {role} has")], shared)
        for number, step in enumerate(self.plan.steps, 1):
            undo = self.plan.undos.get(step)
            remark = "" if undo or step.check else "no undo"
            yield from entry(self.lead(f"{number}. ", step), self.own[step], remark)
            if undo:
                yield from entry([span("\N{EM SPACE}"), *self.lead("Undo: ", undo)], self.own[undo])

    def lead(self, words: str, call: Call) -> list[Json]:
        begun = self.card.call.starts and not self.card.replaced
        sign = mark(self.plan, call) if begun else ""
        check = "Check " * bool(call.check)
        return [span(f"{sign} {words}{check}".lstrip()), span(visible(call.name), "bold")]


def parts(card: Approval, call: Call) -> Parts:
    """Nod's own labels hold a space, which an argument's bare name cannot."""
    tool, shown = card.shown(call)
    found = parts_of(tool, call.proposed, shown.rendered) + previewed(shown.preview, "Its preview")
    if check := call.check:
        times = f"{period(check.every)}, for up to {period(check.within)}"
        found += [(PASSES, visible(check.until)), (TRIED, times)]
    return found


def template(own: Parts) -> str:
    """The command, with ⟨name⟩ for each of the call's own values. No value can hold such brackets."""
    names = {text: label for label, text in own if text and " " not in label}
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    command = dict(own).get(RUNS_AS, "")
    if not names or "⟨" in command:
        return ""
    return re.sub(rf"(?<!\w)(?:{values})(?!\w)", lambda value: f"⟨{names[value[0]]}⟩", command)


def entry(lead: list[Json], own: Parts, remark: str = "") -> list[Json]:
    spans, terms = list(lead), []
    for label, text in own:
        if label in (PASSES, TRIED) and fits_line(text):
            value = span(text, "code") if label == PASSES else span(text)
            terms.append(line(span(f"\N{EM SPACE}{label} "), value))
        elif fits_line(text):
            spans += [span(f"{',' if len(spans) > len(lead) else ''} {label}: "), span(text, "code")]
    spans += [span(f" · {remark}", "italic")] * bool(remark)
    return [line(*spans), *part_blocks([part for part in own if not fits_line(part[1])]), *terms]


def mark(plan: Plan, call: Call) -> str:
    if call.result:
        undone = call in plan.undos and plan.undos[call].succeeded
        return "↩️" if undone else MARKS.get(call.result.outcome, "🚫")
    if call is plan.next_call and call.outer and not call.outer.result:
        return "✋" if call.status is Status.ASKED else "⏳"
    return "" if plan.is_undo(call) else "▫️"


def fits(card: Approval) -> bool:
    layout = Layout(card)
    groups = [*layout.own.values(), *layout.shared.values()]
    every = [part for group in groups for part in group]
    boxed = sum(text.count("\n") + 2 for _, text in every if not fits_line(text))
    size = sum(len(label + text) for label, text in every) + sum(len(call.name) for call in layout.own)
    return len(groups) + boxed <= PLAN_LINES and size <= PLAN_CHARACTERS


def checklist(card: Approval) -> list[Json]:
    layout = Layout(card)
    blocks = list(layout.blocks() if fits(card) else outline(layout))
    return [{"type": "rich_text", "elements": [each for block in blocks for each in block["elements"]]}]


def outline(layout: Layout) -> Iterator[Json]:
    """A plan that is too long for a card shows the steps around the one that it has come to."""
    plan = layout.plan
    yield line(span("Too long for a card. ", "bold"), span(tally(plan)))
    done = sum(step.succeeded for step in plan.steps)
    first = max(min(done - NEARBY // 2, len(plan.steps) - NEARBY), 0)
    for number, step in enumerate(plan.steps[first : first + NEARBY], first + 1):
        brief = ", ".join(f"{label}: {text}" for label, text in layout.own[step])
        yield line(*layout.lead(f"{number}. ", step), span(f" {shorten(' '.join(brief.split()), 80)}"))
    if rest := len(plan.steps[first + NEARBY :]):
        yield line(span(f"… and {rest} more"))


def tally(plan: Plan) -> str:
    counts = Counter(visible(step.name) for step in plan.steps)
    tools = ", ".join(
        f"{count} {tool}" if counts.total() > count > 1 else tool for tool, count in counts.items()
    )
    return f"{len(plan.steps)} step{'s' * bool(plan.steps[1:])}: {shorten(tools, 150)}"


def plan_status(call: Call, plan: Plan) -> Iterator[str]:
    """The plan must have started."""
    if not call.result:
        yield "⏹️ Stopping. No further step will start." if call.stopped else status_line(call.innermost)
        return
    done = f"{sum(step.succeeded for step in plan.steps)} of {len(plan.steps)} steps"
    yield {
        "ok": f"✅ Done: {done} succeeded.",
        "unknown": f"⚠️ Halted after {done}: one call was not seen to end, so its outcome is unknown.",
        "withdrawn": f"⏹️ Stopped after {done}.",
    }.get(call.result.outcome, f"❌ Failed after {done}.")
    if undone := [step for step, undo in plan.undos.items() if undo.succeeded]:
        yield f"Undone: step {numbers(plan, undone)}."
    if not call.succeeded and (left := still_in_effect(plan)):
        yield f"*Not undone: step {numbers(plan, left)}.*"


def numbers(plan: Plan, steps: Iterable[Call]) -> str:
    return ", ".join(str(plan.number(step)) for step in steps)


def setbacks(plan: Plan) -> str:
    """At most two calls end badly: a step, and then an undo."""
    return "\n".join(
        f"{plan.name_of(call)}: {beginning(call.result.text, 8, 600)}"
        for call in plan.calls
        if call.result and not call.succeeded
    )


def undo_blocks(card: Approval, conversation: str) -> list[Json]:
    plan, result = card.call.plan, card.call.result
    if plan and plan.undone_by and not card.replaced:
        return [context(f"↩️ {mention(plan.undone_by.id)} asked to undo it.")]
    if not (result and undo_of(card, result.at)):
        return []
    offer = f"Undo is a new request, judged by the rules. It is offered until {moment(result.at + UNDO_FOR)}."
    return [context(offer), buttons(conversation, card.asked.id, UNDO)]
