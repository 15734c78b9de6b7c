"""Files and crashes: writing one that outlasts a kill or a power cut, and reading a log that met one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

UNPRINTED = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f]+")
CHARACTERS_PER_HOLE = 40  # random bytes have about 11 for each


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, and only its owner can read it."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync(path.parent)


def sync(folder: Path) -> None:
    with opened(folder) as descriptor:
        os.fsync(descriptor)


@contextmanager
def opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def without_nuls(text: str) -> str | None:
    """A crash or a rotation leaves runs of NULs in a log. Returns None if there are too many for a text."""
    if "\0" not in text:
        return text
    rest, holes = UNPRINTED.subn("", text)
    return rest if holes * CHARACTERS_PER_HOLE <= len(rest) else None
