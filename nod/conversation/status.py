"""What a call waits for. The card, the progress message, the terminal and the API each put this into words."""

from enum import StrEnum, auto

from nod.conversation import events as e
from nod.conversation.calls import Call, Status


class WaitsFor(StrEnum):
    """The API shows these values."""

    APPROVAL = auto()
    EDIT_CHECK = auto()  # A worker has yet to judge an approver's edit.
    EARLIER_CALLS = auto()
    UNFREEZE = auto()
    LOCK = auto()
    REPLICAS = auto()
    SLACK = auto()  # It must say who a requester is. A client's call has none.
    WORKER_WITH_TOOL = auto()
    WORKER = auto()
    CLIENT = auto()
    RESULT = auto()  # The call is running.
    NEXT_TRY = auto()
    DECISION = auto()  # Its plan is on hold.
    ANSWER = auto()
    SUBAGENT = auto()
    TIME = auto()
    WITHDRAWAL = auto()  # It was stopped or denied, and a worker has yet to record that.


def obstacle(event: e.Obstacle) -> WaitsFor:
    match event:
        case e.Held():
            return WaitsFor.UNFREEZE
        case e.Queued():
            return WaitsFor.LOCK
        case e.Stalled():
            return WaitsFor(event.on)
        case e.Deferred():
            return WaitsFor.WORKER_WITH_TOOL


def waits_for(call: Call) -> WaitsFor | None:
    """Returns None once the call has its result."""
    if call.result:
        return None
    if call.status is Status.DENIED or (call.stopped and not call.starts):
        return WaitsFor.WITHDRAWAL
    if call.obstacle:
        return obstacle(call.obstacle)
    match call.status:
        case Status.ASKED:
            return WaitsFor.APPROVAL
        case Status.EDITED:
            return WaitsFor.EDIT_CHECK
        case Status.ON_HOLD if call.hold and call.hold.open:
            return WaitsFor.DECISION
        case Status.ON_HOLD:
            return WaitsFor.WORKER
        case Status.CHECKING:
            return WaitsFor.NEXT_TRY
        case Status.SUSPENDED if not call.answer:
            return WaitsFor.SUBAGENT if call.child else WaitsFor.ANSWER if call.is_question else WaitsFor.TIME
    if call.starts:
        return WaitsFor.RESULT
    if call.calls_ahead:
        return WaitsFor.EARLIER_CALLS
    return WaitsFor.CLIENT if call.run_by_client else WaitsFor.WORKER
