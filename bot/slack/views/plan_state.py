"""How a plan stands once it has started, and what its card then offers."""

from collections.abc import Iterator

from bot.slack.views.blocks import SAVE, UNDO, buttons, context, date, line, markup, moment, span, user
from bot.slack.views.call import beginning
from bot.slack.views.checks import Wording, latest
from bot.slack.views.plan import named, numbered
from bot.slack.views.status import status_line
from nod.conversation.calls import Approval, Call
from nod.conversation.plans import Plan
from nod.conversation.status import WaitsFor, waits_for
from nod.conversation.undo_requests import UndoRequest, left_to_undo, offered_until
from nod.data import Json
from nod.drafts import can_be_saved
from nod.policy.plans import WENT_ON, verification

SETBACKS = {
    "denied": "was denied",
    "expired": "was not approved in time",
    "withdrawn": "was withdrawn",
    "invalid": "is no longer valid",
}


def state_blocks(card: Approval, in_thread: bool) -> list[Json]:
    call, plan = card.call, card.plan
    if not (plan and call.starts) or card.replaced:
        return []
    doubt = [markup(f"♻️ {WENT_ON}")] * (plan.restored and not call.succeeded)
    if not call.result:
        return [under_way(call, in_thread), *doubt]
    first = undoing(plan, plan.undo_request) or ending(call, plan, in_thread)
    return [line(*first, *effects(call, plan)), *doubt]


def under_way(call: Call, in_thread: bool) -> Json:
    step = call.innermost
    if call.stopped:
        return markup("⏹️ Stopping. No further step will start.")
    if waits_for(step) is WaitsFor.DECISION:
        return markup("✋ *On hold.* Nod cannot tell whether it worked, and asks on a card of its own.")
    trying = waits_for(step) in (WaitsFor.NEXT_TRY, WaitsFor.RESULT) and step.starts[step.round :]
    if not (step.check and trying):
        return markup(status_line(step))
    reading = latest(step)
    said = {"true": ": it is true, and must stay so", "unknown": ": it cannot tell yet"}
    found = ""
    if reading:
        found = said.get(reading.verdict) or f": {Wording(step, in_thread).shortfall(reading)}"
    return line(span("⏳ "), span("Checking", "bold"), span(f"{found}, until "), date(step.check_by))


def lead(sign: str, state: str, rest: str = ".") -> list[Json]:
    return [span(f"{sign} "), span(state, "bold"), span(rest)]


def undoing(plan: Plan, asked: UndoRequest | None) -> list[Json]:
    """What a tap on Undo did comes before how the plan itself ended."""
    if not asked or (asked.ended and not asked.outcomes):
        return []
    outcomes = set(asked.outcomes.values())
    if not asked.ended:
        sign, state = "⏳", "Undo asked for"
    elif outcomes == {"ok"}:
        sign, state = "↩️", "Partly undone" if plan.in_effect or plan.maybe_in_effect else "Undone"
    else:
        sign, state = ("⚠️", "Undo was not seen to end") if "unknown" in outcomes else ("❌", "Undo failed")
    by = " by " if outcomes == {"ok"} or not asked.ended else ". Asked for by "
    return [*lead(sign, state, by), user(asked.by.id), span(", "), date(asked.at), span(".")]


def ending(call: Call, plan: Plan, in_thread: bool) -> list[Json]:
    assert call.result
    vote = plan.hold and plan.hold.decision
    if vote and vote.tap.action == "keep":
        rest = "" if call.succeeded else " The later steps did not run."
        return [*lead("❔", "Kept", " by "), user(vote.person.id), span(f". Not verified.{rest}")]
    if call.succeeded:
        return lead("✅", "Done", f". {verification(plan)}".strip())
    if call.result.outcome == "unknown":
        return lead("⚠️", "Halted", ": one call was not seen to end, so its outcome is unknown.")
    if call.stopped or not plan.setback:
        return lead("⏹️", "Stopped")
    undos = plan.rollback_calls
    whole = undos and all(undo.succeeded for undo in undos) and not plan.in_effect
    if whole and vote and vote.tap.action == "undo":
        return [*lead("↩️", "Undone", " by "), user(vote.person.id), span(", "), date(vote.at), span(".")]
    also = ", and an undo failed" * any(undo.starts and not undo.succeeded for undo in undos)
    return lead(
        "❌", "Rolled back" if whole else "Failed", f": {cause(plan, plan.setback, in_thread)}{also}."
    )


def cause(plan: Plan, step: Call, in_thread: bool) -> str:
    if step.check and step.result and step.result.reading:
        return Wording(step, in_thread).failure(plan.before(step), step.result.reading)
    if step.hold:
        return "the check could not tell"
    what = "the check" if step.check else named(plan, [step])
    return f"{what} {SETBACKS.get(step.result.outcome, 'failed') if step.result else 'did not run'}"


def effects(call: Call, plan: Plan) -> Iterator[Json]:
    if call.succeeded and not (plan.undo_request and plan.undo_request.outcomes):
        return
    undone = [step for step in plan.steps if plan.undo_outcome(step) == "ok"]
    for label, steps in (("Still in effect", plan.in_effect), ("May be in effect", plan.maybe_in_effect)):
        if steps:
            yield span(f"\n{label}: {named(plan, steps)}.", "bold")
    if undone and (plan.in_effect or plan.maybe_in_effect):
        yield span(f"\nUndone: {named(plan, undone)}.")


def setbacks(plan: Plan) -> str:
    """What the calls that ended badly said. The state has a check's verdict, so only its error is added."""

    def told(call: Call) -> bool:
        reading = call.result and call.result.reading
        return bool(call.hold or call.stopped or (reading and reading.verdict != "unknown"))

    def name(call: Call) -> str:
        return plan.name_of(call) if numbered(plan) else f"{'The undo, ' * call.is_undo}{call.name}"

    ended = ((call, call.result) for call in plan.calls if call.result and not (call.succeeded or told(call)))
    return "\n".join(f"{name(call)}: {beginning(result.text, 8, 600)}" for call, result in ended)


def offer_blocks(card: Approval, conversation: str, in_thread: bool) -> list[Json]:
    asked = card.plan.undo_request if card.plan and not card.replaced else None
    blocks = []
    if asked and asked.ended and not asked.outcomes:
        blocks.append(line(span("↩️ "), user(asked.by.id), span(" asked to undo it. Nothing was undone.")))
    offers = [SAVE] * (in_thread and can_be_saved(card.call) and not (card.drafted or card.replaced))
    if left_to_undo(card):
        offer = (
            f"Undo is a new request, judged by the rules. It is offered until {moment(offered_until(card))}."
        )
        blocks, offers = [*blocks, context(offer)], [UNDO, *offers]
    return [*blocks, buttons(conversation, card.asked.id, *offers)] if offers else blocks
