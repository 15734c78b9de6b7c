"""./run chaos"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.installation import ROOT, Installation
from tests.chaos.storm import Storm
from tests.chaos.verdict import judge


def main():
    parser = argparse.ArgumentParser(
        "./run chaos", description="Run Nod under faults, and judge what it did."
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200, help="kills and freezes")
    parser.add_argument("--source", type=Path, default=ROOT, help="the source tree to run")
    options = parser.parse_args()
    if options.conversations < 1 or options.faults < 0:
        parser.error("--conversations must be 1 or more, and --faults 0 or more")
    if not (options.source / "workers").is_dir():
        parser.error(f"{options.source} does not hold Nod's source")

    folder, began = tempfile.mkdtemp(prefix="nod-chaos-"), time.monotonic()
    print(f"Seed {options.seed}. Logs are in {folder}, and stay there if the run fails.", flush=True)
    with Installation(folder, options.source.resolve()) as world:
        storm = Storm(world, options.seed)
        storm.blow(options.conversations, options.faults)
        verdict = judge(world, patience=60)
    print(f"{storm}\n\n{verdict}\n")
    print(f"{'Passed' if verdict.passed else 'FAILED'} in {time.monotonic() - began:.0f} s.")
    if verdict.passed:
        shutil.rmtree(folder)
    return 0 if verdict.passed else 1


if __name__ == "__main__":
    sys.exit(main())
