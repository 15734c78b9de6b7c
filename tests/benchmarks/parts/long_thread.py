"""What a request costs the bot late in a long thread."""

from itertools import pairwise
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.machine import cpu_seconds
from tests.benchmarks.model import Plan
from tests.harness.processes import until
from tests.harness.world import ANA

CARD_EVERY = 5


def measure(model, quick):
    requests = 40 if quick else 200
    with installed(model) as nod:
        converse(nod, 40)  # The first requests after a start cost more.
        threads = [converse(nod, requests) for _ in range(3)]
    first, last = (median(quarters[n] for quarters in threads) for n in (0, -1))
    size = requests // 4
    return {
        "figures": [
            figure(f"The bot's CPU for each of the first {size} requests", first / size * 1000, "ms"),
            figure(f"For each of the last {size}, of {requests}", last / size * 1000, "ms"),
            figure("The last against the first", last / first, "times", "at most", 1.2),
        ]
    }


def converse(nod, requests):
    """Returns the bot's CPU seconds for each quarter of one thread."""
    slack, channel, plan = nod.slack, nod.channels[0], Plan()
    root = slack.say(ANA, channel, "Here is a long night.")

    def latest():
        return slack.messages(channel, root.ts)[-1]

    readings = [cpu_seconds(nod.bots[0].pid)]
    for number in range(1, requests + 1):
        gated = number % CARD_EVERY == 0
        text = f"run deploy service=web-{plan.serial}-{number}" if gated else plan
        slack.say(ANA, channel, f"<@{slack.bot_user_id}> {text}", thread_ts=root.ts)
        if gated:
            until(lambda: "Approve" in latest().buttons)
            slack.tap(ANA, latest(), "Approve")
        until(lambda word="began at" if gated else "Finished plan": word in latest().shown)
        if number % (requests // 4) == 0:
            nod.settle()
            readings.append(cpu_seconds(nod.bots[0].pid))
    return [after - before for before, after in pairwise(readings)]
