"""A worker's start with many tools and rules."""

import time
from contextlib import ExitStack
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.machine import megabytes

RULE = '\n[[rules]]\ntool = "inspect_{tool}"\nwhen = \'args.name == "n{number}"\'\naction = "allow"'


def measure(model, quick):
    with ExitStack() as stack:
        sizes = [with_rules(stack.enter_context(installed(model, tools=tools))) for tools in (3, 250, 500)]
        turns = [[restart(nod) for nod in sizes] for _ in range(3 if quick else 9)]
        peak = megabytes(sizes[-1].workers[-1].pid, "VmHWM")
    bare, half, full = map(median, zip(*turns, strict=True))
    return {
        "figures": [
            figure("With 500 tools and 2,000 rules", full, "s", "at most", 4),
            figure("Its peak memory", peak, "MB", "under", 200),
            figure("With next to none", bare, "s"),
            figure(
                "What they add, against half as many", (full - bare) / (half - bare), "times", "at most", 2.5
            ),
        ]
    }


def with_rules(nod):
    with (nod.folder / "nod.toml").open("a") as config:
        config.writelines(
            RULE.format(tool=number % (nod.tools - 2), number=number) for number in range(nod.tools * 4)
        )
    return nod


def restart(nod):
    nod.workers[-1].kill()
    began = time.monotonic()
    nod.start(bots=0)
    return time.monotonic() - began
