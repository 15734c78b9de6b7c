"""How much of a long run's prompts repeats the start of the prompt before, and so could come from a cache."""

import json
import os.path
import tempfile
from itertools import pairwise

from nod_demo.model import Say
from tests.benchmarks.figures import figure
from tests.harness.world import World, calls

DIALECTS = {"anthropic": "Anthropic Messages", "openai": "Chat Completions"}
READ_IN_ORDER = ("tools", "system", "messages")


def prompt(body):
    """As a provider reads it, without the brackets that close each list."""
    parts = (body.get(name, []) for name in READ_IN_ORDER)
    return "".join(json.dumps(each) for part in parts for each in part)


def share(provider, steps):
    replies = [calls(("get_status", f"{number} " + "x" * 1000)) for number in range(steps)]
    with (
        tempfile.TemporaryDirectory() as folder,
        World(folder, "limits.steps = 2000\n", provider, "30s") as world,
    ):
        thread = world.start().ask(*replies, Say("Finished."))
        thread.sees("Finished.", 120)
    prompts = [prompt(request.body) for request in thread.requests]
    assert len(prompts) == steps + 1
    repeated = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071 (not paths)
    return 100 * repeated / sum(map(len, prompts))


def measure(_model, quick):
    return {
        "figures": [
            figure(f"{name}, {steps} steps", share(provider, steps), "%")
            for provider, name in DIALECTS.items()
            for steps in ((10,) if quick else (10, 100))
        ]
    }
