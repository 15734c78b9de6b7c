"""A whole installation: real Redis, bots and workers. Only Slack and the model are played."""

import itertools
import json
import os
import re
import shutil
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen

import httpx

from nod_demo.model import Call, ModelServer, Say
from nod_demo.slack import Slack
from tests.harness.forked import Fork
from tests.harness.processes import Process, RedisServer, free_port, until

ANA, BEN, CARL, DORA = "U0ANA0001", "U0BEN0001", "U0CARL001", "U0DORA001"
GUEST, OUTSIDER, ROBOT, ONCALL = "U0GUEST01", "U0OUTSIDE", "U0ROBOT01", "S0ONCALL1"

RULES = """
[[rules]]
tool = "get_*"
action = "allow"
read_only = true

[[rules]]
tool = "notify"
action = "allow"

[[rules]]
tool = "wipe"
action = "deny"
"""


def calls(*wanted, text=""):
    """A reply with calls, each written (tool, name) or (tool, arguments)."""
    return Say(
        text, [Call(tool, {"name": given} if isinstance(given, str) else given) for tool, given in wanted]
    )


def step(tool, given, undo=None):
    """Of a plan. It and its undo are written as for `calls`."""
    call = {"tool": tool, "arguments": {"name": given} if isinstance(given, str) else given}
    return call | ({"undo": step(*undo)} if undo else {})


def plan(*steps, title="The change", text=""):
    return calls(("run_plan", {"title": title, "steps": list(steps)}), text=text)


def report(request):
    return Say("Results: " + " | ".join(request.new_results))


class World:
    """Ana and the on-call group (Ben, Dora) may approve. Carl is a colleague who may not."""

    program = (sys.executable, "-m", "nod_cli")  # when it is started afresh

    def __init__(
        self,
        folder,
        config="",
        provider="anthropic",
        socket=False,
        lease="2s",
        env=None,
        redis=(),
        afresh=False,
    ):
        self.folder, self.provider, self.socket, self.lease = Path(folder), provider, socket, lease
        self.extra_env, self.redis_settings = env or {}, redis
        self.extra_config, self.afresh = config, afresh
        self.processes, self.bots, self.workers = [], [], []
        self.threads = {}
        self.numbers = itertools.count(1)
        self.exits = ExitStack()

    def __enter__(self):
        self.slack = self.exits.enter_context(Slack())
        self.model = self.exits.enter_context(ModelServer(self.reply))
        self.redis = RedisServer(self.folder, *self.redis_settings)
        for id, name in {ANA: "Ana", BEN: "Ben", CARL: "Carl", DORA: "Dora"}.items():
            self.slack.add_user(id, name)
        self.slack.add_user(GUEST, "Gus", guest=True)
        self.slack.add_user(OUTSIDER, "Olga", external=True)
        self.slack.add_user(ROBOT, "Robot", bot=True)
        self.slack.groups[ONCALL] = [BEN, DORA]
        shutil.copy(Path(__file__).with_name("ops.py"), self.folder)
        (self.folder / "ledger").touch()
        self.configure(self.extra_config)
        return self

    def __exit__(self, failure, *_):
        for process in [*self.processes, self.redis.process]:
            process.kill()
        self.exits.close()
        if failure:
            print(self.logs[-8000:])
        else:
            self.check()

    def check(self):
        assert self.slack.rejected == [], self.slack.rejected
        assert self.model.rejected == [], self.model.rejected
        assert "fault in" not in self.logs, self.logs

    @property
    def logs(self):
        return "".join(process.output for process in self.processes)

    def configure(self, extra=""):
        """`extra` may begin with dotted keys, such as `limits.steps = 3`. Its rules come first."""
        defaults = {
            "model.provider": self.provider,
            "model.name": "test",
            "model.base_url": self.model.base_url(self.provider),
            "approvals.approvers": [ANA, ONCALL],
            "workers.lease": self.lease,
            "workers.concurrency": 8,
            "limits.requests_per_minute": 100_000,
            "tools.functions": ["ops.py"],
        }
        head = "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in defaults.items() if f"{key} =" not in extra
        )
        (self.folder / "nod.toml").write_text(head + extra + RULES)

    def environment(self):
        mode = {"SLACK_APP_TOKEN": self.slack.app_token} if self.socket else {}
        return {
            **{name: os.environ[name] for name in ("PATH", "HOME")},
            "NOD_CONFIG": str(self.folder / "nod.toml"),
            "NOD_DATA_DIR": str(self.folder / "data"),
            "REDIS_URL": self.redis.url,
            "SLACK_API_URL": self.slack.api_url,
            "SLACK_BOT_TOKEN": self.slack.bot_token,
            "SLACK_SIGNING_SECRET": self.slack.signing_secret,
            **mode,
            **self.extra_env,
        }

    def launch(self, *words, **env):
        log = self.folder / f"{words[0]}-{len(self.processes)}.log"
        argv, start = ([*self.program, *words], Popen) if self.afresh else (words, Fork)
        self.processes.append(Process(argv, log, start=start, env=self.environment() | env, cwd=self.folder))
        return self.processes[-1]

    def nod(self, *words, **env):
        """Run a command to its end. Returns its exit status and its output."""
        process = self.launch(*words, COLUMNS="200", **env)
        return process.wait(), process.output

    def start(self, bots=1, workers=1, **env):
        started = []
        for _ in range(bots):
            port = free_port()
            started.append(self.launch("bot", PORT=str(port), **env))
            started[-1].url = f"http://127.0.0.1:{port}"
            self.bots.append(started[-1])
        for _ in range(workers):
            started.append(self.launch("worker", **env))
            self.workers.append(started[-1])
        for process in started:
            until(lambda p=process: " ready" in p.output or not p.alive, 60)
            assert process.alive, process.output
        if bots:
            self.route_to(self.bots[-1])
        return self

    def route_to(self, bot):
        if not self.socket:
            self.slack.request_url = f"{bot.url}/slack/events"

    def restart(self, config=None):
        for process in self.processes:
            process.kill()
        if config is not None:
            self.configure(config)
        self.start()

    def healthy(self, bot):
        return httpx.get(f"{bot.url}/healthz", trust_env=False).status_code == 200

    def channel(self, **options):
        id = f"C0{next(self.numbers):07}"
        self.slack.add_channel(
            id, id.lower(), **{"members": [ANA, BEN, CARL, DORA, GUEST, OUTSIDER]} | options
        )
        return id

    def thread(self, *replies, channel=None):
        """Not yet begun. The model gives `replies` turn by turn; a list holds one turn's attempts."""
        thread = Thread(self, f"case-{next(self.numbers)}-", list(replies), channel or self.channel())
        self.threads[thread.tag] = thread
        return thread

    def ask(self, *replies, text="go", user=CARL, channel=None):
        thread = self.thread(*replies, channel=channel)
        thread.root = self.slack.say(user, thread.channel, f"<@{self.slack.bot_user_id}> {text} {thread.tag}")
        return thread

    def reply(self, request):
        whole = "\n".join(request.texts)
        own = re.sub(r"(?s)\[(An earlier exchange|The thread of link)[^]]* begins\.\].*? ends\.\]", "", whole)
        thread = self.threads[re.search(r"case-\d+-", own)[0]]
        thread.requests.append(request)
        reply = thread.replies[min(request.turns, len(thread.replies) - 1)]
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        return reply(request) if callable(reply) else reply

    def ledger(self):
        return [json.loads(line) for line in (self.folder / "ledger").read_text().splitlines()]

    def ran(self, *names):
        """The tools that ran on these names, in order."""
        return [entry["tool"] for entry in self.ledger() if entry["name"] in names]

    @contextmanager
    def holding(self, name):
        """A tool that is called on this name does not return until the block ends."""
        gate = self.folder / f"hold-{name}"
        gate.touch()
        try:
            yield
        finally:
            gate.unlink()

    def idle(self):
        """Nothing is leased, and nothing is due within the next minute."""
        with self.redis.client.pipeline() as together:
            for side in ("bot", "worker"):
                together.zcount(f"nod:due:{side}", "-inf", time.time() + 60)
            return not any(together.execute())

    def settle(self, seconds=20):
        until(self.idle, seconds)

    def direct(self, user, text):
        """Wait for a direct message from Nod."""
        channel = self.slack.dm(user)
        return until(
            lambda: next((m for m in self.slack.messages(channel) if m.bot_id and text in m.shown), None)
        )


class Thread:
    def __init__(self, world, tag, replies, channel):
        self.world, self.slack, self.tag, self.replies, self.channel = (
            world,
            world.slack,
            tag,
            replies,
            channel,
        )
        self.root = None
        self.requests = []

    @property
    def id(self):
        return self.world.redis.client.get(f"nod:thread:{self.channel}:{self.root.ts}")

    @property
    def posts(self):
        """What Nod has posted for all to see."""
        messages = self.slack.messages(self.channel, self.root.ts)
        return [
            m for m in messages if m.bot_id == self.slack.bot_id and not m.only_for and m.buttons != ["Stop"]
        ]

    @property
    def progress(self):
        return [m for m in self.slack.messages(self.channel, self.root.ts) if m.buttons == ["Stop"]]

    @property
    def cards(self):
        """A hold's card has no header once it is decided."""
        return [
            m
            for m in self.posts
            if any(block["type"] == "header" for block in m.blocks) or " was on hold. " in m.shown
        ]

    @property
    def audit(self):
        """This conversation's records in the audit trail, without those that count the model's tokens."""
        records = (json.loads(entry["r"]) for _, entry in self.world.redis.client.xrange("nod:audit"))
        id = self.id
        return [record for record in records if record["conversation"] == id and record["kind"] != "usage"]

    def card(self, index=0):
        return until(lambda: self.cards[index:])[0]

    def sees(self, text, seconds=20):
        """Not in the result that ends a settled card: tests wait for the answer that repeats it."""

        def shows(message):
            return text in (
                message.shown.partition("\nResult\n")[0] if message in self.cards else message.shown
            )

        return until(lambda: next(filter(shows, self.posts), None), seconds)

    def told(self, user, text):
        def private():
            return [m for m in self.slack.messages(self.channel) if m.only_for == user and text in m.shown]

        return until(private)[0]

    def say(self, text, user=CARL):
        return self.slack.say(
            user, self.channel, f"<@{self.slack.bot_user_id}> {text}", thread_ts=self.root.ts
        )

    def reply_plainly(self, user, text):
        """Reply in the thread without mentioning Nod."""
        self.slack.say(user, self.channel, text, thread_ts=self.root.ts)

    def edit(self, values, user=ANA, index=0):
        """Tap Edit, type `values` into the fields of those names, and submit."""
        self.tap("Edit", user=user, index=index)
        blocks = self.slack.modal(user)["blocks"]
        inputs = {block["label"]["text"]: block["block_id"] for block in blocks if block["type"] == "input"}
        return self.slack.submit(user, {inputs[name]: text for name, text in values.items()})

    def tap(self, label="Approve", user=ANA, index=0):
        assert self.slack.tap(user, self.card(index), label).ok
