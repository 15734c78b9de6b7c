"""What the operator's hooks have yet to be told."""

from dataclasses import dataclass, field

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.outbox import last_word
from nod.conversation.request import Request
from nod.conversation.state import State
from nod.data import Json


@dataclass
class HookQueue:
    """`Announced` counts these, so their order is part of the format."""

    pending: list[tuple[str, Json]] = field(default_factory=list)
    _told: dict[Approval, set[str]] = field(default_factory=dict)  # the stages of each unsettled card

    def apply(self, after: State, request: Request | None, event: e.Event) -> None:
        """`request` is the one that was under way before the event."""
        if isinstance(event, e.Announced):
            del self.pending[: event.count]
        elif isinstance(event, e.Posted):
            self._told[after.approvals[event.approval]] = set()
        for approval, told in list(self._told.items()):
            stages = {
                "card_posted": True,
                "card_escalated": approval.escalated,
                "card_settled": approval.settlement,
            }
            for stage in [stage for stage, reached in stages.items() if reached and stage not in told]:
                told.add(stage)
                self.pending.append((stage, card_details(approval)))
            if approval.settlement:
                del self._told[approval]
        if not (request and request.hooked and isinstance(event, e.Replied | e.Ended | e.Finished)):
            return
        if (
            isinstance(event, e.Finished)
            and (call := after.calls[event.call]).starts
            and not (call.plan and call.plan.lone)
        ):
            result = {"outcome": event.outcome, "result": event.text}
            self.pending.append(("after_tool", hook_details(request, call) | result))
        if not after.request:
            failure = "stopped" if request.stopped_by else "failed"
            outcome = (
                event.outcome
                if isinstance(event, e.Finished)
                else "answered"
                if isinstance(event, e.Replied)
                else failure
            )
            self.pending.append(
                ("run_ended", hook_details(request) | {"outcome": outcome, "text": last_word(event)})
            )


def hook_details(request: Request, call: Call | None = None) -> Json:
    about = {"tool": call.name, "arguments": call.arguments} if call else {}
    return {"requester": request.instruction.person.id, "channel": request.instruction.place.channel} | about


def card_details(approval: Approval) -> Json:
    return {
        "approval": approval.asked.id,
        "link": approval.link,
        "tool": approval.call.name,
        "arguments": approval.asked.arguments,
        "requester": approval.requester.id,
        "approvers": list(approval.deciders),
        "outcome": approval.settlement,
        "decided_by": [
            vote.person.id for vote in ([approval.denial] if approval.denial else approval.approved_by)
        ],
        "channel": approval.place.channel,
    }
