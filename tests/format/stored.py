"""Opening a complete sample, finishing its conversations, and noting what can be seen from outside."""

import json
import re
import time
from hashlib import sha256
from pathlib import Path

from nod_demo.http_server import Response
from nod_demo.slack import Message
from tests.format.scenarios import LATER, SCENARIOS
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA

FOLDER = Path(__file__).parent
PEOPLE = (ANA, BEN, CARL, DORA)


def start(world, files):
    """The operator's files come from the sample, since a tool's code is part of its definition."""

    def deploy(request):
        with (world.folder / "ledger").open("a") as ledger:
            ledger.write(json.dumps({"tool": "deploy", "name": json.loads(request.body)["name"]}) + "\n")
        return Response(200, "text/plain", b"deployed")

    for name, text in files.items():
        (world.folder / name).write_text(text)
    (world.folder / "told").touch()
    # So is an HTTP tool's address, which therefore cannot hold a port of this run. A proxy can.
    world.slack.fallback = deploy
    world.start(workers=0)
    world.start(bots=0, HTTP_PROXY=world.slack.url, NO_PROXY="127.0.0.1", DEPLOY_TOKEN="not-a-real-token")


def switch(world, word):
    assert world.slack.command(ANA, world.slack.dm(ANA), word).ok
    until(lambda: bool(world.redis.client.exists("nod:freeze")) == (word == "freeze"))


def journals(client):
    return {key.split(":")[-1]: client.lrange(key, 0, -1) for key in client.keys("nod:journal:*")}


def runs(world, scenario):
    return [entry["tool"] for entry in world.ledger() if entry["name"].split("-")[0] == scenario.name]


def told(world, scenario):
    lines = map(json.loads, (world.folder / "told").read_text().splitlines())
    return [line for line in lines if line["channel"] == scenario.channel]


def without_marks(value):
    """Where the cache's marks go is no part of the history."""
    if isinstance(value, dict):
        return {name: without_marks(part) for name, part in value.items() if name != "cache_control"}
    return [without_marks(part) for part in value] if isinstance(value, list) else value


def history(request):
    text = json.dumps(without_marks(request.body["messages"]))
    return json.loads(re.sub(rf"at [\d: -]+ UTC: {LATER}", f"at (a later time) UTC: {LATER}", text))


def prompt(request):
    parts = without_marks([request.body.get("system"), request.body.get("tools")])
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Opened:
    """A sample in a world that has not started yet."""

    def __init__(self, world, sample):
        self.world, self.sample, self.client = world, sample, world.redis.client
        self.scenarios = {name: SCENARIOS[name](world, reopened=True) for name in sample["before"]}
        for command in sample["redis"]:
            words = (bytes.fromhex(word["hex"]) if isinstance(word, dict) else word for word in command)
            self.client.execute_command(*words)
        for user in PEOPLE:
            world.slack.dm(user)
        self.old_messages = [world.slack.store(Message(**message)) for message in sample["slack"]]
        self.old_journals = journals(self.client)
        for scenario in self.scenarios.values():
            scenario.root = world.slack.messages(scenario.channel)[0]

    def finish(self):
        world, sides, opened_at = self.world, ("nod:due:bot", "nod:due:worker"), time.time()
        start(world, self.sample["files"])
        until(lambda: not any(self.client.zcount(side, "-inf", opened_at) for side in sides))
        self.ran_while_frozen = world.ledger()
        switch(world, "unfreeze")
        world.settle()
        # Which of the rest are due depends on today's date, so all are looked at.
        for side in sides:
            self.client.zadd(side, dict.fromkeys(self.old_journals, opened_at), lt=True)
        world.settle()
        self.ran_unaided = {name: runs(world, each) for name, each in self.scenarios.items()}
        for scenario in self.scenarios.values():
            scenario.finish()
        world.settle()
        return self

    def new_messages(self, channel):
        return [m for m in self.world.slack.messages(channel) if m.bot_id and m not in self.old_messages]

    def seen(self, name):
        """What has happened in a scenario since the opening, in a form that is the same every time."""
        scenario = self.scenarios[name]
        return {
            "histories": [history(request) for request in scenario.requests],
            "prompts": [] if scenario.begins_request else [prompt(request) for request in scenario.requests],
            "ran_unaided": self.ran_unaided[name],
            "ran": runs(self.world, scenario),
            "told": sorted(map(self.steady, told(self.world, scenario)), key=subject),
            "posted": [
                "card" if message in scenario.cards else "private" if message.only_for else "text"
                for message in self.new_messages(scenario.channel)
            ],
        }

    def steady(self, details):
        """A card that is asked or posted after the opening has a new id or link each time."""
        stored = str(self.old_journals)
        new = (key for key in ("approval", "link", "expires_at") if str(details.get(key, "")) not in stored)
        return details | dict.fromkeys(new, "(new)")


def subject(details):
    return json.dumps([details.get(key) for key in ("hook", "conversation", "tool", "arguments")])
