"""A worker's start with many tools and rules."""

import time

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.machine import megabytes

RULE = '\n[[rules]]\ntool = "inspect_{tool}"\nwhen = \'args.name == "n{number}"\'\naction = "allow"'


def measure(model, quick):
    (bare, _), (half, _), (full, peak) = (start(model, tools, tools * 4) for tools in (3, 250, 500))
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


def start(model, tools, rules):
    with installed(model, tools=tools) as nod:
        with (nod.folder / "nod.toml").open("a") as config:
            config.writelines(
                RULE.format(tool=number % (tools - 2), number=number) for number in range(rules)
            )
        times = []
        for _ in range(3):
            nod.workers[-1].kill()
            began = time.monotonic()
            nod.start(bots=0)
            times.append(time.monotonic() - began)
        return sorted(times)[1], megabytes(nod.workers[-1].pid, "VmHWM")
