"""Many approvals waiting, with 20 tools configured."""

import json
import time
from statistics import median

from nod.store import keys
from tests.benchmarks.copies import Sample
from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.machine import cpu_seconds
from tests.benchmarks.model import Plan
from tests.harness.processes import until
from tests.harness.world import ANA


def measure(model, quick):
    count, idle, taps = (10_000, 4, 7) if quick else (300_000, 10, 31)
    with installed(model, tools=20) as empty, installed(model, tools=20) as full:
        for nod in (empty, full):
            latency(nod)
        plan = Plan(gated=True)
        message = ask(full, plan)
        conversation = full.redis.client.get(keys.thread(message.channel, message.ts))
        sample = Sample(full.redis, conversation, message.ts)
        each = fill(full, sample, count)
        figures = [figure(f"Redis memory for each of {count:,}", each / 1000, "kB", "at most", 4.74)]
        figures += idle_cpu(full, idle)
        # In turns, so that a busy moment of the machine falls on both.
        without, among = map(
            median, zip(*((latency(empty), latency(full)) for _ in range(taps)), strict=True)
        )
        approve_a_copy(full, sample, message, count // 2)
        model.completed([plan])
    figures += [
        figure("Approval to the tool's start, in an empty store", without, "ms"),
        figure("The same in the full store", among, "ms"),
        figure("Full against empty", among / without, "times", "at most", 1.2),
    ]
    return {"figures": figures}


def ask(nod, plan):
    message = nod.send(nod.mention(plan))
    nod.wait_for("card", [message])
    nod.settle()
    return message


def latency(nod):
    plan = Plan(gated=True)
    approved = nod.approve(ask(nod, plan))
    nod.settle()
    return (nod.played.completed([plan])[0]["began"] - approved) * 1000


def fill(nod, sample, count):
    client = nod.redis.client
    nod.rest()
    memory, size, records = client.info("memory")["used_memory"], client.dbsize(), client.xlen(keys.AUDIT)
    keys_each = sample.copy(count)
    assert client.zcard(keys.WAITING) == count + 1
    assert round((client.dbsize() - size) / count) == keys_each
    assert client.xlen(keys.AUDIT) >= records + count
    nod.rest(300)
    until(lambda: not client.info("persistence")["aof_rewrite_in_progress"], 60)
    return (client.info("memory")["used_memory"] - memory) / count


def idle_cpu(nod, seconds):
    pids = {"the bot": nod.bots[0].pid, "the worker": nod.workers[0].pid, "Redis": nod.redis.process.pid}
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    time.sleep(seconds)
    for name, pid in pids.items():
        share = (cpu_seconds(pid) - before[name]) / seconds * 100
        yield figure(f"Idle CPU of {name}, of one core", share, "%", "under", 2)


def approve_a_copy(nod, sample, message, number):
    """Shows that the copies are approvals that Nod can act on."""
    card = next(m for m in nod.slack.messages(message.channel, message.ts) if "Approve" in m.buttons)
    tap = json.dumps(nod.slack.tap_payload(ANA, card, "Approve")).encode()
    assert nod.slack.send(json.loads(sample.renamed(tap, number))).ok
    until(lambda: sample.renamed(message.ts.encode(), number).decode() in nod.posted["answer"])
