"""From a page's delivery to its runbook's card in Slack."""

import math
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx

from tests.benchmarks.figures import figure
from tests.benchmarks.installation import Installation
from tests.benchmarks.model import Plan
from tests.benchmarks.parts.alerts import CHANNEL, TRIGGER
from tests.harness.alerts import SECRET, group
from tests.harness.processes import until

TARGET, PAUSE = 0.25, 0.5  # seconds
RUNBOOK = """
description = "Deploy a service again."
params.service = { type = "string" }

[on]
trigger = "pages"
arguments = { service = "{alert.service}" }

[[steps]]
tool = "deploy"
arguments = { service = "{service}" }
undo = { tool = "deploy", arguments = { service = "{service}-previous" } }

[[steps]]
tool = "get_page"
arguments = { number = 1 }
until = 'result == "well"'
"""


def measure(model, quick):
    count, headers = 10 if quick else 200, {"Authorization": f"Bearer {SECRET}"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(folder, model, config=TRIGGER, env={"PAGES_SECRET": SECRET}) as nod,
        httpx.Client(headers=headers, trust_env=False) as sender,
    ):
        Path(folder, "runbooks").mkdir()
        Path(folder, "runbooks/redeploy.toml").write_text(RUNBOOK)
        nod.slack.add_channel(CHANNEL, "alerts", members=[])
        nod.start()
        first, *others = (time_to_card(nod, sender) for _ in range(count + 1))
        nod.settle()
        cards = [each for each in nod.slack.messages(CHANNEL) if "Approve" in each.buttons]
        assert sum("Runbook: redeploy" in card.shown for card in cards) == count + 1
    slow = sorted(others)[math.ceil(count * 0.99) - 1]
    requests = sum(run["requests"] for run in model.runs().values())
    return {
        "figures": [
            figure(f"A page to its card, median of {count}", median(others), "s", "at most", TARGET),
            figure("99% within", slow, "s", "at most", TARGET),
            figure("The first page after a start", first, "s"),
            figure("Requests to the model", requests, "", "at most", 0),
        ]
    }


def time_to_card(nod, sender):
    """The alert is named as a plan of the played model, which would therefore count a request about it."""
    plan, cards = Plan(), nod.posted["card"]
    body, known = group(str(plan), service=f"web-{plan.serial}"), {None, *cards}
    sent = time.monotonic()
    assert sender.post(f"{nod.bots[0].url}/triggers/pages", json=body).status_code == 202
    time.sleep(PAUSE)  # Polling would take a core from what is being timed.
    (thread,) = until(lambda: set(cards) - known, 30)
    return cards[thread] - sent
