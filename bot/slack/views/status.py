"""What a call waits for, in the words that its card and the progress message share."""

from bot.slack.views.blocks import mention, moment
from nod.conversation.calls import Call
from nod.conversation.events import Deferred, Held
from nod.conversation.status import WaitsFor, waits_for

WORDS = {
    WaitsFor.APPROVAL: "✋ Waiting for approval on a card of its own.",
    WaitsFor.EDIT_CHECK: "⏳ Waiting for a free worker to check the edit.",
    WaitsFor.EARLIER_CALLS: "⏸️ Waiting for the calls before it.",
    WaitsFor.UNFREEZE: "🧊 Held, because Nod is frozen. {who} asked for the freeze; `/nod unfreeze` ends it.",
    WaitsFor.LOCK: "🔒 Waiting for a lock.",
    WaitsFor.REPLICAS: "⏳ Waiting for Redis's replicas, of which too few answer.",
    WaitsFor.SLACK: "⏳ Waiting for Slack to confirm that its requesters may still use Nod.",
    WaitsFor.WORKER_WITH_TOOL: "⏳ Waiting for a worker that has `{tool}`, until {until}.",
    WaitsFor.WORKER: "⏳ Waiting for a free worker to start it.",
    WaitsFor.CLIENT: "⏳ Waiting for the client to start it.",
    WaitsFor.RESULT: "⏳ Running `{tool}`…",
    WaitsFor.NEXT_TRY: "⏳ Checking until it passes, or until {until}.",
    WaitsFor.DECISION: "✋ On hold. Nod cannot tell whether the change worked, and runs nothing until someone decides.",
    WaitsFor.ANSWER: "✋ Waiting for an answer.",
    WaitsFor.SUBAGENT: "⏳ Subagents are at work.",
    WaitsFor.TIME: "⏸️ Waiting until {until}.",
    WaitsFor.WITHDRAWAL: "⏹️ Stopped. It will not run.",
}


def status_line(call: Call) -> str:
    """A step of a plan is named by its place in that. A call that has ended has no status."""
    if not (status := waits_for(call)):
        return ""
    obstacle, until = call.obstacle, call.suspension.until if call.suspension else 0
    if isinstance(obstacle, Deferred):
        until = obstacle.until
    elif call.trial_of:
        return "⏳ Trying the plan's checks."
    elif call.check and call.starts[call.round :]:
        until = call.check_by
        status = WaitsFor.NEXT_TRY if status is WaitsFor.RESULT else status  # Each try would redraw it.
    elif call.of_plan and status is WaitsFor.WORKER:  # The next step starts at once.
        status = WaitsFor.RESULT
    who = mention(obstacle.by) if isinstance(obstacle, Held) else ""
    sign, words = WORDS[status].format(tool=call.name, who=who, until=moment(until)).split(" ", 1)
    if (plan := call.of_plan) and (plan.lone or not plan.steps[1:]):
        words = "Undoing it. " * call.is_undo + words
    elif plan:
        words = (
            f"{'Undoing step' if call.is_undo else 'Step'} {plan.number(call)} of {len(plan.steps)}: {words}"
        )
    return f"{sign} {words}"
