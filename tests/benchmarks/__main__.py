"""Measure Nod against its peers and at scale."""

import argparse
import importlib
import json
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.benchmarks import document
from tests.benchmarks.machine import hardware
from tests.benchmarks.model import running_model
from tests.benchmarks.places import CACHE
from tests.benchmarks.tables import tables

PARTS = [
    "compare",
    "plan",
    "start-up",
    "hook",
    "logs",
    "waiting",
    "concurrent",
    "thousand",
    "burst",
    "alerts",
    "runbook",
    "memory",
    "long-thread",
    "year",
    "second-worker",
    "slack-calls",
    "prompt-cache",
    "kubernetes",
    "large-cluster",
]


def saved(part, quick):
    return CACHE / ("quick-results" if quick else "results") / f"{part}.json"


def run(part, quick):
    module = importlib.import_module(f"tests.benchmarks.parts.{part.replace('-', '_')}")
    print(f"\n{part}: {module.__doc__}", flush=True)
    file, started = saved(part, quick), time.monotonic()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # so that a failure leaves no older result to be written up
    with tempfile.TemporaryDirectory() as folder, running_model(Path(folder)) as model:
        result = module.measure(model, quick) | {"quick": quick, "hardware": hardware()}
    file.write_text(json.dumps(result, indent=1))
    shown = tables(result, with_targets=True)
    print(f"\n{shown}\n\nTook {time.monotonic() - started:.0f} s. Saved as {file}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all), or none"
    )
    parser.add_argument("--quick", action="store_true", help="at a reduced size")
    parser.add_argument("--write", action="store_true", help="redraw docs/performance.md from saved results")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, "none"}:
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if sys.platform != "linux":
        parser.error("the benchmarks read /proc, so they need Linux")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the children are ended too
    failed = []
    for part in [part for part in options.parts or PARTS if part != "none"]:
        try:
            run(part, options.quick)
        except Exception:
            traceback.print_exc()
            failed.append(part)
    if options.write:
        files = [saved(part, options.quick) for part in PARTS]
        if not (results := {file.stem: json.loads(file.read_text()) for file in files if file.exists()}):
            sys.exit("There are no saved results to write.")
        document.write(results)
    if failed:
        sys.exit(f"Did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
