"""One attempt at a reply from the model, and what each way of ending means for the request."""

import random

from workers.agent.run import Run
from workers.journal.events import Ended, Event, Heard, Replied, Retried
from workers.journal.prompts import load_prompt, save_prompt
from workers.journal.state import Request
from workers.models.types import ModelError, Reply

# How often a reply is tried again for each cause, before the request ends.
RETRIES = {"transient": 2, "cap": 2, "empty": 1, "reasoning": 1}
TOO_LONG = "This conversation has outgrown the model's context window. Please start a new thread."


def think(run: Run) -> None:
    state, store, config = run.state, run.conversation.store, run.agent.config
    if state.request and state.request.steps >= config.limits.steps:
        text = f"I stopped at the limit of {config.limits.steps} steps (limits.steps). Mention me to go on."
        run.conversation.append(Ended(text=text))
        return
    if state.inbox:
        prompt = state.prompt if state.request else save_prompt(store, run.agent.prompt)
        run.conversation.append(Heard(count=len(state.inbox), prompt=prompt))

    request = state.under_way
    cap = config.model.max_tokens * 2 ** retries_for(request, "cap")
    try:
        event = after_reply(
            run.agent.model.complete(load_prompt(store, state.prompt), state.history, max_tokens=cap)
        )
    except ModelError as error:
        event = after_error(error, retries_for(request, "transient"), run.now)
    if isinstance(event, Retried) and retries_for(request, event.cause) >= RETRIES[event.cause]:
        event = Ended(
            text=f"The model failed, and trying again did not help: {event.detail}", usage=event.usage
        )
    run.conversation.append(event)


def retries_for(request: Request, cause: str) -> int:
    return sum(retry.cause == cause for retry in request.retries)


def after_reply(reply: Reply) -> Event:
    empty, usage = not reply.text.strip(), reply.usage
    match reply.stop:
        case "cut_call" | "cut" if empty or reply.stop == "cut_call":
            return Retried(cause="cap", detail="its reply did not fit in model.max_tokens.", usage=usage)
        case "done" if empty:
            return Retried(cause="empty", detail="its reply was empty.", usage=usage)
        case "refused":
            return Ended(text=f"The model declined this request. {reply.detail}".strip(), usage=usage)
        case "window":
            return Ended(text=TOO_LONG, usage=usage)
        case "invalid":
            return Ended(text=f"The model failed to give a usable reply: {reply.detail}", usage=usage)
    return Replied(reply=reply)


def after_error(error: ModelError, earlier: int, now: float) -> Event:
    match error.fault:
        case "transient":
            backoff = 0.5 * 2**earlier * random.uniform(0.75, 1)
            return Retried(cause="transient", detail=str(error), until=now + (error.retry_after or backoff))
        case "reasoning":
            return Retried(cause="reasoning", detail=str(error))
        case "overflow":
            return Ended(text=TOO_LONG)
        case "permanent":
            return Ended(text=f"The model failed: {error}")
