"""`python -m tests.format.write` has the commit that is checked out store a sample, named for it.

The same commit then opens the sample and finishes it, and what it did is kept for later ones to be held to.
So is how it reads each stored journal. A released commit's sample is never written again.
"""

import json
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from typing import get_args

import redis

from nod.conversation.events import Event
from nod_demo.slack import Fail
from tests.format import projections, scenarios_2, scenarios_3, stored
from tests.format.scenarios import SCENARIOS
from tests.harness.processes import until
from tests.harness.world import ANA, DORA, World

MOMENTS = ("after_tool", "card_posted", "card_escalated", "card_settled", "run_ended")
CONFIG = "".join(f'hooks.{moment} = "hooks.py:record"\n' for moment in MOMENTS)
CONFIG += f"""\
hooks.before_tool = "hooks.py:guard"
approvals.expires = "36500d"
approvals.start_within = "36500d"
limits.retention = "36500d"
tools.shell.enabled = true
tools.functions = ["ops.py", "services.py"]

[tools.http.deploy]
description = "Deploy a service"
method = "POST"
url = "http://deploys.test/releases"
body = {{ name = "{{name}}" }}
headers.Authorization = {{ env = "DEPLOY_TOKEN", prefix = "Bearer " }}
params.name = {{ type = "string" }}

[tools.commands.apply]
description = "Apply a plan"
argv = ["sh", "apply.sh", "{{name}}"]
preview = ["echo", "would apply", "{{name}}"]
params.name = {{ type = "string" }}

[subagents.fixer]
description = "Fixes one thing"
instructions = "Be the fixer."
tools = ["get_*", "restart"]

[[rules]]
tool = "restart"
when = 'args.name == "forbidden"'
action = "deny"

[[rules]]
tool = "restart"
when = 'args.name == "QuorumWithRefusedVotes"'
action = "ask"
quorum = 2
self_approve = false

[[rules]]
tool = "restart"
when = 'args.name.startsWith("Quorum")'
action = "ask"
quorum = 2

[[rules]]
tool = "restart"
when = 'args.name.startsWith("SecondPerson")'
action = "ask"
self_approve = false

[[rules]]
tool = "restart"
when = 'args.name == "Escalated"'
action = "ask"
approvers = ["{ANA}"]
escalate_after = "0.2s"
escalate_to = ["{DORA}"]
"""
CONFIG += scenarios_2.RULES + scenarios_3.RULES
CONFIG += "".join(scenario.config() for scenario in SCENARIOS.values())
FILES = {
    "ops.py": (stored.FOLDER.parent / "harness" / "ops.py").read_text(),
    "services.py": (stored.FOLDER.parent / "harness" / "runbooks.py").read_text(),
    **scenarios_3.FILES,
    "apply.sh": """printf '{"tool": "apply", "name": "%s"}\\n' "$1" >> ledger\necho applied\n""",
    "hooks.py": """\
import json, pathlib

def record(event):
    with pathlib.Path(__file__).with_name("told").open("a") as told:
        told.write(json.dumps(event) + "\\n")

def guard(event):
    if event["arguments"].get("name") == "HookObjected":
        return "ask", "it is Friday"
""",
}
OF_PROCESSES = (b"nod:alive:", b"nod:lease:", b"nod:pulse", b"nod:hearing")
# The stand-in numbers its taps from 1 again, so new ones would pass for repeats.
OF_SLACK = re.compile(rb"nod:seen:(?!held-up:)")
EVENT_TYPES = sorted(event.model_fields["type"].default for event in get_args(Event))
LASTING = 1800  # seconds: a key that expires sooner is left out
MESSAGE_FIELDS = ("channel", "ts", "user", "text", "thread_ts", "bot_id", "blocks", "metadata", "only_for")


def leave_waiting(world, scenarios):
    def stage(name):
        for scenario in scenarios:
            getattr(scenario, name)()

    def fault(method, arguments):
        scenario = next((each for each in scenarios if each.channel == arguments.get("channel")), None)
        return scenario and scenario.fault(method, arguments)

    world.slack.intercept = fault
    world.configure(CONFIG + scenarios_3.RETIRED_SCHEDULE)
    stored.start(world, FILES)
    stage("before_a_restore")
    until(lambda: world.redis.client.exists("nod:ticks"))
    archive_and_restore(world)
    stage("begin")
    world.settle()
    with an_unfit_worker(world):
        stage("with_an_unfit_worker")
    stage("just_before_the_freeze")
    stored.switch(world, "freeze")
    stage("while_frozen")
    world.workers[-1].kill()
    stage("without_a_worker")
    time.sleep(2)  # for the bot to verify and show what it can
    world.slack.intercept = lambda method, arguments: Fail()
    stage("without_slack")
    until(lambda: "not chained" not in world.nod("audit", "verify")[1])
    world.bots[-1].kill()
    world.redis.client.zadd("nod:due:worker", {each.id: time.time() for each in scenarios if each.parked})
    astray = {
        each.name: each.events() for each in scenarios if each.rests_on and each.rests_on != each.events()[-1]
    }
    assert not astray, astray


def archive_and_restore(world):
    for process in world.processes:
        process.kill()
    for words in (("audit", "archive", "--to", str(world.folder / "archive")), ("restore", "--in-place")):
        status, output = world.nod(*words)
        assert status == 0, output
    world.configure(CONFIG)
    stored.start(world, FILES)


@contextmanager
def an_unfit_worker(world):
    """The only worker lacks `drain`, and waits for a replica that does not exist."""
    world.workers[-1].kill()
    world.configure("workers.replicas = 1\n" + CONFIG)
    (world.folder / "ops.py").write_text(FILES["ops.py"].replace("def drain", "def empty"))
    stored.start_worker(world)
    yield
    world.workers[-1].kill()
    world.configure(CONFIG)
    (world.folder / "ops.py").write_text(FILES["ops.py"])
    stored.start_worker(world)


def commands_that_restore(client, key):
    match client.type(key):
        case b"string":
            yield ["SET", key, client.get(key)]
        case b"list":
            yield from (["RPUSH", key, item] for item in client.lrange(key, 0, -1))
        case b"hash":
            yield ["HSET", key, *flat(client.hgetall(key).items())]
        case b"set":
            yield ["SADD", key, *sorted(client.smembers(key))]
        case b"zset":
            yield ["ZADD", key, *flat(pair[::-1] for pair in client.zrange(key, 0, -1, withscores=True))]
        case b"stream":
            yield from (["XADD", key, id, *flat(row.items())] for id, row in client.xrange(key))
    if (seconds := client.ttl(key)) > 0:
        yield ["EXPIRE", key, seconds]


def flat(pairs):
    return [each for pair in pairs for each in pair]


def as_json(word):
    try:
        return word.decode() if isinstance(word, bytes) else word
    except UnicodeDecodeError:
        return {"hex": word.hex()}


def take_sample(world):
    scenarios = [scenario(world, reopened=False) for scenario in SCENARIOS.values()]
    leave_waiting(world, scenarios)
    status, verified = world.nod("audit", "verify")
    assert status == 0 and "not chained" not in verified, verified
    client = redis.Redis.from_url(world.redis.url)
    archive = client.get("nod:audit:archive").replace(bytes(world.folder), b"/var/lib/nod")
    client.set("nod:audit:archive", archive)
    lasting = (key for key in client.keys("nod:*") if not 0 <= client.ttl(key) < LASTING)
    keys = [key for key in lasting if not (key.startswith(OF_PROCESSES) or OF_SLACK.match(key))]
    return {
        "config": CONFIG,
        "event_types": EVENT_TYPES,
        "audit_head": verified.split("Head: ")[1].strip(),
        "files": FILES,
        "archive": {file.name: file.read_bytes().hex() for file in world.folder.glob("archive/audit-*")},
        "redis": [
            list(map(as_json, command))
            for key in sorted(keys)
            for command in commands_that_restore(client, key)
        ],
        "slack": [
            {field: value for field in MESSAGE_FIELDS if (value := getattr(message, field))}
            for channel in world.slack.channels
            for message in world.slack.messages(channel)
        ],
        "before": {
            each.name: {
                "ran": stored.runs(world, each),
                "told": list(map(stored.subject, stored.told(world, each))),
            }
            for each in scenarios
        },
    }


def lines(value, depth=2):
    """JSON with a line for each command, message and scenario."""
    if not depth or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n" + ",\n".join(lines(each, depth - 1) for each in value) + "\n]"
    return "{\n" + ",\n".join(f'"{name}":{lines(each, depth - 1)}' for name, each in value.items()) + "\n}"


def git(*words):
    return subprocess.check_output(["git", *words], cwd=stored.FOLDER.parent.parent, text=True).strip()


def write():
    path = stored.FOLDER / f"{git('rev-parse', '--short=8', 'HEAD')}.json"
    if path.exists():
        raise SystemExit(f"{path.name} exists already.")
    if git("status", "--porcelain", "--", ".", ":!tests"):
        raise SystemExit(
            "Commit the changes outside tests/ first: a sample is named for the code that wrote it."
        )
    with tempfile.TemporaryDirectory() as folder, World(folder, CONFIG) as world:
        sample = take_sample(world)
    with tempfile.TemporaryDirectory() as folder, World(folder, CONFIG) as world:
        opened = stored.Opened(world, sample).finish()
        sample["after"] = {name: opened.seen(name) for name in opened.scenarios}
    path.write_text(lines(sample) + "\n", encoding="utf-8")
    for commit in {*stored.COMMITS, path.stem}:
        if not (pinned := stored.FOLDER / f"{commit}-projections.json").exists():
            pinned.write_text(lines(projections.of(stored.sample_of(commit))) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write()
