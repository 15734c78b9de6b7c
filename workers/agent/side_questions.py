"""A message while a call waits. The model answers, with read-only tools at most, and the call stays as it is."""

from nod.conversation.calls import Call
from nod.conversation.events import SideAnswer, SideCallsRequested
from nod.conversation.history import Pictured, as_turn, made_by_nod, without_images
from nod.conversation.request import Message
from nod.conversation.turns import Reply, ToolResult, Turn, Usage, UserText
from nod.store import journal
from workers.agent.backoff import RATE_LIMITED, held, hold_others
from workers.agent.compaction import older_part
from workers.agent.run import Run
from workers.agent.think import infer, limit_reached
from workers.models.errors import Interrupted, ModelError

PLACEHOLDER = "Not run yet: it is waiting. Answer the message that follows, with read-only tools at most."
MAX_ROUNDS = 5  # of calls, for one answer
NO_ANSWER = (
    "I could not answer that just now. The waiting call is unchanged, and I will read this when it ends."
)
NO_COMMANDS = "A call is already waiting in this thread, so I did not run that. Use `/nod run`, or wait."
NO_MODEL = "This thread waits for the model, so I did not run that. Use `/nod run`, or say `stop` first."


def answer_side_question(run: Run, message: Message) -> None:
    usage, rounds = Usage(), run.history.side_turns if run.state.under_way.asker is message else []
    if run.command_in(message):
        text = NO_COMMANDS if run.state.under_way.turn else NO_MODEL
    elif limit := limit_reached(run):
        text = f"{NO_ANSWER} (This request has reached {limit}.)"
    elif held(run):
        text = f"{NO_ANSWER} ({RATE_LIMITED})"
    else:
        try:
            reply = side_reply(run, [as_turn(message), *rounds])
            if (
                reply.stop == "tools"
                and len(reply.calls) <= run.agent.config.limits.calls
                and may_call(rounds)
            ):
                run.conversation.append(SideCallsRequested(said=message.position, reply=reply))
                return
            text, usage = reply.text if reply.stop in ("done", "cut") else "", reply.usage
        except Interrupted:
            run.conversation.catch_up()
            return
        except ModelError as error:
            hold_others(run, error)
            text = f"{NO_ANSWER} ({error})"
    run.conversation.append(SideAnswer(said=message.position, text=text.strip() or NO_ANSWER, usage=usage))


def side_reply(run: Run, question: list[Turn]) -> Reply:
    request, history = run.state.under_way, run.history.turns
    results = [
        ToolResult(
            call.provider_id, call.result.text if call.result else placeholder(run, call), is_error=False
        )
        for call in request.turn
    ]
    if request.direct:
        waiting: list[Turn] = [
            UserText(f"[Nod] This call, typed by a person, waits: {request.turn[0].summary}")
        ]
    elif request.turn[0].by_nod:
        waiting = [made_by_nod(call, call.result) for call in request.turn]
    else:
        waiting = [*results]
    rest = [*waiting, *run.history.side_talk, *question]
    try:
        return infer(run, [*history, *rest], tools_allowed=may_call(question))
    except ModelError as error:
        if error.maybe_images and any(isinstance(turn, Pictured) for turn in question):
            return side_reply(run, without_images(question))
        if error.fault not in ("overflow", "reasoning") or len(history) < 2:
            raise
    recent = history[older_part(history[:-1]) :]
    plain = (turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) else turn for turn in recent)
    return infer(run, [as_turn(request.instruction), *plain, *rest], tools_allowed=may_call(question))


def may_call(rounds: list[Turn]) -> bool:
    return sum(isinstance(turn, Reply) for turn in rounds) < MAX_ROUNDS


def placeholder(run: Run, call: Call) -> str:
    """A card may be for a call that the history does not show: a script's, or a subagent's."""
    if (
        call.child
        and (child := journal.read(run.conversation.store, call.child).state.request)
        and child.in_hand
    ):
        return (
            f"{PLACEHOLDER} The subagent is at {child.in_hand.summary}. It said: {child.explanation[:2000]}"
        )
    if call.plan and call.starts:
        return f"{PLACEHOLDER} The plan is under way, at {call.innermost.summary}."
    return f"{PLACEHOLDER} The script is at {call.innermost.summary}." if call.inner else PLACEHOLDER
