"""Redis, and the processes that report to it."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from nod.config.environment import Environment
from nod.config.schema import Config
from nod.conversation.values import SIDES
from nod.data import Json
from nod.errors import SetupError, StoreUnavailable
from nod.store.connection import Store
from nod.store.journal import all_quarantined
from nod.store.server import (
    DURABILITY_UNKNOWN,
    EVICTION_UNKNOWN,
    NOT_DURABLE,
    check_app,
    live_processes,
    loaded_digests,
    memory,
    reach,
    setting,
    stored_format,
    trouble,
    unsuitable,
)
from nod_cli.doctor.report import Finding, Findings, failure, ok, warning
from nod_cli.doctor.schedules import check_made_in_chat
from nod_cli.up.private_redis import private_redis, visit_private_redis

NEARLY_FULL = 0.8


def check_redis(environment: Environment, bot_user: str = "", config: Config | None = None) -> Findings:
    private = not environment.redis_url
    with _address(environment) as url:
        store, info = reach(url)
        name = f"{'The private ' if private else ''}Redis {info['redis_version']}"
        if problem := unsuitable(info):
            yield failure(problem)
        elif "maxmemory_policy" in info:
            yield ok(f"{name} answers, and evicts nothing.")
        else:
            yield warning(EVICTION_UNKNOWN)
        yield _durability(store, info)
        if problem := trouble(store):
            yield failure(problem)
            return  # no process can report to it either
        yield from _room(info)
        stored_format(store)
        yield from _set_aside(store)
        if config:
            yield from _replicas(config.workers.replicas, info)
            yield from check_made_in_chat(config, store)
            yield from _out_of_date(config, store)
        if bot_user:
            check_app(store, bot_user)
        yield from _processes(store, environment)


def a_bot_may_run(environment: Environment) -> bool:
    with suppress(SetupError, StoreUnavailable), _address(environment) as url:
        return bool(live_processes(reach(url)[0], "bot"))
    return True


@contextmanager
def _address(environment: Environment) -> Iterator[str]:
    folder = environment.data_dir / "redis"
    if environment.redis_url:
        yield environment.redis_url
    elif folder.is_dir():
        with visit_private_redis(folder) as url:
            yield url
    else:  # Nod has never run, and a check should leave nothing behind
        with TemporaryDirectory() as scratch, private_redis(Path(scratch)) as url:
            yield url


def _durability(store: Store, info: Json) -> Finding:
    if "aof_enabled" not in info:
        return warning(DURABILITY_UNKNOWN)
    if not info["aof_enabled"]:
        return failure(NOT_DURABLE)
    if info.get("aof_last_write_status", "ok") != "ok":
        return failure("Redis cannot write its append-only file. Free some space on its disk.")
    sync = setting(store, "appendfsync")
    if sync == "always":
        return ok("Every write reaches the disk before it is acknowledged.")
    return warning(
        f"appendfsync is {sync or 'hidden'}, so a power cut may lose the record that a call began, "
        "and the call could run again. Set `appendfsync always`."
    )


def _room(info: Json) -> Findings:
    used, limit = memory(info)
    if limit and used >= limit * NEARLY_FULL:
        yield warning(
            f"Redis uses {used / limit:.0%} of its {limit / 1e6:,.0f} MB, and Nod stops when it is full. "
            "Run `nod audit archive`, shorten limits.retention, or give Redis more memory."
        )


def _replicas(wanted: int, info: Json) -> Findings:
    if (connected := info.get("connected_slaves", wanted)) < wanted:
        yield failure(
            f"workers.replicas is {wanted}, but Redis has {connected} replica(s), so no call can start. "
            "Bring them back, or lower it."
        )


def _set_aside(store: Store) -> Findings:
    if aside := all_quarantined(store):
        yield failure(
            f"{len(aside)} conversation(s) are set aside. Mend the cause and use `nod runs resume ID`, "
            "or use `nod runs purge ID`."
            + "".join(f"\n{id}: {cause}" for id, cause in sorted(aside.items())[:10])
        )


def _processes(store: Store, environment: Environment) -> Findings:
    live = {side: live_processes(store, side) for side in SIDES}
    if not environment.redis_url and not any(live.values()):
        yield from _room_to_start(environment)
        yield warning("No bot or worker is running yet. Start them with `nod up`.")
        return
    for side, count in live.items():
        if count:
            yield ok(f"{count} live {side}(s).")
        else:
            yield failure(f"No {side} is running against this Redis. Start `nod {side}`, or `nod up`.")


def _out_of_date(config: Config, store: Store) -> Findings:
    for side in SIDES:
        wanted = config.digest(with_code=side == "worker")
        for name, loaded in sorted(loaded_digests(store, side).items()):
            if not loaded:
                yield warning(f"The {side} {name} is of an older release, so its config is unknown.")
            elif loaded != wanted:
                what = "tool or hook code" if loaded.split()[0] == wanted.split()[0] else "a config"
                yield warning(
                    f"The {side} {name} runs with {what} that differs from the files here. "
                    "Restart it, or send SIGHUP to its `nod up`."
                )


def _room_to_start(environment: Environment) -> Findings:
    folder, host, port = environment.data_dir, environment.host, environment.port
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))  # noqa: PTH110 (never raises)
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield failure(f"Nod cannot keep data in {folder}. Set NOD_DATA_DIR to a folder you may write to.")
    try:
        socket.create_server(
            (host.strip("*"), port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        yield failure(f"The bot cannot listen on {host}:{port}: {error.strerror}. Change PORT or NOD_HOST.")
