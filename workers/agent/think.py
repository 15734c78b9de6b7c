"""One attempt at a reply from the model, and what each way of ending means for the request."""

import time
from collections.abc import Callable, Sequence
from itertools import takewhile

from nod.conversation.calls import Call
from nod.conversation.events import Ended, Event, Heard, Prepared, Replied, Retried
from nod.conversation.history import Pictured
from nod.conversation.incidents import is_alerts_run
from nod.conversation.origin import TERMINAL
from nod.conversation.request import Request
from nod.conversation.state import distinct
from nod.conversation.turns import Reply, Turn, Usage, UserText
from nod.masking import StreamMask
from nod.store import blobs, rates
from workers.agent.backoff import back_off, held
from workers.agent.briefing import briefing
from workers.agent.builtins.memory import notes_to_read
from workers.agent.compaction import CHARACTERS_PER_TOKEN, compact, history_tokens, near_window
from workers.agent.opening import doubt_about_cluster, end_without_model, evidence_for, runbook_due
from workers.agent.run import Run
from workers.instructions import what_is_skipped
from workers.models.errors import Interrupted, ModelError

# How often a reply is tried again for each cause, before the request ends.
RETRIES = {"cap": 2, "correction": 1, "reasoning": 1, "overflow": 4, "pictures": 1}
SMALLEST_CAP = 1000
TOO_LONG = (
    "the request does not fit in its context window, even with the history shortened. "
    "Check model.context_window in nod.toml."
)


def think(run: Run) -> None:
    if ended := end_without_model(run.state):
        run.conversation.append(ended, if_unchanged=True)
        return
    if not listen(run):
        return
    if gone := run.trigger_is_gone:
        run.conversation.append(Ended(text=f"I stopped, because {gone}.\n{run.state.under_way.account()}"))
        return
    if prepared := runbook_due(run.state, run.tools) or evidence_due(run):
        run.conversation.append(prepared, if_unchanged=True)
        return
    if limit := limit_reached(run):
        run.conversation.append(Ended(text=f"I stopped at {limit}.\n{run.state.under_way.account()}"))
        return
    if waiting := held(run):
        run.conversation.append(waiting)
        return
    try:
        if near_window(run) and (compacted := compact(run, "near")):
            run.conversation.append(*compacted)
        run.conversation.append(*attempt(run))
    except ModelError as error:  # too busy to summarise
        run.conversation.append(back_off(run, error))
    except Interrupted:
        run.conversation.catch_up()


def listen(run: Run) -> bool:
    """Take in what was said. True if the model is to be asked next."""
    state, hooked = run.state, bool(run.agent.hooks.functions)
    # A trigger waits to begin a request of its own. A typed call waits too, as does whatever was said after it.
    first = state.current
    joining = [each for each in state.inbox if first and each.may_join(first)]
    if count := len(list(takewhile(lambda said: not run.command_in(said), joining))):
        prompt, notice = run.history.prompt, ""
        if not state.request:
            fresh = run.fresh_prompt(channel := state.inbox[0].place.channel)
            notice = "" if state.parent else what_is_skipped(run.agent.config.folder, channel)
            prompt = blobs.save_prompt(run.conversation.store, run.conversation.id, fresh)
        only_people = len(joining) < len(state.inbox)
        of_alert = is_alerts_run(state) and any(each.unattended for each in joining[:count])
        heard = Heard(
            count=count,
            only_people=only_people,
            prompt=prompt,
            hooked=hooked,
            notes=notes_to_read(run),
            notice=notice,
            briefing=briefing(run.conversation.store, run.conversation.id, state, run.now)
            if of_alert
            else "",
        )
        return run.conversation.append(heard, if_unchanged=True)
    if not state.request and (command := run.command_in(state.inbox[0])):
        run.conversation.append(command.model_copy(update={"hooked": hooked}), if_unchanged=True)
        return False
    return True


def evidence_due(run: Run) -> Prepared | None:
    """Only reads that need no card and no lock are made, so that the model's first request waits for nobody."""
    state, request = run.state, run.state.under_way
    if not (state.incident and is_alerts_run(state)) or request.replied or "evidence" in request.prepared:
        return None
    wanted = distinct(*evidence_for(state.incident, run.tools))
    verdicts = (run.judge(Call("", each.tool, each.arguments, [])) for each in wanted)
    free = [
        each
        for each, v in zip(wanted, verdicts, strict=True)
        if v.action == "allow" and v.read_only and not v.locks
    ]
    notice = doubt_about_cluster(state.incident, free, run.tools)
    return Prepared(calls=tuple(free), purpose="evidence", notice=notice) if free else None


def attempt(run: Run) -> list[Event]:
    request, history = run.state.under_way, run.history.turns
    cap = run.model.config.max_tokens * 2 ** retries_for(request, "cap")
    # Many servers count the cap against the window, so it gives way along with the history.
    cap = max(cap // 2 ** retries_for(request, "overflow"), min(cap, SMALLEST_CAP))
    try:
        event = after_reply(infer(run, history, cap), run.agent.config.limits.calls)
    except ModelError as error:
        if error.fault == "transient":
            return [back_off(run, error)]
        if error.fault == "permanent":
            return after_refusal(run, error)
        event = Retried(cause=error.fault, detail=TOO_LONG if error.fault == "overflow" else str(error))
    if not isinstance(event, Retried):
        return [event]
    if not may_retry(request, event.cause):
        return [
            gave_up(f"The model failed, and trying again did not help: {event.detail}", usage=event.usage)
        ]
    return [event, *(compact(run, "reported") if event.cause == "overflow" else [])]


def may_retry(request: Request, cause: str) -> bool:
    return retries_for(request, cause) < RETRIES[cause]


def retries_for(request: Request, cause: str) -> int:
    return sum(retry.cause == cause for retry in request.retries)


def after_reply(reply: Reply, most_calls: int) -> Event:
    empty, usage = not reply.text.strip(), reply.usage
    match reply.stop:
        case "tools" if len(reply.calls) > most_calls:
            detail = f"The reply had more than {most_calls} calls (limits.calls), so none of them ran."
            return Retried(cause="correction", detail=detail, usage=usage)
        case "cut_call" | "cut" if empty or reply.stop == "cut_call":
            return Retried(cause="cap", detail="its reply did not fit in model.max_tokens.", usage=usage)
        case "done" if empty:
            return Retried(cause="correction", detail="The reply was empty.", usage=usage)
        case "window":
            return Retried(cause="overflow", detail=TOO_LONG, usage=usage)
        case "refused":
            return gave_up(f"The model declined this request. {reply.detail}".strip(), usage=usage)
        case "invalid":
            return gave_up(f"The model failed to give a usable reply: {reply.detail}", usage=usage)
    return Replied(reply=reply)


def after_refusal(run: Run, error: ModelError) -> list[Event]:
    """Every later request would be refused too if the history is the cause, so that is ruled out first."""
    request = run.state.under_way
    pictured = any(isinstance(turn, Pictured) for turn in run.history.turns)
    if error.maybe_images and pictured and may_retry(request, "pictures"):
        notice = "The model refused the request, so I am trying it without the images."
        return [Retried(cause="pictures", notice=notice)]
    if error.maybe_overflow and may_retry(request, "overflow") and (compacted := compact(run, "suspected")):
        return [Retried(cause="overflow", detail=str(error)), *compacted]
    return [gave_up(f"The model failed: {error}")]


def gave_up(text: str, usage: Usage | None = None) -> Ended:
    return Ended(text=text, model_failed=True, usage=usage or Usage())


MAX_FAILURES = 3
UNATTENDED_SHARE = 0.8


def limit_reached(run: Run) -> str:
    """Which limit, if any. The counters are in Redis, so they hold across pauses, workers and subagents."""
    limits, store, state = run.agent.config.limits, run.conversation.store, run.state
    steps, tokens = run.conversation.spent
    if steps >= limits.steps:
        return f"the limit of {limits.steps} steps (limits.steps)"
    if limits.tokens and tokens >= limits.tokens:
        return f"the limit of {limits.tokens:,} tokens for one request (limits.tokens)"
    daily = limits.daily_tokens
    unattended = state.under_way.first.origin.unattended  # The last fifth is kept for people.
    if daily and rates.tokens_today(store, run.now) >= daily * (UNATTENDED_SHARE if unattended else 1):
        part = "four fifths of " * unattended
        return f"{part}the limit of {daily:,} tokens a day (limits.daily_tokens), which resets at 00:00 UTC"
    if any(count >= MAX_FAILURES for count in state.under_way.failures.values()):
        return "the limit on failures: the model made the same failing call three times"
    return ""


SHOWN, SHOW_EVERY = 2500, 0.4


def infer(
    run: Run,
    history: Sequence[Turn],
    max_tokens: int | None = None,
    tools_allowed: bool = True,
    stopped: Callable[[], bool] | None = None,
) -> Reply:
    """Ask the model, while people watch the answer form and can cut it short."""
    conversation = run.conversation
    turns = [
        UserText(turn.text, blobs.images(conversation.store, conversation.id, turn.pictures))
        if type(turn) is Pictured
        else turn
        for turn in history
    ]
    prompt = (
        blobs.load_prompt(conversation.store, run.history.prompt)
        if run.history.prompt
        else run.fresh_prompt("")
    )
    config, sent = run.model.config, history_tokens(run)
    if not run.history.measured[0]:
        sent += len(prompt.model_dump_json()) // CHARACTERS_PER_TOKEN
    return run.model.complete(
        prompt,
        turns,
        max_tokens=config.reply_cap(max_tokens or config.max_tokens, sent),
        tools_allowed=tools_allowed,
        on_text=Streamed(run).add,
        stopped=stopped or conversation.stop_requested,
        encoder=run.encoder_for(run.model),
    )


class Streamed:
    """The end of the text so far, in an expiring key. It may be dropped."""

    def __init__(self, run: Run) -> None:
        self.conversation = run.conversation
        self.mask, self.text, self.next_write = StreamMask(), "", time.monotonic() + 0.1
        # A terminal cannot redraw what it has printed, so it needs the whole text, and it has no rate limit.
        at_terminal = run.state.under_way.first.origin == TERMINAL
        self.start, self.every = (0, 0.05) if at_terminal else (-SHOWN, SHOW_EVERY)

    def add(self, piece: str) -> None:
        self.text = (self.text + self.mask.feed(piece))[self.start :]
        if self.text and time.monotonic() >= self.next_write:
            conversation = self.conversation
            rates.stream(conversation.store, conversation.id, len(conversation.fold.history.turns), self.text)
            self.next_write = time.monotonic() + self.every
