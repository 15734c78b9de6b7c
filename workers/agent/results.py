"""A tool's result as the model gets it: a long one is cut, and the whole is kept beside the journal."""

from workers.agent.run import Run
from workers.journal import keys
from workers.journal.calls import Call
from workers.journal.events import Finished
from workers.journal.store import patiently
from workers.tools.tool import Result


def finished(run: Run, call: Call, result: Result, read_only: bool = False) -> Finished:
    whole = f"outcome unknown. {result.text}" if result.outcome == "unknown" else result.text
    event = Finished(
        call=call.id, outcome=result.outcome, text=whole, read_only=read_only, structured=result.structured
    )
    limit = run.agent.config.tools.output_limit
    if len(whole) <= limit:
        return event
    notice = f'\n[Cut from {len(whole):,} characters. For the rest: read_output or share_output, id "{call.id}".]\n'
    half = (limit - len(notice)) // 2
    return event.model_copy(
        update={"text": whole[:half] + notice + whole[-half:], "cut": True, "whole": whole}
    )


def whole_output(run: Run, call: Call) -> str:
    assert call.result
    key = keys.output(run.conversation.id, call.id)
    stored = call.result.cut and patiently(lambda: run.conversation.store.command("GET", key))
    return stored.decode() if stored else call.result.text
