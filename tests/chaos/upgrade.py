"""A released Nod begins conversations and is stopped, as docs/backup.md says. Today's must finish them."""

import io
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tests.chaos.case import Case
from tests.chaos.clients import CLIENT, ERRANDS, ClientCase
from tests.chaos.installation import ROOT
from tests.chaos.scenarios import FORMAT_1_RULES, FORMAT_2_RULES
from tests.chaos.triggers import TRIGGER
from tests.harness.processes import until


@dataclass(frozen=True)
class Release:
    commit: str
    format: int
    packages: tuple[str, ...]
    module: str  # the one that runs `nod`
    config: str
    waiting: tuple[str, ...]  # scenarios whose people leave their card until the release has been stopped
    cardless: tuple[str, ...]  # further scenarios that it knows, which are only played in flight
    client_calls: tuple[str, ...] = ()

    def __str__(self):
        return self.commit

    @property
    def why_missing(self):
        found = subprocess.run(["git", "cat-file", "-e", self.commit], cwd=ROOT, capture_output=True)
        return f"this copy's git history lacks the release {self}" if found.returncode else ""


FIRST = Release(
    "ebf5831",
    format=1,
    packages=("bot", "workers"),
    module="bot.cli",
    config=FORMAT_1_RULES,
    waiting=(
        *("approve", "deny, then approve too late", "a non-approver taps first", "approve two out of order"),
        *("deny the first of two", "a quorum of two", "edit", "a script pauses at two cards"),
        *("stop, then approve too late", "ask while a card waits"),
    ),
    cardless=("chat", "look", "look, then act", "follow up", "expire, then approve too late"),
)
SECOND = Release(
    "951fd85e",
    format=2,
    packages=("nod", "bot", "workers", "nod_cli", "nod_demo"),
    module="nod_cli",
    config=FORMAT_1_RULES + FORMAT_2_RULES + TRIGGER + CLIENT,
    waiting=(
        *FIRST.waiting,
        *("a plan succeeds", "a plan rolls back", "two calls want a grant's last use"),
        *("an alert is fixed, and resolves", "an alert resolves by itself"),
    ),
    cardless=(*FIRST.cardless, *["a plan takes the lock that others want"] * 2),
    client_calls=tuple(ERRANDS),
)
RELEASES = (FIRST, SECOND)


def leave_work_from(release, world, dice):
    """Returns a line that says what was left. No process runs afterwards."""
    stopped = threading.Event()
    with running(release, world):
        world.start(bots=2, workers=2)
        waiting = [Case(world, name) for name in release.waiting]
        for case in waiting:
            case.scenario = replace(case.scenario, people=[lambda _: stopped.wait(), *case.scenario.people])
            case.begin()
        until(lambda: all(case.posts and case.thread.cards for case in waiting), 120)
        names = (*release.waiting, *release.cardless, *release.client_calls)
        for name in dice.sample(names, len(names)):
            kind = ClientCase if name in release.client_calls else Case
            kind(world, name, doubles=dice.random() < 0.5).begin()
        runs = world.ledger_length() + dice.randint(1, 5)
        until(lambda: world.ledger_length() >= runs, 120)
        stop_all(world)
    assert world.redis.client.get("nod:format") == str(release.format), "it was not the release that ran"
    in_flight = sum(not case.answered for case in world.cases) - len(waiting)
    stopped.set()
    return f"{release} left {len(waiting)} conversations waiting at a card, and {in_flight} in flight"


@contextmanager
def running(release, world):
    archive = subprocess.check_output(["git", "archive", release.commit, *release.packages], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(source := world.folder / release.commit, filter="data")
    today = world.program, world.afresh, world.extra_env
    world.program, world.afresh = (sys.executable, "-m", release.module), True
    world.extra_env = world.extra_env | {"PYTHONPATH": str(source)}
    world.configure(release.config)
    yield
    world.program, world.afresh, world.extra_env = today
    world.configure(world.extra_config)


def stop_all(world):
    """One of each side stops in good order. The other is killed, as when a supervisor loses patience."""
    for orderly, killed in (world.workers, world.bots):
        world.record.stopped.add(orderly)
        orderly.terminate()
        world.kill(killed)
    for process in world.processes:
        process.wait()
