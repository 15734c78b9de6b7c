"""Waiting for a model that is busy or failing. A wait is a stored timer, which holds no worker.

Where the wait would be too long, a fallback model takes over the request.
"""

import random
from collections.abc import Sequence
from typing import Literal

from nod.conversation.events import Ended, Retried
from nod.store import rates
from workers.agent.run import Run
from workers.models.errors import ModelError

FAILURES_RETRIED = 6  # a busy model's answers do not count: they cost nothing, and they pass
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 0.4, 30, 3600
LONGEST_PAUSE = 60  # one run's long Retry-After may be due to its own size, so others then ask again
WAIT_WORTH_TELLING = 10
RATE_LIMITED = "The model's provider is limiting the rate of requests (HTTP 429)."


def held(run: Run) -> Retried | Ended | None:
    """A rate limit is the account's, so one that any run met, on any worker, holds for all."""
    seconds = run.conversation.model_pauses.get(run.model.id, 0) - run.now
    return wait(run, RATE_LIMITED, seconds, "held") if seconds > 0 else None


def hold_others(run: Run, error: ModelError) -> None:
    if error.status == 429:
        rates.pause_model(
            run.conversation.store, run.model.id, run.now + min(error.retry_after or 1, LONGEST_PAUSE)
        )


def back_off(run: Run, error: ModelError) -> Retried | Ended:
    hold_others(run, error)
    return wait(run, str(error), error.retry_after or 0, "answered" if error.busy else "")


def wait(run: Run, detail: str, floor: float, busy: Literal["", "answered", "held"]) -> Retried | Ended:
    earlier = [retry for retry in run.state.under_way.retries if retry.cause == "transient"]
    waited = run.now - earlier[0].at if earlier else 0
    failures = [retry for retry in earlier if not retry.busy]
    config, seconds = run.model.config, delay(len(earlier), floor)
    exhausted = waited >= config.retry_for or (not busy and len(failures) >= FAILURES_RETRIED)
    if config.fallback and (exhausted or waited + seconds > min(config.fallback_after, config.retry_for)):
        told = f"The model {config.name} is unavailable, so its fallback, {config.fallback.name}, takes over this request."
        return Retried(cause="fallback", busy=busy, detail=detail, notice=told)
    if exhausted:
        return Ended(text=f"The model failed, and trying again did not help: {detail}", model_failed=True)
    return Retried(
        cause="transient",
        busy=busy,
        detail=detail,
        until=run.now + seconds,
        notice=notice(earlier, waited, seconds, bool(busy)),
    )


def delay(waits: int, floor: float) -> float:
    """Never less than the provider asked for, and spread out, so that runs do not all return at once."""
    least = max(min(FIRST_WAIT * 2.0 ** min(waits, 10), LONGEST_BACKOFF), min(floor, LONGEST_WAIT))
    return least + random.uniform(0, min(least / 2, LONGEST_BACKOFF))


def notice(earlier: Sequence[Retried], waited: float, seconds: float, busy: bool) -> str:
    if waited + seconds < WAIT_WORTH_TELLING or any(retry.notice for retry in earlier):
        return ""
    trouble = "is busy" if busy else "is not answering"
    return f"The model {trouble}. I will try again in {seconds:.0f} s, and tell you if I give up."
