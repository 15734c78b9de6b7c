"""A message while a call waits. The model answers, with read-only tools at most, and the call stays as it is."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context

from nod.conversation.calls import Call
from nod.conversation.events import SideAnswer, SideCallsRequested
from nod.conversation.history import Pictured, as_turn, made_by_nod, without_images
from nod.conversation.request import Message
from nod.conversation.turns import Reply, ToolResult, Turn, UserText
from nod.store import journal
from workers.agent.backoff import RATE_LIMITED, held, hold_others
from workers.agent.compaction import older_part
from workers.agent.run import Run
from workers.agent.think import infer, limit_reached
from workers.models.errors import Interrupted, ModelError

PLACEHOLDER = "Not run yet: it is waiting. Answer the message that follows, with read-only tools at most."
MAX_ROUNDS = 5  # of calls, for one answer
LOOK_EVERY = 0.3  # seconds, at the waiting call, while the model answers
NO_ANSWER = (
    "I could not answer that just now. The waiting call is unchanged, and I will read this when it ends."
)
NO_COMMANDS = "A call is already waiting in this thread, so I did not run that. Use `/nod run`, or wait."
NO_MODEL = "This thread waits for the model, so I did not run that. Use `/nod run`, or say `stop` first."


class SideAnswers:
    """The model answers in another thread, so that it holds up no approved call, check or undo."""

    def __init__(self, run: Run, threads: Executor) -> None:
        self.run, self.threads = run, threads
        self.message: Message | None = None
        self.answer: Future[SideAnswer | SideCallsRequested | None] | None = None
        self.dropped = threading.Event()

    @property
    def under_way(self) -> bool:
        return bool(self.answer and not self.answer.done())

    def attend_to(self, message: Message) -> None:
        """Stores the answer if it comes within a moment. Otherwise the loop goes on, and comes back."""
        if not (self.answer and self.message is message):
            self.drop()
            self.message = message
            self.answer = self.threads.submit(copy_context().run, answer_to, self.run, message, self.is_over)
        wait([self.answer], LOOK_EVERY)
        event = None
        if self.answer.done():
            event, self.answer = self.answer.result(), None
        self.run.conversation.append(*filter(None, [event]))

    def linger(self) -> None:
        wait(filter(None, [self.answer]), LOOK_EVERY)
        self.run.conversation.catch_up()

    def drop(self) -> None:
        """The message stays in the inbox, so the model still reads it."""
        if self.answer:
            self.dropped.set()
            wait([self.answer])
            self.answer = None
            self.dropped.clear()

    def is_over(self) -> bool:
        return self.dropped.is_set() or self.run.conversation.stop_requested()


@contextmanager
def side_answers(run: Run) -> Iterator[SideAnswers]:
    with ThreadPoolExecutor(1) as threads:
        side = SideAnswers(run, threads)
        try:
            yield side
        finally:
            side.drop()


def answer_to(
    run: Run, message: Message, stopped: Callable[[], bool]
) -> SideAnswer | SideCallsRequested | None:
    """Returns None if it was cut short."""
    said, rounds = message.position, run.history.side_turns if run.state.under_way.asker is message else []
    if run.command_in(message):
        return SideAnswer(said=said, text=NO_COMMANDS if run.state.under_way.turn else NO_MODEL)
    if limit := limit_reached(run):
        return SideAnswer(said=said, text=f"{NO_ANSWER} (This request has reached {limit}.)")
    if held(run):
        return SideAnswer(said=said, text=f"{NO_ANSWER} ({RATE_LIMITED})")
    try:
        reply = side_reply(run, [as_turn(message), *rounds], stopped)
    except Interrupted:
        return None
    except ModelError as error:
        hold_others(run, error)
        return SideAnswer(said=said, text=f"{NO_ANSWER} ({error})")
    if reply.stop == "tools" and len(reply.calls) <= run.agent.config.limits.calls and may_call(rounds):
        return SideCallsRequested(said=said, reply=reply)
    text = reply.text.strip() if reply.stop in ("done", "cut") else ""
    return SideAnswer(said=said, text=text or NO_ANSWER, usage=reply.usage)


def side_reply(run: Run, question: list[Turn], stopped: Callable[[], bool]) -> Reply:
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
        return infer(run, [*history, *rest], tools_allowed=may_call(question), stopped=stopped)
    except ModelError as error:
        if error.maybe_images and any(isinstance(turn, Pictured) for turn in question):
            return side_reply(run, without_images(question), stopped)
        if error.fault not in ("overflow", "reasoning") or len(history) < 2:
            raise
    recent = history[older_part(history[:-1]) :]
    plain = (turn.model_copy(update={"raw": None}) if isinstance(turn, Reply) else turn for turn in recent)
    return infer(
        run, [as_turn(request.instruction), *plain, *rest], tools_allowed=may_call(question), stopped=stopped
    )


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
