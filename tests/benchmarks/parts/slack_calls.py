"""The Slack calls of a request and of a vote, and how many of each Slack's published rates allow.

No count depends on the machine's speed: the model, the tool and Slack each wait for the other's step.
"""

import json
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager

from nod.store import keys
from nod_demo.model import Say
from nod_demo.slack import Throttle
from tests.benchmarks.figures import figure
from tests.benchmarks.slack_limits import PER_MINUTE
from tests.harness.alerts import SECRET, deliver, group
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA, World, calls

STATUS, MEMBERS, ALL_GROUPS = "agents.sessions.setStatus", "usergroups.users.list", "usergroups.list"
CHANNEL, PATIENCE = "C0ALERTS1", 60
TRIGGER = f"""
[triggers.pages]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{CHANNEL}"
prompt = "Find the cause."
"""
RESTART = calls(("restart", "api"))


class Tally:
    """A fresh installation, so that the bot has nothing in its caches."""

    def __init__(self, world, throttled):
        self.world, self.throttled, self.counts = world, throttled, Counter()
        self.made = {method: threading.Event() for method in PER_MINUTE}
        self.hold = None  # a method that is not answered until the worker has finished
        world.slack.intercept = self.count

    def count(self, method, arguments):
        if method in self.throttled:
            return Throttle(600)
        redraw = method == "chat.update" and ":progress/" in json.dumps(arguments)
        self.counts[method] += not redraw
        self.made[method].set()
        if method == self.hold:
            until(self.worker_rests, PATIENCE)
        return None

    def worker_rests(self):
        client = self.world.redis.client
        return not client.zcount(keys.due("worker"), "-inf", client.time()[0] + 60)

    def quickly(self, reply):
        """The run ends just as the bot has shown that it began."""
        self.hold = STATUS
        return lambda _: self.made[STATUS].wait(PATIENCE) and reply

    def slowly(self, reply):
        """The run ends once its progress message is there."""

        def when_shown(_):
            until(lambda: any(thread.progress for thread in self.world.threads.values()), PATIENCE)
            return reply

        return when_shown


@contextmanager
def counted(*throttled):
    with (
        tempfile.TemporaryDirectory() as folder,
        World(folder, TRIGGER, lease="30s", env={"PAGES_SECRET": SECRET}) as world,
    ):
        world.slack.add_channel(CHANNEL, "alerts", members=[ANA, BEN, CARL, DORA])
        world.start()
        for method in throttled:
            world.redis.client.set(keys.strained(method), "")
        yield world, Tally(world, set(throttled) & {MEMBERS})
        world.settle(PATIENCE)


def request(pace, reply, *throttled):
    with counted(*throttled) as (world, tally):
        thread = world.ask(pace(tally, reply))
        until(lambda: thread.posts, PATIENCE)
    return +tally.counts


def alert():
    with counted() as (world, tally):
        thread = world.thread(tally.slowly(RESTART), channel=CHANNEL)
        deliver(world, group(thread.tag)).raise_for_status()
        thread.root = until(lambda: world.slack.messages(CHANNEL), PATIENCE)[0]
        until(lambda: any("Approve" in each.buttons for each in thread.posts), PATIENCE)
    return +tally.counts


def vote(voter, *throttled):
    """From the tap to the answer. The tool outlasts the bot's first look at the approved card."""
    with counted(*throttled) as (world, tally):
        thread = world.ask(RESTART, Say("Done."))
        thread.card()
        world.settle(PATIENCE)
        tally.counts.clear()
        tally.hold = STATUS
        tally.made[STATUS].clear()
        with world.holding("api"):
            thread.tap(user=voter)
            assert tally.made[STATUS].wait(PATIENCE)
        thread.sees("Done.", PATIENCE)
    return +tally.counts


def a_minute(counts, cached=()):
    """The two methods that list a group each have a limit of their own."""
    counts, rates = Counter(counts), dict(PER_MINUTE)
    counts[MEMBERS] += counts.pop(ALL_GROUPS, 0)
    rates[MEMBERS] += rates[ALL_GROUPS]
    return min(rates[method] / count for method, count in (+counts).items() if method not in cached)


def measure(_model, _quick):
    answer = Say("Done.")
    columns = {
        "Quick answer": request(Tally.quickly, answer),
        "Slow answer": request(Tally.slowly, answer),
        "With a card": request(Tally.slowly, RESTART),
        "Alert with a card": alert(),
        "Named vote": vote(ANA),
        "Group vote": vote(BEN),
        "With a card, at the limit": request(Tally.quickly, RESTART, "chat.delete"),
        "Group vote, at the limit": vote(BEN, MEMBERS, "chat.update"),
    }
    methods = sorted(set().union(*columns.values()))
    rows = [
        [f"`{method}`", str(PER_MINUTE[method]), *(str(counts[method] or "") for counts in columns.values())]
        for method in methods
    ]
    cached = {"conversations.info", MEMBERS}  # asked once a minute for a channel or a group
    return {
        "table": [["Method", "Limit a minute", *columns], *rows],
        "figures": [
            figure("Quick answers a minute", a_minute(columns["Quick answer"], cached), "", "at least", 100),
            figure(
                "Slow requests a minute, each with a progress message",
                a_minute(columns["With a card"], cached),
            ),
            figure(
                "Requests a minute, at the limit",
                a_minute(columns["With a card, at the limit"], cached),
                "",
                "at least",
                100,
            ),
            figure("Group votes a minute, with two updates of each card", a_minute(columns["Group vote"])),
            figure(
                "Group votes a minute, at the limit",
                a_minute(columns["Group vote, at the limit"]),
                "",
                "at least",
                40,
            ),
        ],
    }
