"""`nod audit`: export, verify and archive the audit trail."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from nod.audit.chain import Entry, iso
from nod.audit.records import thread_link
from nod.config.environment import Environment
from nod.conversation.posts import ROOT
from nod.data import Json
from nod.errors import SetupError
from nod.store import archiving, journal
from nod.store.audit import archive_of, entries, verify
from nod.store.connection import Store
from nod.store.ledger import sent_as
from nod.terminal import as_json, printable
from nod_cli.options import moment, user_id
from nod_cli.runs.stored import linked_thread
from nod_cli.store import operator_store

COLUMNS = (
    *("time", "id", "kind", "conversation", "person", "name", "channel", "text", "tool", "call", "approval"),
    *("arguments", "groups", "not_in", "verdict", "rule", "decision", "note", "reason", "outcome"),
    *("approved_by", "hash"),
)
FORMULA_STARTS = ("=", "+", "-", "@")


def export(
    since: str | None,
    until: str | None,
    person: str | None,
    tool: str | None,
    thread: str | None,
    as_csv: bool,
) -> None:
    start = None if since is None else moment("--since", since)
    end = None if until is None else moment("--until", until)
    if start and end and start >= end:
        raise SetupError("--since must be earlier than --until. A date alone means the start of that day.")
    person = None if person is None else user_id("--person", person)
    place = None if thread is None else linked_thread(thread)
    if thread is not None and not place:
        raise SetupError(
            f"--thread: {thread!r} is not a link to a Slack message. Use Copy link on one in the thread."
        )
    with operator_store() as store:
        rows: Iterable[Json] = (
            _row(entry) for entry in entries(store, start, end) if entry.record is not None
        )
        rows = _in_thread(store, rows, start, *place) if place else _with_threads(store, rows)
        wanted = (row for row in rows if _matches(row, person, tool))
        if as_csv:
            _write_csv(wanted)
        else:
            sys.stdout.writelines(f"{as_json(row)}\n" for row in wanted)


def check(head: str | None) -> bool:
    if head is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        raise SetupError("--head takes the 64 hexadecimal digits that `nod audit verify` printed.")
    with operator_store() as store:
        report = verify(store, None if head is None else bytes.fromhex(head))
    if report.fault:
        print(f"FAILED. {report.fault}")
        print(f"{report.intact} record(s) before that are intact. Last good hash: {report.head.hex()}")
        return False
    passed = head is None or report.holds_kept_head
    if passed:
        print(f"{report.intact} record(s) are intact." + (" The given head is among them." if head else ""))
    else:
        print("FAILED. The given head is not in the chain: the trail was cut short, rewritten or replaced.")
    if report.unchained:
        print(f"{report.unchained} newer record(s) are not chained yet. A running bot or worker does that.")
    print(f"Head: {report.head.hex()}")
    return passed


def archive(to: Path | None, until: str | None) -> None:
    end = None if until is None else moment("--until", until)
    with operator_store() as store:
        before = archive_of(store)
        if not (folder := archive_folder(store, to)):
            raise SetupError("Say where the archive is to lie, with --to FOLDER. Choose a disk that lasts.")
        try:
            after = archiving.archive(store, folder, end)
        except OSError as error:
            raise SetupError(f"Cannot write to {folder}: {error.strerror}. No record is lost.") from None
    print(f"Archived {after.records - before.records} record(s). {after.folder} holds {after.records}.")
    print(f"Head of the archive: {after.head}")


def archive_folder(store: Store, given: Path | None) -> Path | None:
    """Beside a Redis of the operator's own, the data folder may be a container's, which does not last."""
    if given:
        return given
    if (known := archive_of(store)).folder.is_absolute():  # as a recorded one is
        return known.folder
    environment = Environment.read()
    return None if environment.redis_url else environment.data_dir / "audit"


def _row(entry: Entry) -> Json:
    stamp = {"time": iso(entry.time), "id": entry.id.decode()}
    # The stamp leads the line, and no field of the record can replace it.
    return stamp | entry.fields | stamp | {"hash": entry.hash.hex() if entry.hash else None}


def _home(record: Json) -> str:
    return str(record.get("parent", record.get("conversation")))


def _in_thread(
    store: Store, rows: Iterable[Json], start: datetime | None, channel: str, ts: str
) -> Iterator[Json]:
    """A record without a link is placed by its conversation, or by the `purge` record that this has left."""
    link, ids = thread_link(channel, ts), {journal.of_thread(store, channel, ts)}
    unplaced = set()
    for record in (entry.fields for entry in entries(store, start)):
        if record.get("kind") == "purge":
            unplaced.discard(_home(record))
            if record.get("thread") == link:
                ids.add(_home(record))
        elif (
            record.get("kind") in ("request", "verdict", "start")
            and record.get("channel") == channel
            and "thread" not in record
        ):
            unplaced.add(_home(record))
    if lost := sum(not journal.exists(store, id) for id in unplaced):
        print(
            f"This may be incomplete: {lost} purged conversation(s) of that channel left no link to their thread. "
            "Find them with --since and --until instead.",
            file=sys.stderr,
        )
    for row in rows:
        if row.get("thread") == link or _home(row) in ids:
            yield row | {"thread": row.get("thread", link)}


def _with_threads(store: Store, rows: Iterable[Json]) -> Iterator[Json]:
    """A slash command's thread is started by the bot, so only delivery knows where it is."""

    @lru_cache(maxsize=1024)
    def started_by_bot(conversation: str) -> Json:
        roots = sent_as(store, conversation, ROOT)
        return {"thread": thread_link(roots[0].channel, roots[0].ts)} if roots else {}

    for row in rows:
        yield row if "thread" in row else row | started_by_bot(_home(row))


def _matches(row: Json, person: str | None, tool: str | None) -> bool:
    if person and person != row.get("person") and person not in (row.get("approved_by") or ()):
        return False
    return tool is None or (bool(row.get("tool")) and fnmatchcase(str(row["tool"]), tool.strip()))


def _write_csv(rows: Iterable[Json]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # An export must be exact, whatever the locale lacks.
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL)
    writer.writerow([*COLUMNS, "other", "thread"])  # a new column goes last, so that none moves
    for row in rows:
        other = {name: value for name, value in row.items() if name not in (*COLUMNS, "thread")}
        writer.writerow(
            [*(_cell(row.get(name)) for name in COLUMNS), _cell(other or None), _cell(row.get("thread"))]
        )


def _cell(value: object) -> str:
    text = "" if value is None else printable(value) if isinstance(value, str) else as_json(value)
    return f"'{text}" if unicodedata.normalize("NFKC", text).lstrip().startswith(FORMULA_STARTS) else text
