"""`nod gate --hook claude-code`. That host runs a call whose hook crashed or timed out, so both end as a denial."""

import json
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from nod_cli.clients.api import Api, GaveUp
from nod_cli.clients.asking import PARTING, Call

DEADLINE = 540.0  # the host's own is 600 s
BLOCK = 2  # the one exit status that the host takes as a denial


def answer_hook(permit: Callable[[], None]) -> int:
    try:
        try:
            permit()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        decision, reason = "allow", "Nod permits this call."
    except GaveUp as error:
        decision, reason = "deny", f"Nod did not permit this call. {error}"
    except BaseException as error:
        decision, reason = "deny", f"Nod's hook failed, so this call is denied: {error!r}"
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": decision,
        "permissionDecisionReason": reason,
    }
    with suppress(OSError):
        print(json.dumps({"hookSpecificOutput": output}), flush=True)
        return 0
    return BLOCK


def permit_tool_use(timeout: float) -> None:
    """Returns only if the call on standard input may run."""

    def overdue(*_: object) -> None:
        raise GaveUp("The time to wait ran out.")

    call = Call(Api.from_environment(timeout))
    call.heed_signals()
    signal.signal(signal.SIGALRM, overdue)  # for input that never ends, or an answer that only trickles
    signal.setitimer(signal.ITIMER_REAL, timeout + PARTING, PARTING + 1)
    request = read_event()
    with call.withdrawn_on_failure(own=True):
        call.ask_anew(request)
        call.start()
    call.api = call.api.within(PARTING)
    call.finish(True, "Handed to Claude Code, which does not report the outcome.", handed_over=True)


def read_event() -> dict[str, object]:
    try:
        event = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise GaveUp(f"The hook's input is not JSON: {error}") from None
    match event:
        case {"tool_name": str(tool), "tool_input": dict(arguments)} if (
            event.get("hook_event_name", "PreToolUse") == "PreToolUse"
        ):
            reason = f"Claude Code, working in {event['cwd']}" if event.get("cwd") else None
            return {"tool": tool, "arguments": arguments, "run_by": "client", "reason": reason}
    raise GaveUp("The hook's input is not a PreToolUse event with tool_name and tool_input.")
