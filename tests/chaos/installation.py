"""A world that runs a chosen source tree, knows which bot makes each Slack call, and records its faults."""

import random
import shutil
import threading
import time
from pathlib import Path

from nod_demo.http_server import HttpServer, Response
from nod_demo.slack import http_mode
from nod_demo.slack.stand_in import ACK_SECONDS
from tests.chaos import clients, holds, triggers, trust
from tests.chaos.interruptions import answer_aside
from tests.chaos.record import Record
from tests.chaos.scenarios import RULES
from tests.harness.processes import free_port, until
from tests.harness.world import ANA, World

ROOT = Path(__file__).parents[2]
START_ATTEMPTS = 20
START_SECONDS = 180  # on a busy machine

# A tool that returns at once is never caught between its effect and the record of its result.
SLOW_TOOLS = """
_record_at_once = _record

def _record(*args, **more):
    _record_at_once(*args, **more)
    time.sleep(0.2)
"""
# A check that is true before its plan would have to stay true for a time.
CHECK_TOOL = """
def get_runs(name: str) -> int:
    return (HERE / "ledger").read_text().count(json.dumps(name))
"""


class Installation(World):
    def __init__(self, folder, source=None, **options):
        env, redis = (
            {"PYTHONPATH": str(source or ROOT)} | triggers.ENVIRONMENT | clients.ENVIRONMENT,
            ("--appendfsync", "always"),
        )
        super().__init__(
            folder,
            holds.CONFIG + RULES + trust.RULES + triggers.TRIGGER + triggers.ESCALATE + clients.CLIENT,
            env=env,
            redis=redis,
            afresh=bool(source),
            **options,
        )
        self.source = Path(source or ROOT)
        self.record = Record()
        self.cases, self.client_cases, self.lockdowns = [], [], []
        self.clock = None
        self.freeze_switch = threading.Lock()  # or one conversation would end the freeze of another
        self.demoted = None  # the Redis that was the primary before the last failover
        self.over = threading.Event()
        self._launching = threading.Lock()
        self._request = threading.local()

    def __enter__(self):
        super().__enter__()
        self.redis_urls = dict.fromkeys(("bot", "worker"), self.redis.url)  # a side may go through a proxy
        with (self.folder / "ops.py").open("a") as ops:
            ops.write(SLOW_TOOLS + CHECK_TOOL)
        shutil.copy(Path(__file__).with_name("rollouts.py"), self.folder)
        (self.folder / "runbooks").mkdir()
        (self.folder / "runbooks/heal.toml").write_text(trust.RUNBOOK)
        self.slack.offers_status = False  # so that even a quick run has a progress message to leave behind
        self.slack.add_channel(triggers.ALERTS, "alerts", members=[ANA])
        self.slack.add_channel(clients.DEPLOYS, "deploys", members=[ANA])
        self.sender = self.exits.enter_context(triggers.sender())
        self._door = HttpServer(0, self._answer)
        self._door.start()
        self.exits.callback(self._door.stop)
        if not self.socket:
            self.slack.send = self._send_to_any_bot
        self.slack.after = self.note_slack_call
        return self

    def __exit__(self, *failure):
        with self._launching:
            self.over.set()
        super().__exit__(*failure)

    def check(self):
        """Left to the verdict, which reports these faults with the others."""

    def reply(self, request):
        """A side question is no turn of the scenario's script."""
        return answer_aside(request) if request.is_aside else super().reply(request)

    @property
    def caller(self):
        """Inside one of Slack's hooks: the bot that made the call."""
        return self._request.caller

    def note_slack_call(self, method, arguments):
        if method in ("chat.postMessage", "chat.update"):
            self.record.wrote(self.caller, method, arguments)

    def start(self, bots=1, workers=1):
        starting = [(side, self._launch(side)) for side in ["bot"] * bots + ["worker"] * workers]
        for side, process in starting:
            if not self._join(process):
                self.spawn(side)
        return self

    def spawn(self, side):
        """As a supervisor would: a process that starts while Redis is away exits, and is started again."""
        for _ in range(START_ATTEMPTS):
            if self._join(process := self._launch(side)):
                return process
        raise AssertionError(f"the {side} does not start:\n{process.output}")

    def kill(self, process):
        self.record.died(process)
        process.kill()

    def freeze(self, process):
        self.record.froze(process)
        process.freeze()

    def thaw(self, process):
        process.thaw()
        self.record.thawed(process)

    def ledger_length(self):
        return (self.folder / "ledger").read_bytes().count(b"\n")

    def wait(self, condition, seconds=600):
        """Like `until`, but cheap enough for a crowd, and it gives up without raising."""
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            if time.monotonic() > deadline or self.over.wait(0.05):
                break
        return found

    def _launch(self, side):
        with self._launching:
            assert not self.over.is_set()
            number, port = len(self.processes), free_port()
            process = self.launch(
                side,
                PORT=str(port),
                REDIS_URL=self.redis_urls[side],
                SLACK_API_URL=f"{self._door.url}/{number}/api/",
            )
        process.side, process.url = side, f"http://127.0.0.1:{port}"
        process.is_release = self.extra_env["PYTHONPATH"] != str(self.source)
        return process

    def _join(self, process):
        def ready():
            return f"{process.side} ready" in process.output

        until(lambda: ready() or not process.alive, START_SECONDS)
        if ready():
            (self.bots if process.side == "bot" else self.workers).append(process)
        return ready()

    def _answer(self, request):
        _, number, path = request.path.split("/", 2)
        self._request.caller = self.processes[int(number)]
        # A release sets a thread's status by a method that the stand-in no longer plays.
        if self.caller.is_release and path.endswith("assistant.threads.setStatus"):
            return Response(200, "application/json", b'{"ok": false, "error": "feature_disabled"}')
        request.path = f"/{path}"
        return self.slack.answer(request)

    def _send_to_any_bot(self, payload, *, retry=0):
        """A load balancer notices a dead bot, but not a frozen one."""
        bot = random.choice([bot for bot in self.bots if bot.alive] or self.bots)
        url = f"{bot.url}/slack/events"
        return http_mode.deliver(url, self.slack.signing_secret, payload, retry, ACK_SECONDS)
