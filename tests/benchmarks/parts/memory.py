"""The processes' memory over many finished runs."""

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import work_off
from tests.benchmarks.machine import megabytes
from tests.benchmarks.model import Plan

BATCHES = 10
WARM = 2  # batches, in which the bounded caches fill


def measure(model, quick):
    size = 50 if quick else 1000
    readings, seconds = {"bot": [], "worker": []}, 0
    with installed(model) as nod:
        for _ in range(BATCHES):
            seconds += work_off(nod, [Plan() for _ in range(size)])[0]
            nod.settle()
            readings["bot"].append(megabytes(nod.bots[0].pid))
            readings["worker"].append(megabytes(nod.workers[0].pid))
    figures = []
    for name, values in readings.items():
        growth = (values[-1] / values[WARM - 1] - 1) * 100
        figures += [
            figure(f"The {name} after {size * BATCHES:,} runs", values[-1], "MB"),
            figure(f"Its growth since run {size * WARM:,}", growth, "%", "at most", 5),
        ]
    figures.append(figure("Runs finished in a second", size * BATCHES / seconds))
    return {"figures": figures, "megabytes": readings}
