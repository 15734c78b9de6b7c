"""Many runs at once in one worker, with a model that takes 2 s."""

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import work_off
from tests.benchmarks.machine import cpu_seconds, megabytes
from tests.benchmarks.model import Plan


def measure(model, quick):
    return at_once(model, *((100, 3) if quick else (200, 10)), delay=2, target=1.2, memory=200)


def at_once(model, runs, requests, delay, target, memory=None):
    with installed(model, concurrency=runs) as nod:
        work_off(nod, [Plan(1)])
        pids = {"the worker": nod.workers[0].pid, "Redis": nod.redis.process.pid}
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        plans = [Plan(requests - 1, delay=delay) for _ in range(runs)]
        seconds, _ = work_off(nod, plans)
        used = {name: cpu_seconds(pid) - before[name] for name, pid in pids.items()}
        starts = [seen["first"] for seen in model.completed(plans)]
        peak = megabytes(nod.workers[0].pid, "VmHWM")
    ideal = requests * delay
    figures = [
        figure(f"Time for {runs:,} runs of {requests} model calls", seconds, "s"),
        figure("Of that, from the first run's start to the last one's", max(starts) - min(starts), "s"),
        figure(f"Against the ideal of {ideal} s", seconds / ideal, "times", "at most", target),
        figure("The worker's peak memory", peak, "MB", memory and "under", memory),
        *(
            figure(f"CPU of {name} for each step", cpu / runs / requests * 1000, "ms")
            for name, cpu in used.items()
        ),
    ]
    return {"figures": figures}
