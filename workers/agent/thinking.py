"""One attempt at a reply from the model, and what each way of ending means for the request."""

import random
from itertools import takewhile

from workers.agent.commands import as_command
from workers.agent.compaction import compact
from workers.agent.run import Run
from workers.journal.events import Ended, Event, Heard, Replied, Retried
from workers.journal.prompts import load_prompt, save_prompt
from workers.journal.state import Request
from workers.models.types import ModelError, Reply

# How often a reply is tried again for each cause, before the request ends.
RETRIES = {"transient": 6, "cap": 2, "correction": 1, "reasoning": 1, "overflow": 4}
LONGEST_WAIT = 3600
WAIT_WORTH_TELLING = 15
TOO_LONG = "the request does not fit in its context window, even with the history shortened."


def think(run: Run) -> None:
    state, store, config = run.state, run.conversation.store, run.agent.config
    if state.request and state.request.steps >= config.limits.steps:
        text = f"I stopped at the limit of {config.limits.steps} steps (limits.steps). Mention me to go on."
        run.conversation.append(Ended(text=text))
        return
    # A typed call waits for the request in hand to end, and so does whatever was said after it.
    if count := len(list(takewhile(lambda said: not as_command(said.text, run.tools), state.inbox))):
        prompt = state.prompt if state.request else save_prompt(store, run.fresh_prompt())
        run.conversation.append(Heard(count=count, prompt=prompt))
    elif not state.request and (command := as_command(state.inbox[0].text, run.tools)):
        run.conversation.append(command)
        return

    request = state.under_way
    cap = config.model.max_tokens * 2 ** retries_for(request, "cap")
    try:
        reply = run.agent.model.complete(load_prompt(store, state.prompt), state.history, max_tokens=cap)
        event = after_reply(reply, config.limits.calls)
    except ModelError as error:
        event = after_error(error, request, run.now)

    if not isinstance(event, Retried):
        run.conversation.append(event)
    elif retries_for(request, event.cause) >= RETRIES[event.cause]:
        text = f"The model failed, and trying again did not help: {event.detail}"
        run.conversation.append(Ended(text=text, usage=event.usage))
    else:
        run.conversation.append(event, *([compact(state)] if event.cause == "overflow" else []))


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
            return Ended(text=f"The model declined this request. {reply.detail}".strip(), usage=usage)
        case "invalid":
            return Ended(text=f"The model failed to give a usable reply: {reply.detail}", usage=usage)
    return Replied(reply=reply)


def after_error(error: ModelError, request: Request, now: float) -> Event:
    match error.fault:
        case "transient":
            backoff = 0.5 * 2 ** retries_for(request, "transient") * random.uniform(0.75, 1)
            wait = min(error.retry_after or backoff, LONGEST_WAIT)
            tell = wait >= WAIT_WORTH_TELLING and not any(retry.notice for retry in request.retries)
            notice = f"The model is not answering. I will try again in {wait:.0f} s." if tell else ""
            return Retried(cause="transient", detail=str(error), until=now + wait, notice=notice)
        case "reasoning":
            return Retried(cause="reasoning", detail=str(error))
        case "overflow":
            return Retried(cause="overflow", detail=TOO_LONG)
        case "permanent":
            return Ended(text=f"The model failed: {error}")
