"""./run chaos"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import get_args

from nod.config.schema import ModelConfig
from tests.chaos.installation import ROOT, Installation
from tests.chaos.storm import Storm
from tests.chaos.upgrade import RELEASES, leave_work_from
from tests.chaos.verdict import judge

TRANSPORTS = ("http", "socket")
DIALECTS = get_args(ModelConfig.model_fields["provider"].annotation)


def main():
    parser = argparse.ArgumentParser(
        "./run chaos", description="Run Nod under faults, and judge what it did."
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200, help="kills, freezes and failovers")
    parser.add_argument("--dialect", nargs="+", choices=DIALECTS, default=DIALECTS, help="one round for each")
    parser.add_argument(
        "--transport", nargs="+", choices=TRANSPORTS, default=TRANSPORTS, help="taken in turn"
    )
    parser.add_argument(
        "--upgrade",
        action=argparse.BooleanOptionalAction,
        default=True,
        help=f"begin a round on each release: {', '.join(map(str, RELEASES))}",
    )
    parser.add_argument("--source", type=Path, default=ROOT, help="the source tree to run")
    options = parser.parse_args()
    if options.conversations < 1 or options.faults < 0:
        parser.error("--conversations must be 1 or more, and --faults 0 or more")
    if not (options.source / "workers").is_dir():
        parser.error(f"{options.source} does not hold Nod's source")

    options.releases = []
    for release in RELEASES if options.upgrade else ():
        if why := release.why_missing:
            print(f"An upgrade is skipped: {why}.")
        elif len(options.releases) == len(options.dialect):
            print(f"The upgrade from {release} is skipped: it needs a round of its own, so add a --dialect.")
        else:
            options.releases.append(release)

    folder, began = Path(tempfile.mkdtemp(prefix="nod-chaos-")), time.monotonic()
    print(f"Seed {options.seed}. Logs are in {folder}, and stay there if the run fails.", flush=True)
    dice = random.Random(options.seed)
    dialects, transports = (dice.sample(given, len(given)) for given in (options.dialect, options.transport))
    passed = [
        play_round(options, folder, number, dialect, transport)
        for number, (dialect, transport) in enumerate(zip(dialects, cycle(transports)))
    ]
    print(f"\n{'Passed' if all(passed) else 'FAILED'} in {time.monotonic() - began:.0f} s.")
    if all(passed):
        shutil.rmtree(folder)
    return 0 if all(passed) else 1


def play_round(options, folder, number, dialect, transport):
    """An installation of its own takes an even share of the conversations and faults. Returns whether it passed."""
    rounds = len(options.dialect)
    conversations, faults = (len(range(number, n, rounds)) for n in (options.conversations, options.faults))
    print(f"\nRound {number + 1} of {rounds}: {dialect}, {transport}", flush=True)
    (folder := folder / f"round-{number + 1}").mkdir()
    source = options.source.resolve()
    with Installation(folder, source, provider=dialect, socket=transport == "socket") as world:
        storm = Storm(world, f"{options.seed}/{number}")
        if number < len(options.releases):
            print(leave_work_from(options.releases[number], world, storm.dice), flush=True)
        storm.blow(conversations, faults)
        verdict = judge(world, patience=240)  # Redraws that can wait go out a few in each minute.
    print(f"{storm}\n\n{verdict}", flush=True)
    return verdict.passed


if __name__ == "__main__":
    sys.exit(main())
