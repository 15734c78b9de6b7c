"""One call, from asking to its outcome or its withdrawal."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn
from urllib.parse import quote

from nod.terminal import printable
from nod_cli.clients.api import Answer, Api, GaveUp

OPEN = ("waiting", "approved", "running")
OBSTACLES = {
    "unfreeze": "It may not start yet: Nod is frozen.",
    "lock": "It may not start yet: it waits for a lock.",
    "replicas": "It may not start yet: too few of Redis's replicas answer.",
    "worker_with_tool": "It may not start yet: no worker has its tool.",
    "decision": "Its plan is on hold, until an approver decides in Slack.",
    "operator": "Nod has set it aside after a fault. It waits until whoever runs Nod brings it back.",
}
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PARTING = 3.0  # seconds for a last request by a client that is about to end
WITHDRAW_AFTER = 30  # seconds of silence, after which Nod takes this client to be gone
RECEIVED: set[int] = set()  # the signals that this process has had


def say(message: str) -> None:
    """On standard error, since standard output belongs to the program, the result or the protocol."""
    with suppress(OSError):  # a closed terminal must not keep a card from being withdrawn
        print("nod:", printable(message, keep="\n"), file=sys.stderr, flush=True)


def random_key() -> str:
    return os.urandom(16).hex()


def on_signals(handle: Callable[[int], None], numbers: tuple[int, ...] = ENDING_SIGNALS) -> None:
    def receive(number: int, _frame: object) -> None:
        RECEIVED.add(number)
        handle(number)

    for number in numbers:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, receive)


def leave(status: int) -> NoReturn:
    """A shell goes on with its loop or script after Ctrl-C, unless the command itself dies of the signal."""
    if status == 128 + signal.SIGINT and signal.SIGINT in RECEIVED:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(status)


class Call:
    def __init__(self, api: Api, id: str = "") -> None:
        self.api, self.id = api, id
        self.status = self.result = self.link = self.told = ""
        self.retry_after, self.held = 0.0, ""
        self.request: dict[str, Any] = {}  # to make again, if Nod takes this client to be gone

    @property
    def path(self) -> str:
        return f"calls/{quote(self.id, safe='')}"

    @property
    def outcome(self) -> str:
        return f"Status: {self.status}. {self.result}".strip()

    def ask(self, request: dict[str, Any], key: str, outlives_client: bool = False) -> None:
        given = {name: value for name, value in request.items() if value is not None}
        headers = {"Idempotency-Key": key}
        headers |= {} if outlives_client else {"Withdraw-After": str(WITHDRAW_AFTER)}
        self.note(self.api.send("POST", "calls", given, headers))

    def ask_anew(self, request: dict[str, Any]) -> None:
        """An earlier id is forgotten first, so that its withdrawal cannot pass for this call's."""
        self.request, self.id, self.link, self.told = request, "", "", ""
        self.ask(request, random_key())

    def look(self) -> None:
        answer = self.api.send("GET", self.path)
        if answer.body.get("abandoned") and self.request:  # It never started, so nothing can run twice.
            say("Nod withdrew the call while it did not hear from this client. Asking again.")
            self.ask_anew(self.request)
        else:
            self.note(answer)

    def note(self, answer: Answer) -> None:
        if answer.code == 409 or not answer.body.keys() >= {"id", "status"}:
            raise GaveUp(answer.error)
        obstacle = answer.body.get("waits_for", "")
        if obstacle in OBSTACLES and obstacle != self.held:
            say(OBSTACLES[obstacle])
        self.held = obstacle
        self.id, self.status, self.retry_after = answer.body["id"], answer.body["status"], answer.retry_after
        self.result, self.link = answer.body.get("result") or "", answer.body.get("link") or self.link
        if self.status == "waiting" and self.link != self.told:
            self.told = self.link
            say(f"Waiting for approval: {self.link}")

    def wait(self, *statuses: str) -> None:
        """For as long as it has one of these."""
        while self.status in statuses:
            self.api.pause(self.retry_after)
            self.look()

    def start(self) -> None:
        """Returns only if this client, and no other, may now run the call."""
        nonce = random_key()
        while True:
            self.wait("waiting")
            if self.status != "approved":
                raise GaveUp(self.outcome)
            self.api.pause(0)
            answer = self.api.send("POST", f"{self.path}/start", {"nonce": nonce})
            while answer.code == 202:
                self.note(answer)
                self.api.pause(answer.retry_after)
                answer = self.api.send("POST", f"{self.path}/start", {"nonce": nonce})
            if answer.code == 200:
                self.status = "running"
                if answer.body.get("status") != "running":  # the first reply was lost, and time has passed
                    raise GaveUp(
                        "Not run: it was stopped, or Nod gave up on it, before this client heard back."
                    )
                return
            self.look()  # the rules may have changed, so that it is asked again
            if self.status == "approved":
                self.api.pause(answer.retry_after)

    def finish(self, ok: bool, result: str, **more: bool) -> None:
        try:
            answer = self.api.send("POST", f"{self.path}/finish", {"ok": ok, "result": result} | more)
            if answer.code == 409:
                raise GaveUp(answer.error)
        except GaveUp as error:
            say(f"The outcome is not recorded. Nod will call it unknown, and keep any lock. {error}")
            return
        if answer.body.get("late"):
            say(
                "Nod had called the outcome unknown, because the call was stopped or ran past finish_within. "
                "It is recorded now, and any lock that it held is free."
            )

    def withdraw(self) -> None:
        self.api = self.api.within(PARTING)
        if self.api.send("DELETE", self.path).code == 409:
            self.look()
        else:
            self.status = "withdrawn"

    def heed_signals(self) -> None:
        def stop(number: int) -> None:
            self.api.stop = GaveUp(f"Interrupted by {signal.Signals(number).name}.", 128 + number)

        on_signals(stop)

    @contextmanager
    def withdrawn_on_failure(self, own: bool) -> Iterator[None]:
        """`own` says that this client was to run the call, and so knows that it did not."""
        try:
            yield
        except BaseException:
            if self.id and self.status in OPEN:
                self.give_up(own)
            raise

    def give_up(self, own: bool) -> None:
        try:
            self.withdraw()
        except GaveUp:
            fate = "Approving it runs nothing." if own else "Nod still runs it if it is approved."
            say(f"Call {self.id} could not be withdrawn. {fate}")
            return
        if self.status == "withdrawn":
            say("The call is withdrawn.")
        elif own and self.status in ("running", "unknown"):
            self.finish(False, "The client gave up before it ran this.")
        elif not own:
            say(f"Too late to withdraw call {self.id}. {self.outcome}")
