"""Nod's clients as processes of their own, in a folder with no config."""

import os
import subprocess
import sys

from tests.harness.processes import Process, until
from tests.harness.world import ANA

NOD = (sys.executable, "-m", "nod_cli")
CHANNEL, TOKEN = "C0CLIENTS", "a-long-token-for-the-tests"
ENV = {"CI_TOKEN": TOKEN}
CONFIG = f"""
[clients.ci]
secret_env = "CI_TOKEN"
channel = "{CHANNEL}"
tools = ["restart", "drain", "wipe", "get_status", "label"]

[[rules]]
tool = ["ci.free", "ci.Read", "label"]
action = "allow"
unattended = true

[[rules]]
tool = "ci.never"
action = "deny"
"""


class Clients:
    def __init__(self, world, folder):
        self.world, self.folder, self.started = world, folder, []
        self.env = {"PATH": os.environ["PATH"], "NOD_URL": world.bots[-1].url, "NOD_TOKEN": TOKEN}
        if CHANNEL not in world.slack.channels:
            world.slack.add_channel(CHANNEL, "clients", members=list(world.slack.users))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()

    def start(self, *words, program=NOD, **env):
        log = self.folder / f"client-{len(self.started)}.log"
        options = {"env": self.env | env, "cwd": self.folder, "start_new_session": True}
        self.started.append(Process([*program, *words], log, **options))
        return self.started[-1]

    def run(self, *words, input="", program=NOD, **env):
        options = {"env": self.env | env, "cwd": self.folder, "capture_output": True, "text": True}
        return subprocess.run([*program, *words], input=input, timeout=60, **options)

    def cards(self, text):
        return [
            message
            for message in self.world.slack.messages(CHANNEL)
            if text in message.shown and any(block["type"] == "header" for block in message.blocks)
        ]

    def card(self, text):
        return until(lambda: self.cards(text))[0]

    def tap(self, text, label="Approve"):
        assert self.world.slack.tap(ANA, self.card(text), label).ok

    def settled(self, text, outcome):
        """Wait for a card to lose its buttons and show this."""
        until(lambda: not (card := self.card(text)).buttons and outcome.lower() in card.shown.lower())
