import json
import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from nod_demo.model import HttpError, Say
from nod_demo.slack import Fail
from tests.harness.processes import free_port, until
from tests.harness.world import calls


def scrape(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_both_sides_serve_the_installations_figures_and_logs_name_the_conversation(new_world):
    port = free_port()
    world = new_world().start(NOD_WORKER_PORT=str(port))
    bot, worker = world.bots[0].url, f"http://127.0.0.1:{port}"
    asking = Say(calls=calls(("restart", "api")).calls, usage=(100, 10))
    thread = world.ask([HttpError(529), asking], Say("done", usage=(200, 5)))
    thread.card()
    waiting = scrape(bot)
    assert (waiting["nod_waiting_approvals",], waiting["nod_oldest_approval_age_seconds",] > 0) == (1, True)

    faults = [Fail()]
    world.slack.intercept = lambda method, _: faults.pop() if faults and method == "users.info" else None
    thread.tap()
    thread.sees("done")
    until(lambda: scrape(worker)["nod_processes", "bot"] == 1)
    figures = scrape(worker)
    expected = {
        ("nod_waiting_approvals",): 0,
        ("nod_abandoned_threads",): 0,
        ("nod_tokens_total", "input"): 300,
        ("nod_tokens_total", "output"): 15,
        ("nod_calls_total", "ok"): 1,
        ("nod_calls_total", "unknown"): 0,
        ("nod_model_errors_total", "transient"): 1,
        ("nod_slack_errors_total", "later", "users.info"): 1,
    }
    assert {name: figures[name] for name in expected} == expected
    assert all(figures["nod_loop_seconds_total", loop] > 0 for loop in ("model", "tools", "people"))
    logged = [json.loads(line) for line in world.workers[0].output.splitlines()]
    assert {"asked", "retried"} <= {line["event"] for line in logged if line.get("conversation") == thread.id}

    world.ask(HttpError(401)).sees("valid key")
    until(lambda: re.search(r'"detail": "[^"]*valid key.*"level": "error"', world.workers[0].output))
    world.redis.process.kill()
    assert httpx.get(f"{bot}/metrics", trust_env=False).status_code == 503
