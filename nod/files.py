"""Files: a path as an operator wrote it, and a write that must outlast a kill or a power cut."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nod.errors import SetupError


def written_path(setting: str, written: str) -> Path:
    """An empty one, as from a shell variable that is not set, would pass for the current folder."""
    if not written.strip():
        raise SetupError(f"{setting} is empty. Give a path.")
    try:
        return Path(written).expanduser()
    except RuntimeError:
        raise SetupError(f"{setting}: no home folder is known for {written.partition('/')[0]}.") from None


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
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
