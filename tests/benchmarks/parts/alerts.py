"""Many deliveries about a few groups of alerts, and a person's tap in the midst of them."""

import math
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import deliver_alerts
from tests.benchmarks.model import Plan
from tests.harness.alerts import SECRET, group
from tests.harness.processes import until

GROUPS, CONNECTIONS, RATE, DELAY = 50, 50, 100, 2
READING = 0.2  # seconds between a card and its tap
CHANNEL = "C0ALERTS1"
TRIGGER = f"""
[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{CHANNEL}"
prompt = "Find the cause."
runs_per_hour = 10000  # so that this is not what limits the runs
"""


def measure(model, quick):
    count, taps = (1000, 7) if quick else (10_000, 31)
    figures = []
    for rate in (RATE, math.inf):
        with installed(model, config=TRIGGER, env={"PAGES_SECRET": SECRET}) as nod:
            nod.slack.add_channel(CHANNEL, "alerts", members=[])
            figures += storm(nod, count, rate, taps)
    return {"figures": figures}


def latency(nod):
    plan = Plan(gated=True)
    message = nod.send(nod.mention(plan))
    nod.wait_for("card", [message], 30)
    time.sleep(READING)
    approved = nod.approve(message)
    return (nod.played.completed([plan])[0]["began"] - approved) * 1000


def storm(nod, count, rate, taps):
    latency(nod)
    usual = median(latency(nod) for _ in range(taps))
    groups = [Plan(calls=2, delay=DELAY) for _ in range(GROUPS)]
    bodies = [group(str(groups[n % GROUPS]), "one", f"pod-{n}") for n in range(count)]
    url, waits = f"{nod.bots[0].url}/triggers/pages", []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        sending = pool.submit(deliver_alerts, url, bodies, CONNECTIONS, rate)
        until(lambda: nod.slack.messages(CHANNEL), 60)
        while not sending.done():
            waits.append(latency(nod))
        seconds, acks = sending.result()
    until(lambda: sum("Finished plan" in m.text for m in nod.slack.messages(CHANNEL)) >= GROUPS, 120)
    nod.played.completed(groups)  # this fails if a group's run began twice
    runs = sum(not message.thread_ts for message in nod.slack.messages(CHANNEL))
    name = "Flat out" if rate == math.inf else "Paced"
    return [
        figure(f"{name}: deliveries in a second, of {count:,}", count / seconds),
        figure(f"{name}: 99% acknowledged within", acks[math.ceil(count * 0.99) - 1], "s", "at most", 1),
        figure(f"{name}: runs for {GROUPS} groups", runs, "", "at most", GROUPS),
        figure(f"{name}: a tap to the tool's start", median(waits), "ms"),
        figure(f"{name}: against its usual time", median(waits) / usual, "times", "at most", 2),
    ]
