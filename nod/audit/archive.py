"""The older part of the audit trail: numbered files of compressed JSON lines."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from nod.audit.chain import GENESIS, BrokenArchive, Entry, position
from nod.data import Data
from nod.files import replacing

NAMES = "audit-[0-9]*.jsonl.gz"


class Archive(Data):
    """What Redis records of it, which takes the same room however large it grows."""

    folder: Path = Path()
    files: int = 0
    records: int = 0
    last_id: bytes = b"0-0"
    head: str = GENESIS.hex()

    def file(self, number: int) -> Path:
        return self.folder / f"audit-{number:06}.jsonl.gz"

    @property
    def next_file(self) -> Path:
        return self.file(self.files + 1)

    def with_file(self, entries: list[Entry]) -> "Archive":
        counts = {"files": self.files + 1, "records": self.records + len(entries)}
        last = entries[-1]
        return self.model_copy(update=counts | {"last_id": last.id, "head": (last.hash or b"").hex()})

    def require_files(self) -> None:
        for path in map(self.file, range(1, self.files + 1)):
            next(read(path), None)

    def after(self, start: tuple[int, int]) -> Iterator[Entry]:
        first = self.files
        while first > 1 and position(next(read(self.file(first))).id) > start:
            first -= 1
        last = None
        for number in range(first, self.files + 1):
            for last in read(self.file(number)):
                if position(last.id) > start:
                    yield last
        if not last or (last.id, last.hash) != (self.last_id, bytes.fromhex(self.head)):
            raise BrokenArchive(f"{self.file(self.files)} does not end at the head that Redis has recorded.")


def write(path: Path, entries: Iterable[Entry]) -> None:
    with replacing(path) as file:
        file.write(gzip.compress("".join(map(_line, entries)).encode(), compresslevel=6))


def _line(entry: Entry) -> str:
    # The record stays text, since its hash is of those very bytes.
    record = (entry.record or b"").decode(errors="surrogateescape")
    return json.dumps({"id": entry.id.decode(), "hash": (entry.hash or b"").hex(), "record": record}) + "\n"


def read(path: Path) -> Iterator[Entry]:
    """A file holds at least one entry."""
    try:
        with gzip.open(path) as lines:
            if not lines.peek(1):
                raise EOFError
            for line in map(json.loads, lines):
                position(id := line["id"].encode())
                yield Entry(id, line["record"].encode(errors="surrogateescape"), bytes.fromhex(line["hash"]))
    except FileNotFoundError:
        raise BrokenArchive(
            f"The audit archive's file {path} is missing. Put it back or, if the folder has moved, "
            "name the new one: `nod audit archive --to FOLDER`, or `--archive FOLDER` in a restore."
        ) from None
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise BrokenArchive(f"The audit archive's file {path} cannot be read: {cause}.") from None
