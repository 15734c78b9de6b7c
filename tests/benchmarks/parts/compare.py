"""Nod and two peers on the same work."""

from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.model import Plan
from tests.benchmarks.peers import process as peers

PEERS = {
    "LangGraph": ("with_langgraph", "langgraph"),
    "Agents SDK": ("with_agents_sdk", "openai-agents"),
}
NODS = {"Nod": "everysec", "Nod, fsync always": "always"}
TARGETS = {
    "step": ("Time for one step", 0.4),
    "approval": ("From approval to the tool's start", 0.9),
    "stored": ("Bytes stored", 0.3),
}


def measure(model, quick):
    peers.install()
    repeats = {10: 3, 100: 3} if quick else {10: 9, 100: 9, 1000: 1}
    with ExitStack() as running:
        runners = {
            name: partial(through_nod, running.enter_context(installed(model, fsync=fsync)))
            for name, fsync in NODS.items()
        }
        runners |= {
            name: running.enter_context(peers.peer(module, model)) for name, (module, _) in PEERS.items()
        }
        rows = list(series(runners, model, repeats))
        longer = [] if quick else [growth(runners["Nod"], model)]
    for row in rows:
        if row["name"] in PEERS:
            row["version"] = peers.version(PEERS[row["name"]][1])
    return {"rows": rows, "figures": [*figures({(row["name"], row["calls"]): row for row in rows}), *longer]}


def through_nod(nod, plan):
    before = bytes_in(nod.redis.client)
    message = nod.send(nod.mention(plan))
    nod.wait_for("card", [message])
    nod.rest()
    stored = bytes_in(nod.redis.client) - before
    assert stored > 0
    approved = nod.approve(message)
    nod.rest()
    return stored, approved


def bytes_in(client):
    return sum(client.memory_usage(key, samples=0) or 0 for key in set(client.scan_iter(count=1000)))


def series(runners, model, repeats):
    """In turns, so that a slow minute of the machine falls on all."""
    for name, run in runners.items():
        assert run(Plan(20, gated=True)), f"{name} did not finish its warm-up"
    for calls, times in repeats.items():
        rounds = [
            [sample(run, model, Plan(calls, gated=True)) for run in runners.values()] for _ in range(times)
        ]
        for name, samples in zip(runners, zip(*rounds, strict=True), strict=True):
            yield {"name": name, "calls": calls} | {
                key: median(s[key] for s in samples) for key in samples[0]
            }


def sample(run, model, plan):
    if not (outcome := run(plan)):
        assert plan.calls > 100, f"{plan} was cut off"
        seen = model.runs()[str(plan)]
        assert not seen["wrong"], seen
        return {"step": step_time(seen), "cut_off_at": seen["steps"]}
    (stored, approved), (seen,) = outcome, model.completed([plan])
    assert seen["began"] > approved, "the tool ran before it was approved"
    return {"step": step_time(seen), "approval": (seen["began"] - approved) * 1000, "stored": stored / 1000}


def step_time(seen):
    return (seen["last"] - seen["first"]) / seen["steps"] * 1000


def figures(rows):
    for key, (title, limit) in TARGETS.items():
        best = min(rows[name, 100][key] for name in PEERS)
        yield figure(
            f"{title} at N = 100, against the best peer",
            rows["Nod", 100][key] / best,
            "times",
            "at most",
            limit,
        )


def growth(run, model):
    """In turns of its own, since the table's two rows are minutes apart."""
    turns = [[sample(run, model, Plan(calls, gated=True))["step"] for calls in (100, 1000)] for _ in range(5)]
    short, long = map(median, zip(*turns, strict=True))
    return figure("Nod's step at N = 1,000, against N = 100", long / short, "times", "at most", 1.3)
