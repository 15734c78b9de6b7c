"""Putting a call on a card, with its preview."""

from concurrent.futures import ThreadPoolExecutor
from difflib import unified_diff

from nod.conversation.calls import Call
from nod.conversation.events import Asked, Previewed, Previewing
from nod.conversation.values import Preview
from nod.store.journal import new_id
from workers.agent.endings import MAX_STARTS
from workers.agent.hooking import passes_hooks
from workers.agent.run import Run

PREVIEW_GIVEN_UP = Preview(
    ok=False, text="It was cut short three times, and may be what stops the worker.", digest=""
)


def ask(run: Run, calls: dict[Call, str]) -> None:
    if not passes_hooks(run, (call for call in calls if not call.objection)):
        return
    previews = dry_run(run, [call for call in calls if run.tool(call).has_preview])
    if previews is not None:
        questions = (question(run, call, why, previews.get(call)) for call, why in calls.items())
        run.conversation.append(*questions, if_unchanged=True)


def dry_run(run: Run, calls: list[Call]) -> dict[Call, Preview | None] | None:
    """None if something came in first, so that the plan must be made again."""

    def preview(call: Call) -> Preview | None:
        return PREVIEW_GIVEN_UP if call.dry_runs > MAX_STARTS else run.tool(call).preview(call.arguments)

    if not calls:
        return {}
    ids, read = tuple(call.id for call in calls), run.state.length
    if not run.conversation.append(Previewing(calls=ids), if_unchanged=True):
        return None
    with ThreadPoolExecutor(len(calls)) as threads:
        previews = dict(zip(calls, threads.map(preview, calls), strict=True))
    run.conversation.append(Previewed(calls=ids))
    only_these_two_events = run.state.length == read + 2
    return previews if only_these_two_events else None


def question(run: Run, call: Call, why: str, preview: Preview | None, difference: str = "") -> Asked:
    tool = run.tool(call)
    return Asked(
        id=new_id(),
        call=call.id,
        definition=tool.definition,
        arguments=call.arguments,
        rendered=tool.render(call.arguments),
        terms=run.judge(call).terms,
        why=why,
        preview=preview,
        difference=difference,
    )


def preview_holds(run: Run, call: Call) -> bool:
    """Asks again if the world is no longer as the approved preview showed it."""
    before = call.approval and call.approval.asked.preview
    if not before or before == PREVIEW_GIVEN_UP or not run.tool(call).recheck or call.starts:
        return True
    if (previews := dry_run(run, [call])) is None:
        return False
    after = previews[call]
    # Two failures are alike whatever they say, or a timestamp in one would ask for ever.
    if not after or (after.ok == before.ok and (not after.ok or after.digest == before.digest)):
        return True
    lines = unified_diff(
        before.text.splitlines(), after.text.splitlines(), "approved", "now", n=1, lineterm=""
    )
    difference = "\n".join(lines) or "The change is in a part of the preview that is not shown."
    asked = question(run, call, "The preview has changed since the last card.", after, difference)
    run.conversation.append(asked, if_unchanged=True)
    return False
