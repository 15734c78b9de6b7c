"""The card of a plan on hold: what is in effect, what Nod cannot tell, and what Undo would run."""

from bot.slack.views.blocks import (
    KEEP,
    LABELS,
    RETRY,
    REVIEW,
    STOP,
    UNDO,
    buttons,
    date,
    header,
    line,
    markup,
    mentions,
    small_print,
    span,
    user,
)
from bot.slack.views.call import one_line
from bot.slack.views.checks import Wording
from bot.slack.views.plan import Layout, in_a_few_words, joined, lone_title, tally
from nod.conversation.calls import Call
from nod.conversation.plans import HoldCard, Plan
from nod.data import Json
from nod.policy.plans import WENT_ON

UNDO_LINES, UNDO_CHARACTERS = 8, 400  # More than this is left to Review.


def hold_card_blocks(
    card: HoldCard, conversation: str, in_thread: bool, first: tuple[str, ...]
) -> list[Json]:
    plan = card.plan
    assert plan
    title = lone_title(plan) if plan.lone else one_line(plan.title, 140)
    if not card.open:
        return [line(span(title, "bold"), span(" was on hold. "), *decision(card))]
    undos, whole = undo_blocks(card, plan, in_thread)
    found = one_line(card.asked.why.split("Its last try: ", 1)[-1], 300) * in_thread  # a tool's result
    who = f"{mentions(first)} or another approver" if first else mentions(dict.fromkeys(card.deciders))
    return [
        header(f"On hold: {title}"),
        line(span(in_effect(plan), "bold"), span(f"Nod cannot tell whether {doubt(plan, in_thread)}.")),
        *[markup(f"♻️ {WENT_ON} Check first.")] * plan.restored,
        joined(undos),
        *[small_print(f"Last try: {found}")] * bool(found),
        markup(f"It keeps its locks and waits for {who}."),
        buttons(conversation, card.asked.id, KEEP, UNDO, RETRY, *[REVIEW] * (not whole), menu=[STOP]),
    ]


def decision(card: HoldCard) -> list[Json]:
    if not (vote := card.decision):
        return [span("It was then stopped.")]
    return [user(vote.person.id), span(f" chose {LABELS[vote.tap.action]}, "), date(vote.at), span(".")]


def changes(steps: list[Call]) -> str:
    """This card numbers no step."""
    return in_a_few_words(steps) or (tally(steps) if steps[1:] else steps[0].name)


def in_effect(plan: Plan) -> str:
    return f"In effect: {changes(plan.in_effect or [plan.step_of(undo) for undo in plan.rollback_calls])}. "


def doubt(plan: Plan, in_thread: bool) -> str:
    step = plan.setback
    return (Wording(step, in_thread).wanted if step and step.check else "") or "it worked"


def undo_blocks(card: HoldCard, plan: Plan, in_thread: bool) -> tuple[list[Json], bool]:
    """Also returns whether they show every undo whole."""
    if not (undos := plan.rollback_calls):
        return [line(span("Undo has nothing to run, and only ends the plan."))], True
    layout, lead = Layout(card, in_thread), [span("Undo runs", "bold"), span(": ")]
    listed = list(layout.listed(undos, lambda _: ""))
    blocks = [*layout.common("undo"), *listed]
    lines = joined(blocks)["elements"]
    text = "\n".join("".join(each["text"] for each in part["elements"]) for part in lines)
    if whole := len(text) <= UNDO_CHARACTERS and text.count("\n") < UNDO_LINES:
        listed[0]["elements"][0]["elements"][:0] = lead
        blocks = [*listed, *layout.common("undo")]
    else:
        blocks = [line(*lead, span(f"{tally(undos)}. Review shows them whole."))]
    if bare := [step for step in plan.in_effect if step not in plan.undos]:
        blocks.append(line(span(f"No undo for {changes(bare)}.", "bold")))
    return blocks, whole
