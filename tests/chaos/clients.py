"""Clients of the API, which repeat each request until some bot answers it, and what must hold for them."""

import json
import math
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import httpx

from tests.chaos.people import ATTEMPTS, TRY_AGAIN_AFTER
from tests.harness.api import TOKEN
from tests.harness.world import ANA

DEPLOYS = "C0DEPLOYS"
ENVIRONMENT = {"CI_TOKEN": TOKEN}
CLIENT = f"""
[clients.ci]
secret_env = "CI_TOKEN"
channel = "{DEPLOYS}"
tools = ["restart", "get_status"]
calls_per_minute = 100000

[[rules]]
tool = "ci.build"
action = "allow"
unattended = true
"""
ON_CARD = {"ok": "succeeded", "unknown": "outcome unknown", "denied": "Denied by", "withdrawn": "Withdrawn"}


@dataclass(frozen=True)
class Errand:
    tool: str
    run_by: str
    outcomes: tuple[str, ...]
    tap: str = ""  # without one, it must post nothing
    withdraws: bool = False  # as the tap is made


ERRANDS = {
    "a client has Nod read": Errand("get_status", "nod", ("ok",)),
    "a client has Nod restart": Errand("restart", "nod", ("ok",), "Approve"),
    "a client gives up as it is approved": Errand("restart", "nod", ("ok", "withdrawn"), "Approve", True),
    "a client's own call is allowed": Errand("build", "client", ("ok",)),
    "a client's own call is approved": Errand("apply", "client", ("ok",), "Approve"),
    "a client's own call is denied": Errand("apply", "client", ("denied",), "Deny"),
}


class ClientCase:
    """Doubled, two copies of one job send the same key, and each tries to start with its own nonce."""

    def __init__(self, world, name, doubles=False):
        self.world, self.name, self.errand, self.doubles = world, name, ERRANDS[name], doubles
        self.target = f"job-{next(world.numbers)}-"
        self.ids, self.outcomes = set(), set()  # as each copy was told
        self.approved_at = self.began = self.ended = math.inf
        self.possible_at, self.error = 0, None
        self._player = threading.Thread(target=self._play, daemon=True)

    def __str__(self):
        return f"{self.target} ({self.name})"

    def begin(self):
        self.began = time.monotonic()
        self.world.client_cases.append(self)
        self._player.start()
        return self

    @property
    def playing(self):
        return self._player.is_alive()

    @property
    def cards(self):
        return [m for m in self.world.slack.messages(DEPLOYS) if not m.only_for and self.target in m.shown]

    def faults(self, runs):
        """Each with its count. `runs` are its positions in the ledger."""
        errand, record = self.errand, self.world.record
        if len(runs) > 1 and errand.tool != "get_status":
            yield "twice", f"it ran {len(runs)} times"
        if runs and (self.outcomes & {"denied", "withdrawn"} or (errand.tap and runs[0] < self.approved_at)):
            yield "unapproved", f"it ran, and the client was told {self.outcomes}"
        if (
            runs
            and self.possible_at
            and any(each.forbids(self.possible_at, runs[0]) for each in self.world.lockdowns)
        ):
            yield "frozen", "it started while Nod was frozen"
        if self.playing:
            yield "stuck", f"the client of {self.ids} still waits"
            return
        cut = errand.run_by == "nod" and record.worker_was_cut(self.began, self.ended)
        outcome = next(iter(self.outcomes), "")
        if (
            len(self.ids) != 1
            or len(self.outcomes) != 1
            or outcome not in (*errand.outcomes, *["unknown"] * cut)
        ):
            yield "clients", f"the client was told of {self.ids}: {self.outcomes}"
        elif outcome == "ok" and not runs:
            yield "clients", "it never ran, and the client was told ok"
        late, cards = [write.subject for write in record.beyond_repair(DEPLOYS)], self.cards
        if any(card.ts in late or card.metadata in late for card in cards):
            return
        if len(cards) != bool(errand.tap):
            yield "untidy", f"{len(cards)} cards"
        elif cards and (cards[0].buttons or ON_CARD.get(outcome, "") not in cards[0].shown):
            yield "untidy", f"its card is stale: {cards[0].shown[-120:]!r}"

    def _play(self):
        try:
            with ThreadPoolExecutor() as threads:
                jobs = [threads.submit(self._job, f"copy-{n}") for n in range(1 + self.doubles)]
                if self.errand.tap:
                    self._tap()
                for job in jobs:
                    job.result()
        except Exception as error:
            self.error = error
        self.ended = time.monotonic()

    def _job(self, nonce):
        errand = self.errand
        body = {"tool": errand.tool, "arguments": {"name": self.target}, "run_by": errand.run_by}
        call = self._send("POST", "", body).json()
        self.ids.add(id := call["id"])
        if errand.withdraws:
            self.world.wait(lambda: self.approved_at < math.inf)
            time.sleep(random.uniform(0, 0.2))
            call = self._send("DELETE", f"/{id}").json()
        while call["status"] in ("waiting", "approved", "running") and not self.world.over.wait(
            TRY_AGAIN_AFTER
        ):
            if errand.run_by == "client" and call["status"] != "waiting":
                self.possible_at = self.possible_at or time.monotonic()
                if self._send("POST", f"/{id}/start", {"nonce": nonce}).status_code == 200:
                    with (self.world.folder / "ledger").open("a") as ledger:
                        ledger.write(json.dumps({"tool": errand.tool, "name": self.target}) + "\n")
                    self._send("POST", f"/{id}/finish", {"ok": True, "result": "done"})
            call = self._send("GET", f"/{id}").json()
        self.outcomes.add(call["status"])

    def _tap(self):
        world, label = self.world, self.errand.tap
        world.wait(lambda: self.cards)
        while not world.over.is_set():
            with world.slack.lock:
                taps = [
                    world.slack.tap_payload(ANA, card, label) for card in self.cards if label in card.buttons
                ]
            if label == "Approve":
                self.approved_at = min(self.approved_at, world.ledger_length())
            if not taps or world.slack.send(taps[0]).ok:
                return
            time.sleep(TRY_AGAIN_AFTER)

    def _send(self, method, path, body=None):
        world, headers = self.world, {"Authorization": f"Bearer {TOKEN}", "Idempotency-Key": self.target}
        for _ in range(ATTEMPTS):
            bot = random.choice([bot for bot in world.bots if bot.alive] or world.bots)
            with suppress(httpx.TransportError):
                answer = world.sender.request(
                    method, f"{bot.url}/v1/calls{path}", json=body, headers=headers, timeout=3
                )
                assert answer.status_code in (200, 202, 409, 503), answer.text
                if answer.status_code != 503:
                    return answer
            if world.over.wait(TRY_AGAIN_AFTER):
                break
        raise AssertionError("no bot answers")
