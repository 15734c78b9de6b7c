"""What a person has denied stays denied for the rest of the request, in whatever form it comes back."""

from nod.conversation.calls import Approval, Call
from nod.conversation.incidents import is_alerts_run
from nod.conversation.plans import Plan
from nod.conversation.state import State
from nod.conversation.values import Invocation
from nod.policy.rules import Verdict


def denied_earlier(state: State, call: Call, verdict: Verdict, parent: State | None) -> str:
    """Why an earlier denial refuses the call, or nothing if none does."""
    if (call.card or call.edits or call.of_plan) and not is_newly_known(call):
        return ""
    request, parents = state.under_way, parent and not state.undoes and parent.request
    denied = [*request.denied, *(parents.denied if parents else ())]
    cards = (each.approval for each in (*request.calls, *(parents.calls if parents else ())))
    refused = [card for card in cards if card and card.denial]
    if verdict.action == "allow":  # A part of a denied plan may get a card of its own, but not go without.
        denied += [step for card in refused for step in steps_asked_about(card)]
    if any(map(verdict.is_same, denied)):
        return "This same call was denied earlier in this request, so nobody was asked again."
    outlines = (outline(card.call.plan, verdict) for card in refused if card.call.plan)
    if call.plan and outline(call.plan, verdict) in outlines:
        return "A plan with these same steps was denied earlier in this request, so nobody was asked again."
    for step, own in verdict.steps.items():
        if (plan := call.plan or call.of_plan) and any(map(own.is_same, denied)):
            text = f"{plan.name_of(step)} was denied earlier in this request."
            return f"The plan was refused. {text}" if call.plan else text
    return ""


def why_denied(state: State, parent: State | None, verdict: Verdict) -> str:
    """Why a rule alone does not start a change that was on a card which a person denied.

    An alert's run heeds every denial in its thread. Any other heeds its own plans that asked only as a whole.
    """
    thread = parent or state
    if is_alerts_run(thread):
        cards = [*state.approvals.values(), *thread.approvals.values()]
        denied = [each for made in thread.calls.values() if made.answer for each in made.answer.denied]
    else:
        own = (each.approval for each in (thread.request.calls if thread.request else ()))
        cards, denied = [card for card in own if card and not steps_asked_about(card)], []
    for card in cards:
        parts = (card.call, *(card.plan.steps if card.plan else ())) if card.denial else ()
        denied += [Invocation(tool=each.name, arguments=each.arguments) for each in parts]
    changes = (verdict, *(step for step in verdict.steps.values() if not step.read_only))
    repeats = any(change.is_same(each) for change in changes for each in denied)
    return "Someone has denied this change in this thread, so it asks." * repeats


def is_newly_known(call: Call) -> bool:
    """A step that takes a value from an earlier one, or whose undo does, could not be compared with its plan."""
    return bool(
        call.step and (call.step.later or call.step.undo_later) and not (call.approval or call.starts)
    )


def steps_asked_about(card: Approval) -> list[Invocation]:
    steps = (step for step in (card.plan.steps if card.plan else ()) if card.shown(step)[1].asks)
    return [Invocation(tool=step.name, arguments=step.arguments) for step in steps]


def outline(plan: Plan, verdict: Verdict) -> list[object]:
    """What a plan does, apart from its title and from how its arguments are spelt."""
    tools = {step.name: own.definition for step, own in verdict.steps.items()}
    return [
        (
            plan.name_of(call),
            tool and tool.fingerprint(call.arguments),
            call.check and call.check.model_dump(exclude={"arguments"}),
        )
        for call in plan.calls
        for tool in [tools.get(call.name)]
    ]
