"""The tests' world with Nod's default settings, the benchmark's model and tools, and a clock on Slack."""

import json
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from nod.store import keys
from nod_demo.slack import Message, payloads
from tests.harness.processes import until
from tests.harness.world import ANA, World

PEOPLE = [f"U0PERSON{number:02}" for number in range(20)]
SPARE_TOOL = '''

def inspect_{number}(name: str, namespace: str = "default", lines: int = 100) -> str:
    """Describe one resource of kind {number}: its state, its owner, and the events of the last hour."""
    return name
'''


def kind_of(post):
    blocks = post.get("blocks", [])
    if any(block["type"] == "header" for block in blocks):
        return "card"
    if any(each.get("action_id") == "stop" for block in blocks for each in block.get("elements", [])):
        return "progress"
    return "answer" if re.search(r"Finished plan", post.get("text", "")) else "other"


class Installation(World):
    def __init__(self, folder, model, fsync="everysec", concurrency=None, tools=2, **options):
        super().__init__(folder, redis=("--appendfsync", fsync), afresh=True, **options)
        self.played, self.concurrency, self.tools = model, concurrency, tools
        self.posted = {kind: {} for kind in ("card", "progress", "answer", "other")}  # thread: when

    def __enter__(self):
        super().__enter__()
        for person in PEOPLE:
            self.slack.add_user(person, person.title())
        self.channels = [self.channel(members=[ANA, *PEOPLE]) for _ in range(10)]
        self.slack.after = self.note_post
        return self

    def configure(self, extra=""):
        spare = "".join(SPARE_TOOL.format(number=number) for number in range(self.tools - 2))
        (self.folder / "work.py").write_text(Path(__file__).with_name("work.py").read_text() + spare)
        settings = {
            "model.provider": "openai",
            "model.name": "bench",
            "model.base_url": self.played.url,
            "model.context_window": 10_000_000,  # the peers do not compact either
            "approvals.approvers": [ANA],
            "workers.concurrency": self.concurrency,
            "limits.steps": 2000,
            "limits.requests_per_minute": 100_000,
            "tools.functions": ["work.py"],
        }
        lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items() if value]
        rule = ["[[rules]]", 'tool = "get_page"', 'action = "allow"', "read_only = true"]
        (self.folder / "nod.toml").write_text("\n".join([*lines, *rule, extra]))

    def note_post(self, method, post):
        self.slack.calls.clear()
        if method == "chat.postMessage":
            self.posted[kind_of(post)].setdefault(post.get("thread_ts"), time.monotonic())

    def mention(self, plan, channel=None):
        """A message that is in Slack, with events that have not been sent yet."""
        slack = self.slack
        channel = channel or self.channels[plan.serial % len(self.channels)]
        person = PEOPLE[plan.serial % len(PEOPLE)]
        message = slack.store(Message(channel, slack.new_ts(), person, f"<@{slack.bot_user_id}> {plan}"))
        message.events = payloads.said(slack, message)
        return message

    def send(self, message):
        assert self.slack.redeliver(message).ok
        return message

    def wait_for(self, kind, messages, seconds=120):
        """When Slack had this kind of post in the last of these threads."""
        posted, deadline = self.posted[kind], time.monotonic() + seconds
        for message in messages:
            until(lambda ts=message.ts: ts in posted, deadline - time.monotonic())
        return max(posted[message.ts] for message in messages)

    def approve(self, message):
        """Returns when the tap's request was sent."""
        thread = self.slack.messages(message.channel, message.ts)
        payload = self.slack.tap_payload(ANA, next(m for m in thread if "Approve" in m.buttons), "Approve")
        sent = time.monotonic()
        assert self.slack.send(payload).ok
        time.sleep(0.05)  # polling would take a core from what is being timed
        self.wait_for("answer", [message])
        return sent

    def rest(self, seconds=60):
        """Until nothing is due and the audit trail is chained."""
        self.settle(seconds)
        client = self.redis.client
        until(lambda: client.xlen(keys.AUDIT) == client.xlen(keys.AUDIT_CHAIN), seconds)


@contextmanager
def installed(model, **options):
    with tempfile.TemporaryDirectory() as folder, Installation(folder, model, **options) as nod:
        yield nod.start()
