"""`nod up` keeps its private Redis level, by moving old audit records to the archive."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nod.errors import SetupError, StoreUnavailable
from nod.store.archiving import archive
from nod.store.audit import archive_of, holds_any_before
from nod.store.connection import Store
from nod_cli.up.child import report

KEEP, EVERY = timedelta(days=7), timedelta(days=1)
LOOK_EVERY = 600


@contextmanager
def archiving_daily(store: Store, default: Path) -> Iterator[None]:
    """An archive may be killed at any point, so nothing waits for it."""
    stopping = threading.Event()

    def keep_level() -> None:
        while not stopping.is_set():
            try:
                until = datetime.now(UTC) - KEEP
                if holds_any_before(store, until - EVERY):
                    known = archive_of(store).folder
                    archive(store, known if known.is_absolute() else default, until)
            except (SetupError, StoreUnavailable, OSError) as error:
                report(f"Nod could not archive the audit trail, which stays in Redis for now: {error}")
            stopping.wait(LOOK_EVERY)

    threading.Thread(target=keep_level, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()
