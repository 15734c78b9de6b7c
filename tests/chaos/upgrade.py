"""The released Nod begins conversations and is stopped, as docs/operating.md says. Today's must finish them."""

import io
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from dataclasses import replace

from nod.store import keys
from tests.chaos.case import Case
from tests.chaos.installation import ROOT
from tests.chaos.scenarios import RELEASED_RULES
from tests.harness.processes import until

RELEASE = "ebf5831"
NO_RELEASE = f"this copy's git history lacks the release, {RELEASE}"
# Scenarios that the release knows. The people of the first kind leave their card until it has been stopped.
WAITING = (
    *("approve", "deny, then approve too late", "a non-approver taps first", "approve two out of order"),
    *("deny the first of two", "a quorum of two", "edit", "a script pauses at two cards"),
    *("stop, then approve too late", "ask while a card waits"),
)
IN_FLIGHT = (*WAITING, "chat", "look", "look, then act", "follow up", "expire, then approve too late")


def has_release():
    asked = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True, check=False)
    return asked.returncode == 0


def leave_work_from_the_release(world, dice):
    """Returns a line that says what was left. No process runs afterwards."""
    stopped = threading.Event()
    with running_the_release(world):
        world.start(bots=2, workers=2)
        waiting = [Case(world, name) for name in WAITING]
        for case in waiting:
            case.scenario = replace(case.scenario, people=[lambda _: stopped.wait(), *case.scenario.people])
            case.begin()
        until(lambda: all(case.posts and case.thread.cards for case in waiting), 120)
        for name in dice.sample(IN_FLIGHT, len(IN_FLIGHT)):
            Case(world, name, doubles=dice.random() < 0.5).begin()
        runs = world.ledger_length() + dice.randint(1, 5)
        until(lambda: world.ledger_length() >= runs, 120)
        stop_all(world)
    assert world.redis.client.get(keys.FORMAT) == "1", "it was not the release that ran"
    in_flight = sum(not case.answered for case in world.cases) - len(waiting)
    stopped.set()
    return f"{RELEASE} left {len(waiting)} conversations waiting at a card, and {in_flight} in flight"


@contextmanager
def running_the_release(world):
    archive = subprocess.check_output(["git", "archive", RELEASE, "bot", "workers"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(source := world.folder / "release", filter="data")
    today = world.program, world.afresh, world.extra_env
    world.program, world.afresh = (sys.executable, "-m", "bot.cli"), True
    world.extra_env = {"PYTHONPATH": str(source)}
    world.configure(RELEASED_RULES)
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
