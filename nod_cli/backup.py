"""`nod backup` and `nod restore`."""

import fcntl
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from nod.audit.archive import NAMES
from nod.config.environment import Environment
from nod.config.load import config_path, load_variables
from nod.errors import SetupError, StoreUnavailable
from nod.files import opened, replacing, sync
from nod.store import restoring
from nod.store.audit import archive_of
from nod.store.connection import Store
from nod.store.server import reach
from nod_cli.audit import archive_folder
from nod_cli.store import operator_store
from nod_cli.up.private_redis import RedisFailed, private_redis, staging_of, stopped_redis


def backup(file: Path) -> None:
    folder = _private_folder('Back that one up with `redis-cli -u "$REDIS_URL" --rdb FILE`.')
    dump = folder / "dump.rdb"
    if file.resolve().is_relative_to(folder.resolve()):
        raise SetupError(f"{folder} is Redis's own folder. Keep the backup elsewhere.")
    if os.path.exists(file) and not os.path.isfile(file):  # noqa: PTH110, PTH113 (never raise)
        raise SetupError(f"{file} is a folder, a pipe or a device. Name a file for the backup.")
    with operator_store() as store, opened(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # or two backups would share one dump.rdb
        restoring.snapshot(store)
        try:
            _copy(dump, file)
            archived = _copy_archive(store, copy := Path(f"{file}.audit"))
        except OSError as error:
            raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
        finally:
            dump.unlink(missing_ok=True)
    print(f"Wrote {file}. It holds every conversation, so keep it private.")
    if archived:
        print(f"Keep {copy} with it, which holds the audit archive.")


def _copy_archive(store: Store, copy: Path) -> int:
    """Returns the number of files. It follows the snapshot, so a record that has just left Redis is in one."""
    archive = archive_of(store)
    found = [path for path in map(archive.file, range(1, archive.files + 1)) if os.access(path, os.R_OK)]
    for path in found:
        copy.mkdir(mode=0o700, exist_ok=True)
        _copy(path, copy / path.name)
    if missing := archive.files - len(found):
        print(
            f"WARNING: {missing} file(s) of the audit archive in {archive.folder} cannot be read, and are left out."
        )
    return len(found)


def restore(file: Path, archive: Path | None, force: bool = False) -> None:
    """The new data is made ready in a folder of its own, and Nod does not start while that exists."""
    folder = _private_folder("Restore its snapshot, then run `nod restore --in-place` before Nod starts.")
    staging = staging_of(folder)
    _require_snapshot(file)
    _require_archive(archive)
    freezer = _freezer(folder)
    with stopped_redis(folder):
        with stopped_redis(staging):  # a restore that was killed leaves its server and its files
            for path in staging.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        try:
            # With appendonly on, Redis ignores a dump.rdb. A snapshot is a valid start of an append-only file.
            _copy(file, staging / "appendonly.aof")
            with private_redis(staging) as url:
                store = reach(url)[0]
                outcome = restoring.reconcile(store, archive_folder(store, archive), force, freezer or "")
        except (SetupError, OSError) as error:
            shutil.rmtree(staging)
            cause = "Redis cannot load it: it is damaged, or from a newer Redis."
            raise SetupError(
                f"{file} was not restored. {cause if isinstance(error, RedisFailed) else error}"
            ) from None
        if any(folder.glob("appendonly*")):
            kept = folder.rename(f"{folder}.before-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
            print(f"The data that was there is now in {kept}. Delete it when you no longer need it.")
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
        staging.rename(folder)
        sync(folder.parent)
    _tell(outcome, knows_freeze=freezer is not None)


def _freezer(folder: Path) -> str | None:
    """Returns who has frozen the present data, "" if nobody has, or None if that cannot be read."""
    if any(folder.glob("appendonly*")):
        with suppress(SetupError, StoreUnavailable), private_redis(folder) as url:
            return restoring.frozen_by(reach(url)[0])
    return None


def restore_in_place(archive: Path | None, force: bool) -> None:
    _require_archive(archive)
    with operator_store() as store:
        restoring.require_stopped(store)
        _tell(restoring.reconcile(store, archive_folder(store, archive), force))


def _private_folder(otherwise: str) -> Path:
    load_variables(config_path())
    environment = Environment.read()
    if environment.redis_url:
        raise SetupError(f"REDIS_URL is set, so Nod does not keep this Redis's files. {otherwise}")
    return environment.data_dir / "redis"


def _require_snapshot(file: Path) -> None:
    try:
        with file.open("rb") as content:
            if not content.read(6).startswith((b"REDIS", b"VALKEY")):
                raise SetupError(f"{file} is not a backup. Give a file that `nod backup` wrote.")
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None


def _require_archive(folder: Path | None) -> None:
    """A backup from before the first file cannot tell a mistyped folder from an empty archive."""
    with suppress(OSError):
        if not folder or any(folder.glob(NAMES)):
            return
    raise SetupError(f"--archive: {folder} holds no audit archive that this user can read.")


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as content, replacing(target.resolve()) as copy:
        shutil.copyfileobj(content, copy)


def _tell(outcome: restoring.Outcome, knows_freeze: bool = False) -> None:
    print(
        f"Restored, with {outcome.unfinished} unfinished conversation(s). All votes and grants are void, "
        "and each call that may have run since the backup is asked about again. Start Nod."
    )
    if outcome.frozen:
        print("Nod is frozen, as it was in the backup or just before the restore. `/nod unfreeze` ends that.")
    elif not knows_freeze:
        print(
            "Nod is NOT frozen. A freeze that began after the backup is lost: say `/nod freeze` to renew it."
        )
    if outcome.fault:
        print(f"WARNING: the audit trail is not whole. {outcome.fault}")
    else:
        print(f"The audit trail goes on from {outcome.head}")
