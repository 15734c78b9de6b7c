"""Where the loop meets the operator's hooks."""

from collections.abc import Iterable

from nod.conversation.calls import Call
from nod.conversation.events import Announced, Objected
from workers.agent.run import Run


def announce(run: Run) -> None:
    """At least once: a worker that dies in between leaves them to be told again."""
    happenings = list(run.state.happenings)
    for moment, details in happenings:
        run.agent.hooks.tell(moment, details | {"conversation": run.conversation.id})
    run.conversation.append(Announced(count=len(happenings)))


def passes_hooks(run: Run, calls: Iterable[Call]) -> bool:
    """Stores the first objection that changes anything, so that the plan is made again."""
    if "before_tool" not in run.agent.hooks.functions:
        return True
    for call in calls:
        details = run.state.under_way.details(call) | {"conversation": run.conversation.id}
        details["arguments"] = call.arguments | run.tool(call).definition.defaults(call.arguments)
        action, reason = run.agent.hooks.objection(details) or (None, "")
        if action == "deny" or (action == "ask" and run.judge(call).action == "allow"):
            run.conversation.append(Objected(call=call.id, action=action, reason=reason))
            return False
    return True
