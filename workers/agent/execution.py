"""The steps that take a call to its card and to its result. The gate has said which may be taken."""

import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from functools import partial
from math import inf
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from nod.audit.records import thread_link
from nod.conversation.calls import Call
from nod.conversation.events import (
    Announced,
    Asked,
    Event,
    Finished,
    Objected,
    OnHold,
    Receipt,
    Stalled,
    Started,
    UndoChanged,
)
from nod.conversation.hook_queue import hook_details
from nod.conversation.origin import SLACK
from nod.conversation.posts import ROOT
from nod.conversation.status import WaitsFor, waits_for
from nod.conversation.values import Definition, Guard, Permit, Preview, Shown, Terms
from nod.policy.checks import Hold, after_try
from nod.policy.gate import Ask
from nod.policy.rules import Verdict, with_objection, without_grant
from nod.policy.votes import with_editors_vote
from nod.store import call_refs, clients
from nod.store.connection import new_id
from nod.store.lease import NotReplicated
from nod.store.ledger import sent_as
from nod.store.server import was_up
from nod.store.trust import record_of
from workers.agent.activity import activity_in
from workers.agent.bindings import with_bindings
from workers.agent.builtins.builtin import InnerTool
from workers.agent.dry_runs import dry_run, in_parallel, preview_of
from workers.agent.opening import fetch_evidence
from workers.agent.planner import on_last_try
from workers.agent.planning import changed_undos, has_stale_check, hold_card, prepare
from workers.agent.run import Run, finished
from workers.checks.alerts import alerts_behind, read_alerts, resolved_early, vet_alerts
from workers.checks.reading import read
from workers.tools.tool import Context, Provenance, Result

# One at a time, so that a call that kills its worker does not use up the last try of another.
LAST_TRY = threading.Lock()
CONTROLLER_LAG = 5  # seconds in which a cluster records a change


def post_cards(run: Run, calls: dict[Call, tuple[Verdict, Ask]]) -> None:
    steps = {step: own for verdict, _ in calls.values() for step, own in verdict.steps.items()}
    if not passes_hooks(run, (call for call in (*calls, *steps) if not call.objection)):
        return
    # An undo's preview would be of a world in which its step has not run.
    asking = (step for step, own in steps.items() if own.action == "ask" and not (step.is_undo or step.later))
    fresh = run.fresh_previews
    if unseen := [
        c for c in (*calls, *asking) if run.tool(c).has_preview and not c.plan and c.id not in fresh
    ]:
        if not (found := dry_run(run, unseen, lambda: in_parallel(partial(preview_of, run), unseen))):
            return
        run.note_previews(fresh | {call.id: preview for call, preview in zip(unseen, found, strict=True)})
    run.conversation.append(*(card(run, call, *each) for call, each in calls.items()), if_unchanged=True)


def card(run: Run, call: Call, verdict: Verdict, ask: Ask) -> Asked:
    own, terms = shown(run, call, verdict), with_objection(call, verdict).terms
    asked = Asked(
        id=new_id(),
        call=call.id,
        definition=run.tool(call).definition,
        arguments=call.arguments,
        rendered=own.rendered,
        requesters=run.state.under_way.requesters(call),
        terms=without_grant(terms) if run.state.parent or call.of_plan else terms,
        also=verdict.also,
        why=ask.why,
        client=run.state.client_call.called.client if run.state.client_call else None,
        preview=own.preview,
        difference=ask.difference,
        elsewhere=own.elsewhere,
        **of_steps(run, call, verdict),
    )
    return with_editors_vote(run.state, call, asked)


def of_steps(run: Run, call: Call, verdict: Verdict) -> dict[str, Any]:
    version = call.plan and call.plan.planned.version
    return {
        "steps": tuple(shown(run, *each) for each in verdict.steps.items()),
        "step_tools": tuple({step.name: run.tool(step).definition for step in verdict.steps}.values()),
        "record": record_of(run.conversation.store, call.name, version) if version else None,
    }


def receipts(run: Run, calls: dict[Call, tuple[Verdict, Permit]]) -> Iterator[Receipt]:
    """A runbook, or any plan that no person asked for, is shown even if it needs no card. A client has no thread."""
    request = run.state.under_way
    for call, (verdict, _) in calls.items():
        unseen = call.plan and not (
            call.approval or verdict.read_only or run.state.client_call or run.state.undoes
        )
        if unseen and (verdict.traits.runbook or request.first.origin.unattended):
            yield receipt(run, call, verdict)


def with_receipt(run: Run, event: Event) -> list[Event]:
    """A plan that goes on hold with no card gets its receipt first, which offers Undo once it is kept."""
    if isinstance(event, OnHold) and (plan := (call := run.state.calls[event.call]).plan):
        unseen = plan.rollback_calls and not (call.shown_on or run.state.client_call or run.state.undoes)
        if unseen and all(map(run.find_tool, (call, *plan.calls))):
            return [receipt(run, call, run.planner().verdict_on(call)), event]
    return [event]


def receipt(run: Run, call: Call, verdict: Verdict) -> Receipt:
    return Receipt(
        id=new_id(),
        call=call.id,
        definition=run.tool(call).definition,
        arguments=call.arguments,
        requesters=run.state.under_way.requesters(call),
        terms=Terms(approvers=()),
        **of_steps(run, call, verdict),
    )


def shown(run: Run, call: Call, verdict: Verdict) -> Shown:
    tool, conversation = run.tool(call), run.conversation
    same = (
        ()
        if verdict.read_only or call.plan
        else call_refs.duplicates(conversation.store, tool.definition.fingerprint(call.arguments))
    )
    return Shown(
        call=call.id,
        rendered="" if call.later else tool.render(call.arguments),
        preview=run.fresh_previews.get(call.id),
        elsewhere=tuple(each for each in same if each.conversation != conversation.id),
        rule=verdict.terms.rule,
        asks=verdict.action == "ask",
    )


def recheck(run: Run, call: Call) -> None:
    """The hooks go first, so that nothing slow comes between the last dry run and the start."""

    def look() -> tuple[list[UndoChanged], bool, Preview | None]:
        return changed_undos(run, call), has_stale_check(run, call), preview_of(run, call)

    if not (passes_hooks(run, [call]) and (found := dry_run(run, [call], look))):
        return
    changed, run.stale_checks[call.id], preview = found
    if not changed:
        run.note_previews({call.id: preview})
    elif call.plan:
        prepare(run, call, changed[0].why)
    else:
        run.conversation.append(*changed, if_unchanged=True)


def replicas_answer(run: Run, calls: Iterable[Call]) -> bool:
    """This comes before "started" is stored, so that a call which must wait for them can still be stopped or moved."""
    replicas = run.agent.config.workers.replicas
    if not replicas or run.conversation.write(replicas=replicas):
        return True
    if waits_for(first := next(iter(calls))) is not WaitsFor.REPLICAS:
        run.conversation.append(Stalled(call=first.id))
    return False


def unreplicated(call: Call) -> Finished:
    why = "too few of Redis's replicas acknowledged its start (workers.replicas)."
    if call.tries > 1:
        return Finished(
            call=call.id, outcome="unknown", text=f"outcome unknown. It was cut off, and not repeated: {why}"
        )
    return Finished(call=call.id, outcome="withdrawn", text=f"Not run: {why} It is safe to ask again.")


def execute(run: Run, calls: dict[Call, tuple[Verdict, Permit]]) -> None:
    """A tool runs only after "started" is stored, which it is only if its permit's guards hold."""
    unasked = (step for call, (verdict, _) in calls.items() if not call.approval for step in verdict.steps)
    if not passes_hooks(run, (call for call in (*calls, *unasked) if call.id not in run.fresh_previews)):
        return
    replicas = run.agent.config.workers.replicas
    starts = [
        Started(
            call=call.id,
            permit=permit,
            rule=verdict.terms.rule,
            repeatable=verdict.repeatable,
            replicas=replicas,
            earn=verdict.earn,
            nonce=call.client_call.claim.nonce if call.client_call and call.client_call.claim else "",
            step_tools=() if call.approval else tools_with_defaults(verdict),
            stale_check=run.stale_checks.get(call.id, False),
            fingerprint=""
            if verdict.read_only or verdict.traits.pauses or call.plan
            else run.tool(call).definition.fingerprint(call.arguments),
        )
        for call, (verdict, permit) in calls.items()
    ]
    with LAST_TRY if any(map(on_last_try, calls)) else nullcontext(), run.conversation.uninterrupted():
        try:
            if failed := run.conversation.commit(*starts, *receipts(run, calls)):
                if failed.subject == "start":
                    run.started_elsewhere.add(Guard(subject="start", name=failed.name))
                return
        except NotReplicated:
            run.conversation.append(*map(unreplicated, calls))
            return
        if replicas and run.state.client_call:
            run.conversation.write(clients.replicated(run.conversation.id))
        # A plan has nothing of its own to run: its steps come to the planner one by one. A client runs its own.
        for event in as_they_end(
            run,
            {call: verdict for call, (verdict, _) in calls.items() if not (call.plan or call.run_by_client)},
        ):
            # Only a built-in's result has guards. Storing it is its whole effect, so it can be worked out again.
            while not run.conversation.append(*with_receipt(run, event)) and isinstance(event, Finished):
                call = run.state.calls[event.call]
                event = perform(run, call, calls[call][0])


def tools_with_defaults(verdict: Verdict) -> tuple[Definition, ...]:
    """The tools of a plan's calls whose defaults a later config could change."""
    tools = {step.name: own.definition for step, own in verdict.steps.items() if own.definition}
    return tuple(tool for tool in tools.values() if '"default"' in tool.spec.model_dump_json())


def as_they_end(run: Run, calls: dict[Call, Verdict]) -> Iterator[Event]:
    if len(calls) <= 1:
        yield from (perform(run, *each) for each in calls.items())
        return
    with ThreadPoolExecutor(len(calls)) as threads:
        for done in as_completed([threads.submit(perform, run, *each) for each in calls.items()]):
            yield done.result()


def perform(run: Run, call: Call, verdict: Verdict) -> Event:
    tool = run.tool(call)
    if isinstance(tool, InnerTool):
        return tool.perform(run, call)
    held, thread = run.conversation, run.parent.state if run.state.parent else run.state
    context = Context(
        held.id,
        held.stop_requested,
        lambda: not verdict.read_only and held.frozen_now(),
        provenance(run, call),
        call.card.shown(call)[1].preview if call.card else None,
        partial(activity_in, held.store, run.state.under_way.instruction.place.channel),
        hotfix_after(run, call),
        changed=changed_before(run, call),
    )
    if call.check and call.check.until_resolved and (plan := call.of_plan):
        now = run.now
        last_try = not call.trial_of and now >= call.check_by
        listened = partial(was_up, held.store, "bot", call.starts[call.round].at, now)
        reading = read_alerts(thread, run.agent.config, context, plan.planned.at, last_try, listened)
        result = Result("ok", reading.text, doubts=alerts_behind(thread, run.agent.config))
    elif call.by_nod:
        result = fetch_evidence(tool, call.arguments, context)
    else:
        result = tool.run(call.arguments, context)
    event = finished(run, call, result, verdict.read_only)
    event = event.model_copy(update={"ended_at": run.now}) if call.of_plan else event
    if not call.check:
        return with_bindings(event, call, result)
    if not call.check.until_resolved:
        reading, now = read(call.until or call.check.until, result), run.now
    doubts = vet_alerts(call, reading, result.doubts, run.agent.config, context, now)
    resolved_at = call.check.until_resolved and thread.incident and thread.incident.resolved_at
    late = bool(call.of_plan and call.of_plan.is_late(call, resolved_at or call.starts[-1].at))
    reading = reading.model_copy(update={"early": resolved_early(thread, call), "late": late})
    tried = after_try(call, event, reading, doubts, now)
    if isinstance(tried, Finished):
        return with_bindings(tried, call, result)
    return hold_card(run, tried) if isinstance(tried, Hold) else tried


def changed_before(run: Run, call: Call) -> tuple[float, float] | None:
    steps = call.of_plan.in_effect if call.check and call.of_plan else []
    if not (steps and (last := steps[-1].result)):
        return None
    shift = time.monotonic() - run.now
    return steps[0].starts[0].at + shift, (last.ended_at or last.at) + shift


def hotfix_after(run: Run, call: Call) -> float:
    """A change made after this may be someone's fix.

    For an undo, it is the end of what that undoes. For an alert's own call, it is the earliest start in
    its episode, which may be long before Nod heard of it.
    """
    if call.is_undo and call.of_plan and (done := call.of_plan.step_of(call).result):
        return (done.ended_at or done.at) + CONTROLLER_LAG
    if run.state.undoes:
        return run.state.undoes.since + CONTROLLER_LAG
    incident = (run.parent.state if run.state.parent else run.state).incident
    if not (incident and all(each.origin.unattended for each in run.state.under_way.requesters(call))):
        return inf
    return min([incident.alert.at, *(each.since for each in incident.alerts.values() if each.since)])


def provenance(run: Run, call: Call) -> Provenance:
    """The call must have started. Each try of a check has its own id, or a server might repeat its first answer."""
    state, permit = run.state, call.starts[-1].permit
    assert permit
    card = state.approvals.get(permit.approval) or run.parent.state.approvals.get(permit.approval)
    return Provenance(
        call_id=str(
            uuid5(NAMESPACE_URL, f"nod:{run.conversation.id}:{call.id}:{len(call.starts) - call.tries}")
        ),
        requesters=state.under_way.requesters(call),
        approvers=tuple(vote.person for vote in card.approved_by) if card else (),
        permit=permit.kind,
        thread_url=thread_url(run) if state.under_way.first.origin == SLACK else "",
    )


def thread_url(run: Run) -> str:
    """A slash command's thread is started by the bot, so only delivery knows where it is."""
    place, owner = run.state.under_way.instruction.place, run.state.parent
    if place.thread:
        return thread_link(place.channel, place.thread)
    roots = sent_as(run.conversation.store, owner.conversation if owner else run.conversation.id, ROOT)
    return thread_link(roots[0].channel, roots[0].ts) if roots else ""


def passes_hooks(run: Run, calls: Iterable[Call]) -> bool:
    """Stores the first objection that changes anything, for the gate to weigh."""
    if "before_tool" not in run.agent.hooks.functions:
        return True
    for call in (each for each in calls if not each.later):
        details = hook_details(run.state.under_way, call) | {"conversation": run.hooked_as}
        details["arguments"] = run.tool(call).definition.with_defaults(call.arguments)
        requesters = (person.id for person in run.state.under_way.requesters(call))
        action, reason = run.agent.hooks.objection(details, requesters) or (None, "")
        if action == "deny" or (action == "ask" and not call.objection and may_go_unasked(run.judge(call))):
            run.conversation.append(Objected(call=call.id, action=action, reason=reason))
            return False
    return True


def may_go_unasked(verdict: Verdict) -> bool:
    return verdict.action == "allow" or bool(verdict.terms.grant)


def announce(run: Run) -> None:
    """Hooks are told at least once: a worker that dies in between leaves them to be told again."""
    pending = list(run.conversation.fold.hooks.pending)
    for moment, details in pending:
        run.agent.hooks.tell(moment, details | {"conversation": run.hooked_as})
    run.conversation.append(Announced(count=len(pending)))
