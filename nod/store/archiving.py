"""Moving chained audit records out of Redis.

A file is written, read back and checked. Only then does one atomic step record it and remove its records.
A kill in between leaves a file that Redis does not know, and the next run takes that up.
"""

import fcntl
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from nod.audit import archive as files
from nod.audit.archive import Archive
from nod.audit.chain import GENESIS, BrokenArchive, Entry, first_fault, position
from nod.errors import SetupError, StoreUnavailable
from nod.files import sync
from nod.store import keys
from nod.store.audit import archive_of, chain_all, entries_after, last_hashed
from nod.store.connection import Command, Store

FILE_BYTES = 8_000_000  # of records, before compression

# The last hash stays, for the next record to be chained to. Trimming comes first: a full Redis lets a script
# write only once it has changed something.
RECORD = """
if cjson.decode(redis.call('GET', KEYS[3]) or '{"files":0}').files ~= tonumber(ARGV[1]) then return 0 end
redis.call('XTRIM', KEYS[1], 'MINID', ARGV[3])
redis.call('XDEL', KEYS[1], ARGV[3])
redis.call('XTRIM', KEYS[2], 'MINID', ARGV[3])
redis.call('SET', KEYS[3], ARGV[2])
return 1
"""


def archive(store: Store, folder: Path, until: datetime | None = None) -> Archive:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(PermissionError):  # someone else's, so the folder is not new
        sync(folder.parent)
    with (folder / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(StoreUnavailable):  # a full Redis needs archiving most
            chain_all(store)
        known, sealed = placed(store, folder), last_hashed(store)
        known.require_files()
        if not known.files:  # remember the folder, even if no record is old enough yet
            with suppress(StoreUnavailable):  # a full Redis takes it with the first file
                _record(store, known, known)
        while True:
            if not known.next_file.exists():
                if not (batch := list(_batch(store, known, sealed, until))):
                    return known
                _require_chain(known, batch)
                files.write(known.next_file, batch)
            known = _take_up(store, known)


def placed(store: Store, folder: Path) -> Archive:
    """A new place is recorded only if the whole archive is there."""
    before = archive_of(store)
    known = before.model_copy(update={"folder": folder.resolve()})
    if before.files and known != before:
        if fault := first_fault(known.after((0, 0)), GENESIS):
            raise BrokenArchive(f"The archive in {folder} is not whole. {fault}")
        _record(store, before, known)
    return known


def catch_up(store: Store, folder: Path) -> None:
    """A restored Redis takes up the files that were written after its backup. Raises if any may be left."""
    try:
        known = _take_up_later(store, placed(store, folder))
        if known.files:
            next(files.read(known.file(known.files)))  # or this is not the folder, or not its disk
        if max(known.folder.glob(files.NAMES), default=known.next_file) > known.next_file:
            raise BrokenArchive(f"{known.next_file} is missing, though later files are there.")
    except OSError as error:
        raise BrokenArchive(f"The audit archive in {folder} cannot be read: {error.strerror}.") from None


def _take_up_later(store: Store, known: Archive) -> Archive:
    while known.next_file.exists():
        found = list(files.read(known.next_file))
        _require_chain(known, found)
        held = list(_held(store, known, position(found[-1].id)))
        if [(each.id, each.record) for each in held] != [
            (each.id, each.record) for each in found[: len(held)]
        ]:
            raise _foreign(known)
        # Put back first, so that the streams count every record of the archive, and go on after its last.
        hashed, lacking = last_hashed(store), found[len(held) :]
        if lacking and any(entries_after(store, position(lacking[0].id))):
            raise _foreign(known)
        commands: list[Command] = [("XADD", keys.AUDIT, each.id, "r", each.record or b"") for each in lacking]
        unhashed = (each for each in found if position(each.id) > hashed)
        commands += [("XADD", keys.AUDIT_CHAIN, each.id, "h", each.hash or b"") for each in unhashed]
        store.together(*commands)
        known = _take_up(store, known)
    return known


def _held(store: Store, known: Archive, last: tuple[int, int]) -> Iterator[Entry]:
    for entry in entries_after(store, position(known.last_id)):
        if position(entry.id) > last:
            return
        yield entry


def _batch(store: Store, known: Archive, sealed: tuple[int, int], until: datetime | None) -> Iterator[Entry]:
    size = 0
    for entry in _held(store, known, sealed):
        if size >= FILE_BYTES or (until and entry.time >= until):
            return
        size += len(entry.record or b"")
        yield entry


def _require_chain(known: Archive, entries: list[Entry]) -> None:
    if fault := first_fault(entries, bytes.fromhex(known.head)):
        raise BrokenArchive(f"Nothing from {known.next_file.name} on is archived. {fault}")


def _take_up(store: Store, known: Archive) -> Archive:
    found = list(files.read(known.next_file))
    if found != list(_held(store, known, position(found[-1].id))):
        raise _foreign(known)
    _require_chain(known, found)
    sync(known.folder)  # a run that was killed may not have
    grown = known.with_file(found)
    _record(store, known, grown)
    return grown


def _record(store: Store, before: Archive, after: Archive) -> None:
    named = (keys.AUDIT, keys.AUDIT_CHAIN, keys.AUDIT_ARCHIVE)
    store.command("EVAL", RECORD, 3, *named, before.files, after.model_dump_json(), after.last_id)
    if archive_of(store) != after:  # asked anew, since a script whose reply was lost is sent twice
        raise SetupError("Another `nod audit archive` is at work in another folder. Let only one run.")


def _foreign(known: Archive) -> BrokenArchive:
    return BrokenArchive(
        f"{known.next_file} does not hold the records that come next in this Redis. It may be of another "
        "installation, or from before a restore. Move it and the files after it elsewhere, and keep them."
    )
