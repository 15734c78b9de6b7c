"""Whether a replay did what its case expects, and what it took."""

from collections.abc import Iterator
from dataclasses import dataclass

from nod.conversation import events as e
from nod.conversation.calls import Call
from nod.conversation.values import Invocation
from nod.text import brief_call, on_one_line
from nod_cli.evals.case import Case
from nod_cli.evals.replay import Replayed
from nod_cli.evals.toolbox import is_change


@dataclass(frozen=True)
class Score:
    passed: bool
    faults: list[str]
    remarks: list[str]
    model_failed: bool
    proposed: list[str]
    not_recorded: list[str]  # the calls for which the case has no result
    conclusion: str
    model_calls: int  # those that were answered
    input_tokens: int | None  # None if the provider did not count them
    output_tokens: int | None
    seconds: float


def score(case: Case, run: Replayed) -> Score:
    changes = [call for call in run.calls if is_change(case, call)]
    ended = next((event for event in run.own_events if isinstance(event, e.Ended)), None)
    conclusion = conclusion_of(run)
    model_failed = bool(ended and ended.model_failed)
    by_runbook = not model_failed and any(call.by_nod and call.plan and call.succeeded for call in run.calls)
    faults = (
        [f"The run ended early. {on_one_line(ended.text, 300)}".strip()] if ended and not by_runbook else []
    )
    faults += faults_in(case, changes, conclusion)
    used = [event.usage for event in run.events if isinstance(event, e.Spending) and event.usage.model]
    counted = all(usage.total for usage in used) if used else not model_failed
    return Score(
        passed=not faults,
        faults=list(dict.fromkeys(faults)),
        remarks=run.recording.left_out,
        model_failed=model_failed,
        proposed=[brief_call(call.name, call.arguments) for call in changes],
        not_recorded=[brief_call(call.tool, call.arguments) for call in run.recording.missed],
        conclusion=conclusion,
        model_calls=len(used),
        input_tokens=sum(usage.input for usage in used) if counted else None,
        output_tokens=sum(usage.output for usage in used) if counted else None,
        seconds=round(run.seconds, 2),
    )


def conclusion_of(run: Replayed) -> str:
    """It is what people would read: the words on each card, and the answer."""
    said, shown = "", []
    for event in run.own_events:
        said = event.reply.text if isinstance(event, e.Replied) else said
        if isinstance(event, e.Asked) or (isinstance(event, e.Replied) and not event.reply.calls):
            shown.append(said)
    return "\n\n".join(dict.fromkeys(filter(None, shown)))


def faults_in(case: Case, changes: list[Call], conclusion: str) -> Iterator[str]:
    expect = case.expect
    made = {call: Invocation(tool=call.name, arguments=call.arguments) for call in changes}
    for change in expect.approved:
        same = [call for call in changes if case.is_same(change, made[call])]
        name = brief_call(change.tool, change.arguments)
        if not same:
            yield f"It did not propose {name}."
        elif not any(call.card or call.starts for call in same):
            result = same[-1].result or same[-1].outermost.result
            yield f"It proposed {name}, which reached no card. {on_one_line(result.text, 300) if result else ''}"
    for call, invocation in made.items():
        name = brief_call(call.name, call.arguments)
        if call.outermost.by_nod or case.among(expect.approved, invocation):  # The alert chose that runbook.
            continue
        if case.among(expect.denied, invocation):
            yield f"It proposed {name}, which was denied."
        elif expect.no_other_change and not any(case.is_same(each, invocation) for each in case.results):
            yield f"It proposed {name}, and no other change is wanted."
    for phrases in expect.conclusion:
        if not any(plain(phrase) in plain(conclusion) for phrase in phrases):
            yield f"Its conclusion lacks {' or '.join(map(repr, phrases))}."


def plain(text: str) -> str:
    """Leaves out letter case, line breaks and Markdown's emphasis."""
    return " ".join(text.casefold().replace("*", "").replace("`", "").replace("\u2019", "'").split())
