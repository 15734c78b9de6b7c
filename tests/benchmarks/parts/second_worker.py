"""What a second worker process adds, for runs that wait on the model."""

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import work_off
from tests.benchmarks.model import Plan


def measure(model, quick):
    count = 64 if quick else 640
    with installed(model) as nod:
        one = throughput(nod, count)
        two = throughput(nod.start(bots=0), count)
    figures = [
        figure("Runs in a second, with one worker", one),
        figure("With two", two),
        figure("Two against one", two / one, "times", "at least", 1.8),
    ]
    return {"figures": figures}


def throughput(nod, count):
    work_off(nod, [Plan() for _ in range(20)])
    nod.settle()
    return count / work_off(nod, [Plan(delay=2) for _ in range(count)])[0]
