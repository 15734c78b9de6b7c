"""The limits on a request. The counters are in Redis, so they hold across pauses, workers and subagents."""

from workers.agent.run import Run
from workers.journal import keys
from workers.journal.store import patiently

MOST_FAILURES = 3


def limit_reached(run: Run) -> str:
    """Its name, or nothing."""
    limits, store, state = run.agent.config.limits, run.conversation.store, run.state
    steps, tokens = run.conversation.spent
    if steps >= limits.steps:
        return f"the limit of {limits.steps} steps (limits.steps)"
    if limits.tokens and tokens >= limits.tokens:
        return f"the limit of {limits.tokens:,} tokens for one request (limits.tokens)"
    daily = limits.daily_tokens
    if daily and int(patiently(lambda: store.command("GET", keys.spent_on(run.now))) or 0) >= daily:
        return f"the limit of {daily:,} tokens a day (limits.daily_tokens), which resets at 00:00 UTC"
    if any(count >= MOST_FAILURES for count in state.under_way.failures.values()):
        return "the limit on failures: the model made the same failing call three times"
    return ""
