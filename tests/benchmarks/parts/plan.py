"""A step of a plan, against a step that an instant model asks for."""

import json
from statistics import median

from nod.store import keys
from tests.benchmarks.figures import figure
from tests.benchmarks.installation import installed
from tests.benchmarks.load import work_off
from tests.benchmarks.model import Plan
from tests.benchmarks.parts.compare import step_time

STEPS = 100


class Typed(Plan):
    def __str__(self):
        steps = [{"tool": "get_page", "arguments": {"number": number}} for number in range(STEPS)]
        return f"run run_plan title=pages steps={json.dumps(steps, separators=(',', ':'))}"


def measure(model, quick):
    with installed(model) as nod:
        turns = [(of_plan(nod), of_model(nod)) for _ in range(4 if quick else 10)][1:]
    planned, asked = map(median, zip(*turns, strict=True))
    return {
        "figures": [
            figure("A step of a plan", planned, "ms"),
            figure("A step that the model asks for", asked, "ms"),
            figure("The first against the second", planned / asked, "times", "at most", 1),
        ]
    }


def of_plan(nod):
    message = nod.send(nod.mention(Typed()))
    nod.rest()
    journal = keys.journal(nod.redis.client.get(keys.thread(message.channel, message.ts)))
    events = [json.loads(event) for event in nod.redis.client.lrange(journal, 0, -1)]
    ends = [event["at"] for event in events if event.get("outcome") == "ok"]
    assert len(ends) == STEPS + 1, events[-1]
    return (ends[-1] - next(event["at"] for event in events if event["type"] == "started")) / STEPS * 1000


def of_model(nod):
    work_off(nod, [plan := Plan(STEPS)])
    nod.rest()
    return step_time(nod.played.completed([plan])[0])
