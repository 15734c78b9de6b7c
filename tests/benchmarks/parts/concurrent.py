"""Many runs at once in one worker, with a model that takes 2 s."""

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import work_off
from tests.benchmarks.machine import cpu_seconds, megabytes
from tests.benchmarks.model import Plan

DELAY = 2


def measure(model, quick):
    runs, requests = (100, 3) if quick else (200, 10)
    with installed(model, concurrency=runs) as nod:
        work_off(nod, [Plan(1)])
        pids = {"the worker": nod.workers[0].pid, "Redis": nod.redis.process.pid}
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        plans = [Plan(requests - 1, delay=DELAY) for _ in range(runs)]
        seconds, _ = work_off(nod, plans)
        used = {name: cpu_seconds(pid) - before[name] for name, pid in pids.items()}
        starts = [seen["first"] for seen in model.completed(plans)]
        peak = megabytes(nod.workers[0].pid, "VmHWM")
    ideal = requests * DELAY
    figures = [
        figure(f"Time for {runs} runs of {requests} model calls", seconds, "s"),
        figure("Of that, from the first run's start to the last one's", max(starts) - min(starts), "s"),
        figure(f"Against the ideal of {ideal} s", seconds / ideal, "times", "at most", 1.25),
        figure("The worker's peak memory", peak, "MB", "under", 200),
        *(
            figure(f"CPU of {name} for each step", cpu / runs / requests * 1000, "ms")
            for name, cpu in used.items()
        ),
    ]
    return {"figures": figures}
