"""The operator's files as they last loaded. `nod up` restarts a side from them, whatever is on disk by then."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

SNAPSHOT = "NOD_SNAPSHOT_FD"


def take(paths: Iterable[Path]) -> str:
    found = {}
    for path in paths:
        with suppress(OSError):  # Loading the file says what is wrong with it.
            found[str(path)] = path.read_bytes().decode("latin-1")
    return json.dumps(found)


@cache
def files() -> dict[Path, bytes]:
    """It is empty unless this process is such a restart."""
    if not (descriptor := os.environ.pop(SNAPSHOT, "")):
        return {}
    with os.fdopen(int(descriptor)) as file:
        return {Path(path): text.encode("latin-1") for path, text in json.load(file).items()}


def read(path: Path) -> bytes:
    return files()[path] if path in files() else path.read_bytes()


def has(path: Path) -> bool:
    return path in files() or (os.access(path, os.R_OK) and path.is_file())
