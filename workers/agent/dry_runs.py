"""The operator's code that runs before a call does: previews, and a tool's own undo and check."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from nod.conversation.calls import Call
from nod.conversation.events import Previewed, Previewing
from nod.conversation.values import Preview
from nod.policy.gate import MAX_STARTS, PREVIEW_GIVEN_UP
from workers.agent.run import Run

A = TypeVar("A")
T = TypeVar("T")
AT_ONCE = 16


def dry_run(run: Run, calls: Sequence[Call], work: Callable[[], T]) -> T | None:
    """The attempt is stored first, so that code which kills its worker is not run for ever.

    Returns None if something came in meanwhile, which the planner must see first.
    """
    ids, revision = tuple(call.id for call in calls), run.state.revision
    if not run.conversation.append(Previewing(calls=ids), if_unchanged=True):
        return None
    found = work()
    run.conversation.append(Previewed(calls=ids))
    return found if run.state.revision == revision + 2 else None


def given_up(call: Call) -> bool:
    return call.dry_runs > MAX_STARTS


def in_parallel(work: Callable[[A], T], items: Iterable[A]) -> list[T]:
    with ThreadPoolExecutor(AT_ONCE) as threads:
        return list(threads.map(work, items))


def preview_of(run: Run, call: Call) -> Preview | None:
    """A plan has none of its own, even if it is one call of a tool that has."""
    if call.plan or not run.tool(call).has_preview:
        return None
    return PREVIEW_GIVEN_UP if given_up(call) else run.tool(call).preview(call.arguments)
