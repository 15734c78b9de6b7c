"""One scenario being played in one thread, and what its people know of it."""

import math
import threading
import time
from contextlib import ExitStack
from functools import partial

from nod_demo.model import Say
from nod_demo.slack import display
from tests.chaos.interruptions import STOPPED
from tests.chaos.people import say
from tests.chaos.scenarios import ANSWER, SCENARIOS, Series
from tests.harness.world import CARL, calls

RESULTS = "Results:"
SCRIPT = """
results = []
{}
print(" | ".join(results))
"""
SCRIPTED_CALL = """
try:
    results.append({}(name="{}"))
except RuntimeError as error:
    results.append(str(error))
"""


class Case:
    def __init__(self, world, name, doubles=False, requester=CARL):
        self.world, self.name, self.doubles, self.requester = world, name, doubles, requester
        self.scenario = SCENARIOS[name]
        self.thread = world.thread()
        turns = [self.scenario.tools, ANSWER] if self.scenario.in_python else self.scenario.script
        if isinstance(self.scenario, Series):
            self.thread.replies += self.scenario.turns(self.thread.tag)
        self.thread.replies += [partial(self._call, turn) if turn else report for turn in turns]
        self.requests, self.votes = [], []  # only those that Nod acknowledged
        self.approved_at = {}  # by tool: the ledger's length when the deciding approver first tapped
        self.possible_at = {}  # by tool: the time before which it cannot have started
        self.began, self.ended = math.inf, math.inf
        self.error = None
        self.gate = ExitStack()
        self._player = threading.Thread(target=self._play, daemon=True)

    def __str__(self):
        return f"{self.thread.tag} ({self.name})"

    def begin(self):
        self.began = time.monotonic()
        self.world.cases.append(self)
        if held := self.scenario.held:
            self.gate.enter_context(self.world.holding(self.target(held)))
        self._player.start()
        return self

    @property
    def playing(self):
        return self._player.is_alive()

    def target(self, tool):
        return self.thread.tag + tool + self.scenario.suffix

    def final_target(self, tool):
        return self.target(tool) + "-edited" * self.scenario.ends[tool].edited

    def note_approval(self, tool):
        if tool not in self.approved_at:
            self.approved_at[tool] = self.world.ledger_length()
            self.possible_at[tool] = time.monotonic()

    @property
    def posts(self):
        return self.thread.posts if self.thread.root else []

    def cards(self, tool):
        return [post for post in self.posts if is_card_for(post, tool)]

    @property
    def answers(self):
        return [post for post in self.posts if is_answer(post)]

    @property
    def answered(self):
        if ANSWER not in self.scenario.script:
            return self.shows(STOPPED)
        return len({tuple(results_in(answer)) for answer in self.answers}) >= self.scenario.script.count(
            ANSWER
        )

    def shows(self, words):
        return any(words in post.shown for post in self.posts)

    def was_told(self, user, words):
        messages = self.world.slack.messages(self.thread.channel)
        return any(message.only_for == user and words in message.shown for message in messages)

    def _call(self, tools, _request):
        for tool in tools:
            self.possible_at.setdefault(tool, time.monotonic())
        wanted = [(tool, self.target(tool)) for tool in tools]
        if self.scenario.in_python:
            code = SCRIPT.format("".join(SCRIPTED_CALL.format(*each) for each in wanted))
            return calls(("python", {"code": code}))
        return calls(*wanted)

    def _play(self):
        try:
            for step in (self.scenario.trigger or say("go"), *self.scenario.people):
                step(self)
            self.world.wait(lambda: self.answered)
        except Exception as error:
            self.error = error
        self.ended = time.monotonic()


def report(request):
    return Say(f"{RESULTS} {' | '.join(request.results)}")


def results_in(answer):
    """Without the footer, which is a block of its own."""
    return display.shown(answer.blocks[:1]).removeprefix(RESULTS).split(" | ")


def is_answer(post):
    return post.shown.startswith(RESULTS)


def is_card_for(post, tool):
    """A header is the tool's name, after a word such as "Plan:", or before the values that it acts on."""
    headers = (block["text"]["text"] for block in post.blocks if block["type"] == "header")
    return any(tool in header.split(": ") for header in headers)
