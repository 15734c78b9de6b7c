"""A burst of mentions from 50 connections, then a smaller one under Slack's rate limits."""

import math

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import mention_all, work_off
from tests.benchmarks.model import Plan
from tests.benchmarks.slack_limits import SlackLimits

DELAY, CONNECTIONS, CONCURRENCY = 2, 50, 64


def measure(model, quick):
    return {"figures": [*unlimited(model, 192 if quick else 1000), *limited(model, 16 if quick else 40)]}


def unlimited(model, count):
    with installed(model, concurrency=CONCURRENCY) as nod:
        work_off(nod, [Plan()])
        # This fails unless every mention is answered, and reaches the model exactly once.
        seconds, acks = work_off(nod, [Plan(delay=DELAY) for _ in range(count)], CONNECTIONS)
    ideal = math.ceil(count / CONCURRENCY) * DELAY
    return [
        figure("99% acknowledged within", acks[math.ceil(len(acks) * 0.99) - 1], "s", "at most", 1),
        figure("All acknowledged within", acks[-1], "s", "at most", 3),
        figure(f"Time to answer all {count:,}, with none lost", seconds, "s"),
        figure(f"Against the ideal of {ideal} s", seconds / ideal, "times", "at most", 1.25),
    ]


def limited(model, count):
    with installed(model, concurrency=CONCURRENCY) as nod:
        nod.channels = nod.channels[:4]
        nod.slack.intercept = limits = SlackLimits()
        plans = [Plan(gated=number < count // 2, delay=DELAY) for number in range(count)]
        messages, started, _ = mention_all(nod, plans, CONNECTIONS)
        cards = nod.wait_for("card", messages[: count // 2])
        answers = nod.wait_for("answer", messages[count // 2 :])
        assert limits.throttled, "no card or answer met a limit, so this shows nothing"
        progress = len(nod.posted["progress"])
    return [
        figure(f"Rate-limited: time for {count} cards and answers", max(cards, answers) - started, "s"),
        figure("Rate-limited: progress messages posted", progress),
        figure("Of those, while a card or answer was held back", limits.overtaken, "", "at most", 0),
    ]
