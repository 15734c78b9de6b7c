"""`nod eval record`: make a case of a conversation's first request. It reads only Redis, and loads no tool."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from nod.config.load import load_config
from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.history import as_material
from nod.conversation.request import Request as Work
from nod.conversation.state import State
from nod.conversation.values import ToolSpec
from nod.errors import SetupError
from nod.masking import learn_secrets, mask_json
from nod.store import blobs
from nod.store.connection import Store
from nod.terminal import show
from nod.text import brief_call, on_one_line
from nod_cli.evals.case import Answer, Case, Change, Expected, Request, ToolDefinition, Trigger, as_toml
from nod_cli.evals.toolbox import TOOLSET_READS, is_change
from nod_cli.runs.stored import load, moment, resolve
from nod_cli.store import operator_store
from workers.agent.assembly import BUILTIN_TRAITS
from workers.agent.plan_tool import AlertsResolved
from workers.agent.run import BRINGS, MARKS
from workers.agent.runbook_tool import REVIEWED

MARKED = re.compile(
    rf"(.*?)(?:\n{re.escape(BRINGS).replace(re.escape('{}'), '([a-z ]+)')})?"
    rf"(?:\n\[({'|'.join(map(re.escape, MARKS.values()))})\])?",
    re.DOTALL,
)


class Recorded:
    """The first request of one journal."""

    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id, self.state = store, id, State()
        if (stored := load(store, id)).fault:
            raise SetupError(f"That conversation cannot be recorded. {stored.fault}")
        self.heard: list[e.Heard] = []
        work: Work | None = None
        for event in stored.events:
            assert not isinstance(event, bytes)
            self.heard += [event] if isinstance(event, e.Heard) else []
            self.state.apply(event)
            if work and self.state.request is not work:
                break
            work = self.state.request
        if not work or work.direct or not self.heard:
            raise SetupError(
                "That conversation does not begin with a request for the model, so it makes no case."
            )
        if self.state.request is work:
            raise SetupError("That run has not ended. Decide its card or stop it, and then record it.")
        self.work = work
        self.alert = next((event for event in stored.events if isinstance(event, e.Triggered)), None)
        later = stored.events[self.state.length :]
        self.has_more = any(isinstance(event, e.Heard) for event in (*self.heard[1:], *later))
        self.was_undone = any(isinstance(event, e.UndoRequested) for event in later)

    @property
    def offered(self) -> tuple[ToolSpec, ...]:
        return blobs.load_prompt(self.store, self.heard[0].prompt).tools

    def output(self, result: e.Finished) -> str:
        whole = result.cut and blobs.output(self.store, self.id, result.call)
        text = whole.decode() if whole else result.text
        return text.removeprefix("outcome unknown. ") if result.outcome == "unknown" else text


def record(written_id: str, folder: Path) -> None:
    learn_secrets(load_config(stand_in=True).secret_variables)
    with operator_store() as store:
        run = Recorded(store, resolve(store, written_id))
        case = case_of(run)
    words = re.findall(r"[a-z0-9]+", case.description.lower())[:5]
    file = folder / f"{'-'.join([*words, run.id[:8]])[-80:]}.toml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(file, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as stream:
            stream.write(as_toml(case))
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Nothing was changed.") from None
    show(f"Wrote {file}, with {len(case.results)} result(s). Read it before you share it.")
    for label, changes in (("Must propose", case.expect.approved), ("Must not propose", case.expect.denied)):
        for change in changes:
            show(f"{label}: {brief_call(change.tool, change.arguments)}")
    remarks = {
        "Must propose no change.": case.expect.no_other_change,
        "Only the first message is in the case; later ones are left out.": run.has_more,
        "The message's images are left out.": run.work.first.pictures,
        "A change was undone afterwards. Check that it belongs under expect.approved.": run.was_undone
        or any(call.is_undo and call.starts for call in run.work.calls),
    }
    for remark in (text for text, applies in remarks.items() if applies):
        show(remark)


def case_of(run: Recorded) -> Case:
    if run.state.parent:
        raise SetupError(f"That is part of another run. Record {run.state.parent.conversation} instead.")
    runs, request = [run, *subagents_of(run)], request_of(run)
    case = Case(
        description=on_one_line(request.trigger.title if request.trigger else request.text, 100),
        request=request,
        expect=Expected(no_other_change=True),
        tools=tools_of(runs),
    )
    case = case.model_copy(update={"expect": expected_of(case, runs), "results": answers_in(case, runs)})
    return Case.model_validate(mask_json(case.model_dump(mode="json")))


def tools_of(runs: list[Recorded]) -> tuple[ToolDefinition, ...]:
    """The tool of a runbook's step may never have been offered to the model, but its card has it."""
    specs = {spec.name: spec for run in runs for spec in run.offered}
    for card in (card for run in runs for card in run.state.approvals.values()):
        specs |= {each.spec.name: each.spec for each in card.asked.step_tools if each.spec.name not in specs}
    own = {*BUILTIN_TRAITS, AlertsResolved().name}
    return tuple(
        definition_of(spec)
        for spec in specs.values()
        if spec.name not in own and REVIEWED not in spec.description
    )


def change_in(call: Call) -> Change:
    """What a runbook's step takes from an earlier result is not known yet on its card."""
    plan = call.of_plan
    later = plan.planned.steps[plan.number(call) - 1].later if plan else None
    free = tuple(later.arguments) if later else ()
    return Change(
        tool=call.name, arguments={k: v for k, v in call.arguments.items() if k not in free}, any=free
    )


def expected_of(case: Case, runs: list[Recorded]) -> Expected:
    calls = [call for each in runs for call in each.work.calls if is_change(case, call)]
    approved: tuple[Change, ...] = ()
    denied: tuple[Change, ...] = ()
    for call in sorted(calls, key=was_approved, reverse=True):
        change, card = change_in(call), call.card
        if case.among((*approved, *denied), change):
            continue
        if was_approved(call):
            approved += (change,)
        elif card and card.denial:
            denied += (change.model_copy(update={"note": card.denial.tap.note}),)
    return Expected(approved=approved, denied=denied, no_other_change=not (approved or denied))


def answers_in(case: Case, runs: list[Recorded]) -> tuple[Answer, ...]:
    """Of a call that was repeated with no change in between, the last result is kept."""
    ran = [(call.result, call, run) for run in runs for call in run.work.calls if call.result and call.starts]
    answers: dict[tuple[str, str, int], Answer] = {}
    changes = 0
    for result, call, run in sorted(ran, key=lambda each: each[0].at):
        # The text of a plan, or of a check that failed, is Nod's and not the tool's.
        own_text = call.plan or (call.check and not call.succeeded)
        if not (tool := case.tool(call.name)) or own_text:
            continue
        answer = Answer(
            tool=call.name,
            arguments=call.arguments,
            after_changes=changes,
            outcome="ok" if call.succeeded else "unknown" if result.outcome == "unknown" else "failed",
            structured=result.structured,
            text=run.output(result),
        )
        if failure := failed_check_after(call):  # A replay tries no check, so the change itself fails there.
            answer = answer.model_copy(update={"outcome": "failed", "text": f"{answer.text}\n{failure}"})
        answers[call.name, tool.meaning(call.arguments), changes] = answer
        changes += is_change(case, call) and was_approved(call)
    return tuple(answers.values())


def failed_check_after(call: Call) -> str:
    """Returns what a plan's failed check said, if this is the last step before it that is no check."""
    plan = call.of_plan
    if not (
        plan and (check := plan.setback) and check.check and check.result and check.result.outcome == "failed"
    ):
        return ""
    earlier = [step for step in plan.steps[: plan.steps.index(check)] if not step.check]
    return check.result.text if call in earlier[-1:] else ""


def subagents_of(run: Recorded) -> Iterator[Recorded]:
    for child in (call.child for call in run.work.calls if call.child):
        with suppress(SetupError):  # It was stopped before it began.
            yield Recorded(run.store, child)


def request_of(run: Recorded) -> Request:
    first, heard, alert = run.work.first, run.heard[0], run.alert
    notes = as_material(list(heard.notes)) if heard.notes else ""
    trigger = None
    if first.unattended and alert:
        trigger = Trigger(
            name=alert.trigger, title=alert.title, scheduled=alert.scheduled, alerts=alert.alerts
        )
    return Request(
        text=first.text,
        material="\n\n".join(filter(None, [notes, first.material + heard.briefing])),
        channel=first.place.channel,
        at=moment(int(first.at)),
        sources=() if trigger else (*first.sources, *["note"] * bool(notes)),
        person=None if trigger else first.person,
        trigger=trigger,
    )


def definition_of(spec: ToolSpec) -> ToolDefinition:
    """The stored prompt has each tool as it was offered. What Nod added to its description is taken off again."""
    parts = MARKED.fullmatch(spec.description)
    assert parts
    return ToolDefinition(
        name=spec.name,
        description=parts[1],
        read_only=parts[3] == MARKS["read-only"] or spec.name in TOOLSET_READS,
        has_undo="undo" in (parts[2] or ""),
        has_check="check" in (parts[2] or ""),
        parameters=spec.parameters,
    )


def was_approved(call: Call) -> bool:
    """A grant, or a rule that lets a whole plan run, counts as an approval."""
    permits = {start.permit.kind for start in call.starts if start.permit}
    return bool((call.card and call.card.approved) or "grant" in permits or (call.of_plan and call.starts))
