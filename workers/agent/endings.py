"""Every way in which a call gets its result without being run."""

import json

from nod.conversation.calls import Call
from nod.conversation.events import Ended, Finished, Outcome
from nod.conversation.state import Message, Request
from nod.conversation.values import Person
from nod.data import Json
from nod.policy.rules import Verdict

MAX_STARTS = 3
UNKNOWN = (
    "outcome unknown. The worker stopped while this call was running, so it may or may not have taken "
    "effect. It was not repeated: check before trying again."
)
GIVEN_UP = (
    "outcome unknown. This call started three times and its worker stopped each time, so it was given up. "
    "It may be what stops the worker."
)


def end_without_running(call: Call, verdict: Verdict, request: Request, now: float) -> Finished | None:
    def end(outcome: Outcome, text: str, rule: int | None = None) -> Finished:
        return Finished(call=call.id, outcome=outcome, text=text, read_only=verdict.read_only, rule=rule)

    approval = call.approval
    if call.starts:  # A holder waits for the calls that it starts, so this one's worker is gone.
        if len(call.starts) >= MAX_STARTS:
            return end("unknown", GIVEN_UP)
        if not (call.starts[-1].repeatable and verdict.repeatable and still_permitted(call, verdict)):
            return end("unknown", UNKNOWN)
        return None
    if approval and (denial := approval.denial):
        note = f" Their note: {denial.tap.note}" if denial.tap.note else ""
        return end("denied", f"Denied by {denial.person.name}. It did not run.{note}")
    if halted := next((each for each in call.turn[: call.turn.index(call)] if each.halts_turn), None):
        return end(
            "withdrawn", f"Withdrawn, because the earlier call {halted.name} did not succeed. It did not run."
        )
    if verdict.action in ("invalid", "deny"):
        return end("invalid" if verdict.action == "invalid" else "denied", verdict.reason, verdict.terms.rule)
    if approval and approval.open and approval.expires_at <= now:
        return end("expired", "Expired: it was not approved in time, and did not run.")
    if verdict.action == "ask" and not (approval or call.edits) and denied_before(call, verdict, request):
        return end("denied", "This same call was denied earlier in this request, so nobody was asked again.")
    return None


def still_permitted(call: Call, verdict: Verdict) -> bool:
    """A call that has started is never asked about again, since a card would say that it had not run."""
    approval = call.approval
    if approval and not approval.asked.definition.same_as(verdict.definition):
        return False
    return verdict.action == "allow" or (
        verdict.action == "ask" and bool(approval and approval.would_meet(verdict.terms))
    )


def denied_before(call: Call, verdict: Verdict, request: Request) -> bool:
    def spelt_out(arguments: Json) -> str:
        defaults = verdict.definition.defaults(arguments) if verdict.definition else {}
        return json.dumps(arguments | defaults, sort_keys=True)

    return spelt_out(call.arguments) in (
        spelt_out(each.arguments) for each in request.denied if each.tool == call.name
    )


def end_of_wait(call: Call, said: list[Message], now: float) -> Finished | None:
    assert call.suspension
    if call.answer:
        return Finished(call=call.id, outcome="ok" if call.answer.ok else "failed", text=call.answer.text)
    if call.child:
        return None
    if call.is_question and (reply := next((each for each in said if each.at > call.suspension.at), None)):
        return Finished(
            call=call.id, outcome="ok", text=f"{reply.person.name} replied: {reply.text}", said=reply.position
        )
    if call.suspension.until > now:
        return None
    if call.is_question:
        return Finished(call=call.id, outcome="expired", text="Nobody answered in time.")
    return Finished(call=call.id, outcome="ok", text="The time has passed.")


def wind_down(request: Request, by: Person) -> Finished | Ended:
    """After a stop, each call still gets its one result, so that the thread can go on later."""
    if not (call := request.in_hand):
        return Ended(text=request.account() if any(each.starts for each in request.calls) else "")
    if call.running:
        return Finished(call=call.id, outcome="unknown", text=UNKNOWN)
    made = "".join(f"\nAlready made: {each.summary}" for each in call.made)
    return Finished(call=call.id, outcome="withdrawn", text=f"Withdrawn: stopped by {by.name}.{made}")
