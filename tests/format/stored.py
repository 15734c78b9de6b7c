"""Opening a complete sample, finishing its conversations, and noting what can be seen from outside."""

import json
import re
import time
from functools import cache
from hashlib import sha256
from pathlib import Path

from nod_demo.http_server import Response
from nod_demo.slack import Message
from tests.format import scenarios_2, scenarios_3  # noqa: F401 (they add to SCENARIOS)
from tests.format.scenarios import LATER, SCENARIOS
from tests.harness.alerts import SECRET
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL, DORA

FOLDER = Path(__file__).parent
PEOPLE = (ANA, BEN, CARL, DORA)
COMMITS = sorted(file.stem for file in FOLDER.glob("*.json") if "-" not in file.stem)  # that have a sample
PATIENCE = 60  # seconds for all of a sample's conversations to come to rest
TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?|(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*(?= \d)")
# No release before format 3 said these things, so saying one repeats nothing.
NEW_KINDS = re.compile(
    r"needs a person\.|This run has ended, and|, but its last run still waits|for a lock that only"
)


@cache
def sample_of(commit):
    return json.loads((FOLDER / f"{commit}.json").read_text(encoding="utf-8"))


def format_of(sample):
    return next(int(words[2]) for words in sample["redis"] if words[1] == "nod:format")


def start(world, files):
    """The operator's files come from the sample, since a tool's code is part of its definition."""

    def serve(request):
        if request.path.startswith("/api/v2/"):  # Alertmanager
            answer = {"silenceID": "a-silence"} if request.method == "POST" else []
            return Response(200, "application/json", json.dumps(answer).encode())
        with (world.folder / "ledger").open("a") as ledger:
            ledger.write(json.dumps({"tool": "deploy", "name": json.loads(request.body)["name"]}) + "\n")
        return Response(200, "text/plain", b"deployed")

    for name, text in files.items():
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_text(text)
    (world.folder / "told").touch()
    # So is an HTTP tool's address, which therefore cannot hold a port of this run. A proxy can.
    world.slack.fallback = serve
    world.extra_env = {"PAGES_SECRET": SECRET, "DEPLOY_TOKEN": "not-a-real-token"}
    for scenario in SCENARIOS.values():
        world.extra_env |= scenario.environment()
    world.start(workers=0)
    start_worker(world)


def start_worker(world):
    world.start(bots=0, HTTP_PROXY=world.slack.url, NO_PROXY="127.0.0.1")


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
        self.format = format_of(sample)
        self.scenarios = {name: SCENARIOS[name](world, reopened=True) for name in sample["before"]}
        for command in sample["redis"]:
            words = (bytes.fromhex(word["hex"]) if isinstance(word, dict) else word for word in command)
            self.client.execute_command(*words)
        for user in PEOPLE:
            world.slack.dm(user)
        self.old_messages = [world.slack.store(Message(**message)) for message in sample["slack"]]
        for scenario in self.scenarios.values():
            scenario.root = next(iter(world.slack.messages(scenario.channel)), None)
            scenario.on_opening()
            if scenario.recent:
                scenario.redate()
        self.old_journals = journals(self.client)

    def move_archive(self):
        """The audit archive is put in a new folder, as an operator would move it."""
        (folder := self.world.folder / "archive").mkdir()
        for name, content in self.sample["archive"].items():
            (folder / name).write_bytes(bytes.fromhex(content))
        status, output = self.world.nod("audit", "archive", "--to", str(folder), "--until", "2000-01-01")
        assert status == 0, output

    def finish(self):
        world, sides, opened_at = self.world, ("nod:due:bot", "nod:due:worker"), time.time()
        if "archive" in self.sample:
            self.move_archive()
        start(world, self.sample["files"])
        until(lambda: not any(self.client.zcount(side, "-inf", opened_at) for side in sides))
        self.ran_while_frozen = world.ledger()
        switch(world, "unfreeze")
        for scenario in self.scenarios.values():
            scenario.after_the_freeze()
        world.settle(PATIENCE)
        # Which of the rest are due depends on today's date, so all are looked at.
        for side in sides:
            self.client.zadd(side, dict.fromkeys(self.old_journals, opened_at), lt=True)
        world.settle(PATIENCE)
        self.ran_unaided = {name: runs(world, each) for name, each in self.scenarios.items()}
        for scenario in self.scenarios.values():
            scenario.finish()
        world.settle(PATIENCE)
        return self

    def messages(self, channel):
        """Leaves out the kinds of message that the sample's release did not have."""
        messages = self.world.slack.messages(channel)
        return [m for m in messages if self.format >= 3 or not NEW_KINDS.search(m.shown)]

    def new_messages(self, channel):
        return [m for m in self.messages(channel) if m.bot_id and m not in self.old_messages]

    def seen(self, name):
        """What has happened in a scenario since the opening, in a form that is the same every time."""
        scenario = self.scenarios[name]
        seen = {
            "histories": [history(request) for request in scenario.requests],
            "prompts": [] if scenario.begins_request else [prompt(request) for request in scenario.requests],
            "ran_unaided": self.ran_unaided[name],
            "ran": runs(self.world, scenario),
            "told": sorted(map(self.steady, told(self.world, scenario)), key=subject),
            "posted": [
                "card" if is_card(message) else "private" if message.only_for else "text"
                for message in self.new_messages(scenario.channel)
            ],
        }
        return json.loads(TIME.sub("(a time)", json.dumps(seen))) if scenario.tells_the_time else seen

    def steady(self, details):
        """A card that is asked or posted after the opening has a new id or link each time."""
        stored = str(self.old_journals)
        new = (key for key in ("approval", "link", "expires_at") if str(details.get(key, "")) not in stored)
        return details | dict.fromkeys(new, "(new)")


def is_card(message):
    return not message.only_for and any(block["type"] == "header" for block in message.blocks)


def subject(details):
    return json.dumps([details.get(key) for key in ("hook", "conversation", "tool", "arguments")])
