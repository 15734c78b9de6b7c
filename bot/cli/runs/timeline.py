"""`nod runs show`."""

from bot.cli.runs.stored import Stored, load, moment, resolve
from bot.cli.runs.wording import Narrator, duration
from bot.cli.store import operator_store
from bot.cli.terminal import as_json, show
from workers.audit.trail import iso
from workers.base import Json
from workers.journal.events import Event

LONGEST = 400  # characters of one event


def show_run(written: str, json: bool) -> None:
    with operator_store() as store:
        run = load(store, resolve(store, written))
    if json:
        more = {
            "subagents": run.subagents,
            "fault": run.fault or None,
            "events": list(map(_fields, run.events)),
        }
        print(as_json(run.summary() | more))
    else:
        _print_timeline(run)


def _fields(event: Event | bytes) -> Json:
    if isinstance(event, bytes):
        return {"type": "unreadable", "stored": event.decode(errors="replace")}
    return {"type": event.type, "time": iso(moment(event.at))} | event.model_dump(mode="json")


def _print_timeline(run: Stored) -> None:
    show("Conversation {id}: {status}, asked by {requester} in {channel}".format_map(run.summary()))
    if run.fault:
        show(run.fault)
    narrator, day, before = Narrator(run.state), None, None
    for event in run.events:
        if isinstance(event, bytes):
            show(f"{'':22}{'unreadable':<11}{_shortened(event.decode(errors='replace'))}")
            continue
        when = moment(event.at)
        if day != when.date():
            show()
            show(f"{(day := when.date())} (UTC)")
        gap = "" if before is None else f"+{duration(event.at - before)}"
        show(f"{when:%H:%M:%S}  {gap:>10}  {event.type:<11}{_shortened(narrator.tell(event))}")
        before = event.at


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}… (--json has it all)"
