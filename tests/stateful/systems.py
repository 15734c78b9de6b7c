"""The systems that tools act on: which version each service runs, and what monitoring says of it."""

import json
from collections import defaultdict

VERSIONS = ["v2", "v3", "bad4", "bad5", "mute6"]  # A bad one has errors, and a mute one reports nothing.
# How monitoring answers while it is down. Each is an outcome, a text, and whether the text is marked as partial.
BLIND = [
    ("failed", "503", False),
    ("unknown", "It timed out.", False),
    ("ok", "{}", False),
    ("ok", '{"errors": null}', False),
    ("ok", '{"errors": NaN}', False),
    ("ok", '{"errors": "0"}', False),
    ("ok", '{"errors": 0}', True),
    ("ok", '{"errors": 1}', True),
]
# What each condition is, given the number of errors. None means that it cannot tell.
CONDITIONS = {
    (HEALTHY := "result.errors == 0"): lambda errors: errors == 0,
    "result.errors > 5": lambda errors: errors > 5,
    "result.typo == 0": lambda _: None,
}


class Systems:
    def __init__(self, dice):
        self.dice, self.versions = dice, defaultdict(lambda: "bad1")
        self.monitored = self.inventory_answers = True

    def change(self, tool, received):
        if tool == "release":
            self.versions[received["service"]] = received["version"]
        elif tool == "repair":
            self.versions[received["service"]] = self.dice.choice(["v2"] * 12 + ["bad4", "mute6"])

    def snapshot(self):
        """Returns its id, if it has one. The rules know "grave" and "barred"."""
        return self.dice.choice([f"snap{self.dice.randrange(100)}"] * 25 + ["grave", "barred", None])

    def status(self, service):
        """Returns the tool's answer, and the number of errors if the answer tells it."""
        version = self.versions[service]
        if not self.monitored or version.startswith("mute"):
            return self.dice.choice(BLIND), None
        errors = int(version.startswith("bad"))
        return ("ok", json.dumps({"errors": errors}), False), errors

    def way_back(self, service):
        """Returns None if it cannot be worked out."""
        arguments = {"service": service, "version": self.versions[service]}
        return {"tool": "release", "arguments": arguments} if self.inventory_answers else None
