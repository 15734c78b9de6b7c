"""One scenario being played in one thread, and what its people know of it."""

import math
import threading
import time

from bot.demo.model import Say
from tests.chaos.people import say
from tests.chaos.scenarios import ANSWER, SCENARIOS
from tests.harness.world import CARL, calls

RESULTS = "Results:"


class Case:
    def __init__(self, world, name, doubles=False, requester=CARL):
        self.world, self.name, self.doubles, self.requester = world, name, doubles, requester
        self.scenario = SCENARIOS[name]
        self.thread = world.thread()
        self.thread.replies += [
            calls(*((tool, self.target(tool)) for tool in turn)) if turn else report
            for turn in self.scenario.script
        ]
        self.requests, self.votes = [], []  # only those that Nod acknowledged
        self.approved_at = {}  # by tool: the ledger's length when an approver first tapped Approve
        self.began, self.ended = math.inf, math.inf
        self.error = None
        self._player = threading.Thread(target=self._play, daemon=True)

    def __str__(self):
        return f"{self.thread.tag} ({self.name})"

    def begin(self):
        self.began = time.monotonic()
        self.world.cases.append(self)
        self._player.start()
        return self

    @property
    def playing(self):
        return self._player.is_alive()

    def target(self, tool):
        return self.thread.tag + tool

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
        return len({answer.shown for answer in self.answers}) >= self.scenario.script.count(ANSWER)

    def was_told(self, user, words):
        messages = self.world.slack.messages(self.thread.channel)
        return any(message.only_for == user and words in message.shown for message in messages)

    def _play(self):
        try:
            for step in (say("go"), *self.scenario.people):
                step(self)
            self.world.wait(lambda: self.answered)
        except Exception as error:
            self.error = error
        self.ended = time.monotonic()


def report(request):
    return Say(f"{RESULTS} {' | '.join(request.results)}")


def results_in(answer):
    return answer.shown.removeprefix(RESULTS).split(" | ")


def is_answer(post):
    return post.shown.startswith(RESULTS)


def is_card_for(post, tool):
    return any(block["type"] == "header" and block["text"]["text"] == tool for block in post.blocks)
