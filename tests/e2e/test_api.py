"""Calls that a client asks for over HTTP."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import httpx
import pytest

from bot.api import calls as routes
from nod.store.clients import CallStatus
from nod_demo.model import Say
from tests.harness.api import DESCRIPTION, TOKEN, Api
from tests.harness.processes import until
from tests.harness.world import ANA, BEN, CARL

DEPLOYS = "C0DEPLOYS"
ENV = {"CI_TOKEN": TOKEN, "CRON_TOKEN": "a-token-for-cron", "FEW_TOKEN": "a-token-for-few"}
CONFIG = f"""
[clients.ci]
secret_env = "CI_TOKEN"
channel = "{DEPLOYS}"
tools = ["get_status", "restart", "wipe", "notify", "python", "rem*", "sched*"]

[clients.cron]
secret_env = "CRON_TOKEN"
channel = "{DEPLOYS}"
finish_within = "0.3s"

[clients.few]
secret_env = "FEW_TOKEN"
channel = "{DEPLOYS}"
calls_per_minute = 1

[[rules]]
tool = ["ci.build", "cron.build", "few.*", "*.wild", "c?.wild"]
action = "allow"
unattended = true

[[rules]]
tool = ["ci.migrate", "cron.migrate"]
action = "allow"
unattended = true
lock = "args.name"

[[rules]]
tool = "ci.brief"
action = "allow"
unattended = true
start_within = "0.2s"

[[rules]]
tool = "ci.hurried"
action = "ask"
start_within = "0.3s"

[[rules]]
tool = "ci.attended"
action = "allow"

[[rules]]
tool = "*.destroy"
action = "deny"
"""


@pytest.fixture
def api(world):
    if DEPLOYS not in world.slack.channels:
        world.slack.add_channel(DEPLOYS, "deploys", members=[ANA, BEN, CARL])
    return Api(world)


def thread_of(world, name):
    thread = world.thread(channel=DEPLOYS)
    thread.root = until(lambda: [m for m in world.slack.messages(DEPLOYS) if name in m.shown])[0]
    return thread


def audit(world, id):
    records = (json.loads(entry["r"]) for _, entry in world.redis.client.xrange("nod:audit"))
    return [record for record in records if record["conversation"] == id]


def test_allowed_and_refused_calls_post_nothing(world, api):
    world.settle()
    before = len(world.slack.messages(DEPLOYS))
    assert "quiet" in api.reaches(api.ask("get_status", "quiet"), "ok")["result"]
    assert "Denied by rule" in api.reaches(api.ask("wipe", "quiet"), "denied")["result"]
    assert "Denied by rule" in api.reaches(api.own("destroy", "quiet"), "denied")["result"]
    assert "secret" in api.reaches(api.own("build", TOKEN), "invalid")["result"]
    for unlisted in ("drain", "python", "search_history", "remember", "schedule_request", "ci.build"):
        assert "for this client" in api.reaches(api.ask(unlisted, "quiet"), "invalid")["result"]
    api.reaches(id := api.own("build", "quiet"), "approved")
    assert api.finish(id).status_code == 409
    assert api.start(id).json()["status"] == "running"
    assert api.finish(id, result={"built": 1}).json() == {"id": id, "status": "ok", "result": '{"built": 1}'}
    world.settle()
    assert (len(world.slack.messages(DEPLOYS)), world.ran("quiet")) == (before, ["get_status"])
    records = audit(world, id)
    assert [each["kind"] for each in records] == ["request", "start", "finish", "outcome"]
    assert (records[1]["nonce"], records[1]["origin"], records[1]["tool"]) == (
        "first",
        "client:ci",
        "ci.build",
    )
    assert 'with the nonce "first"' in world.nod("runs", "show", id)[1]
    assert "asked by client:ci in C0DEPLOYS" in world.nod("runs", "show", id)[1]


def test_nod_runs_an_approved_call_once_however_often_it_is_sent(world, api):
    with ThreadPoolExecutor(6) as threads:
        (id,) = set(
            threads.map(lambda _: api.ask("restart", "once", key="k", reason="<!channel> go"), range(6))
        )
    thread = thread_of(world, "once")
    assert (thread.root.thread_ts in ("", None, thread.root.ts), thread.root.pings & {"channel"}) == (
        True,
        set(),
    )
    assert "The client says: <!channel> go" in thread.root.shown
    assert "Asked by the client `ci`" in json.dumps(thread.root.blocks)
    assert thread.root.ts.replace(".", "") in until(lambda: api.get(id).get("link"))
    assert api.try_start(id).status_code == 409
    thread.tap()
    assert "once" in api.reaches(id, "ok")["result"]
    assert api.ask("restart", "once", key="k", reason="<!channel> go") == id
    assert api.send("POST", "calls", {"tool": "restart"}, key="k").status_code == 409
    assert api.withdraw(id).status_code == 409
    world.settle()
    assert (world.ran("once"), len(thread.posts)) == (["restart"], 1)


def test_an_approved_call_of_the_client_starts_for_one_nonce(world, api):
    id = api.own("apply", "nonces", preview="\x1b[32m+ one server\x1b[0m")
    thread = thread_of(world, "nonces")
    assert all(
        words in thread.root.shown for words in ("ci.apply", "run this itself", "own preview", "+ one server")
    )
    assert "Edit" not in json.dumps(thread.root.blocks)
    early = api.try_start(id, "early")
    assert (early.status_code, early.json()["status"]) == (409, "waiting")
    thread.tap()
    api.reaches(id, "approved")
    with ThreadPoolExecutor(6) as threads:
        answers = {n: threads.submit(api.start, id, n) for n in "abcdef"}
    (winner,) = (n for n, answer in answers.items() if answer.result().status_code == 200)
    assert [api.finish(id, ok).status_code for ok in (False, False, True)] == [200, 200, 409]
    assert [api.start(id, n).status_code for n in (winner, "late")] == [200, 409]
    thread.sees("It ran and failed")


@pytest.mark.parametrize(("tool", "run_by"), [("wild", "client"), ("attended", "client"), ("notify", "nod")])
def test_a_rule_allows_only_what_names_the_client_and_is_unattended(world, api, tool, run_by):
    id = api.ask(tool, f"asks-{tool}", run_by=run_by)
    thread_of(world, f"asks-{tool}").tap("Deny")
    assert "Denied by Ana" in api.reaches(id, "denied")["result"]
    assert api.try_start(id).json()["status"] == "denied"


def test_a_withdrawn_card_takes_no_vote(world, api):
    id = api.ask("restart", "gone")
    thread = thread_of(world, "gone")
    late = world.slack.tap_payload(ANA, thread.card(), "Approve")
    assert [api.withdraw(id).json()["status"] for _ in range(2)] == ["withdrawn"] * 2
    assert thread.sees("Withdrawn by the client").buttons == []
    assert world.slack.send(late).ok
    thread.told(ANA, "already settled")
    assert (world.ran("gone"), api.get(id)["status"]) == ([], "withdrawn")


def test_replies_in_the_thread_can_stop_a_call_but_not_steer_it(world, api):
    id = api.own("apply", "talked")
    thread = thread_of(world, "talked")
    thread.reply_plainly(ANA, "what is this?")
    thread.say("run notify name=talked", ANA)
    thread.told(ANA, "no requests here")
    thread.tap()
    api.reaches(id, "approved")
    thread.reply_plainly(ANA, "stop")
    assert "stopped by Ana" in api.reaches(id, "withdrawn")["result"]
    assert (api.start(id).status_code, world.ran("talked")) == (409, [])


def test_a_freeze_holds_the_start_of_a_call_that_was_allowed_before_it(world, api):
    api.reaches(id := api.own("build", "frozen"), "approved")
    switch = world.ask(Say("Hello."))
    switch.say("freeze", ANA)
    switch.sees("Nod is frozen")
    held = api.try_start(id)
    assert (held.status_code, held.headers["Retry-After"], held.json()["status"]) == (202, "1", "approved")
    switch.say("unfreeze", ANA)
    assert api.start(id).status_code == 200
    api.finish(id)


def test_a_lock_is_held_from_start_to_finish(api):
    first, second = (api.reaches(api.own("migrate", "db"), "approved")["id"] for _ in range(2))
    assert (api.start(first).status_code, api.try_start(second).status_code) == (200, 202)
    api.finish(first)
    assert (api.start(second).status_code, api.finish(second).status_code) == (200, 200)


def test_a_call_that_is_never_started_expires(api):
    assert "did not start it" in api.reaches(api.own("brief", "left"), "expired")["result"]


def test_an_approval_that_the_client_does_not_use_in_time_is_asked_for_again(world, api):
    id = api.own("hurried", "slow-client")
    thread_of(world, "slow-client").tap()
    again = until(lambda: [m for m in world.slack.messages(DEPLOYS) if "could not start in time" in m.shown])[
        0
    ]
    until(lambda: again.ts.replace(".", "") in api.get(id).get("link", ""))
    assert api.try_start(id).json()["status"] == "waiting"


def test_an_approver_may_edit_a_call_that_nod_runs_and_the_client_is_told(world, api):
    id = api.ask("restart", "as-sent")
    thread_of(world, "as-sent").edit({"name": "as-edited"})
    assert "Ana edited" in api.reaches(id, "ok")["result"]
    assert (world.ran("as-sent"), world.ran("as-edited")) == ([], ["restart"])


def test_a_lock_left_by_a_silent_client_is_shown_so_that_it_can_be_released(world, api):
    cron = Api(world, ENV["CRON_TOKEN"])
    first = cron.reaches(cron.own("migrate", "left-lock"), "approved")["id"]
    assert cron.start(first).status_code == 200
    cron.reaches(first, "unknown")
    api.try_start(id := api.reaches(api.own("migrate", "left-lock"), "approved")["id"])
    notice = thread_of(world, "left-lock").root
    assert world.slack.tap(ANA, notice, notice.buttons[0]).ok
    assert api.start(id).status_code == 200
    until(lambda: "no longer waits" in notice.shown)


def test_a_hook_is_asked_at_the_start_and_no_routes_outlive_their_clients(new_world, tmp_path):
    (tmp_path / "hooks.py").write_text("def guard(call):\n    return call['arguments']['name']\n")
    world = new_world('hooks.before_tool = "hooks.py:guard"\n' + CONFIG, env=ENV).start()
    world.slack.add_channel(DEPLOYS, "deploys", members=[ANA])
    api = Api(world)
    for word, status in {"allow": "running", "ask": "waiting", "deny": "denied"}.items():
        assert api.start(api.reaches(api.own("build", word), "approved")["id"]).json()["status"] == status
    world.restart("")
    assert httpx.post(f"{world.bots[-1].url}/v1/calls", trust_env=False).status_code == 404


def test_silence_is_outcome_unknown_and_a_late_finish_is_recorded(world, api):
    cron = Api(world, ENV["CRON_TOKEN"])
    id = cron.own("backup", "silent")
    (thread := thread_of(world, "silent")).tap()
    cron.reaches(id, "approved")
    assert cron.start(id).status_code == 200
    cron.reaches(id, "unknown")
    thread.sees("outcome unknown")
    assert cron.finish(id).json()["status"] == "ok"
    thread.sees("It ran and succeeded. So the client says.")
    assert [each["outcome"] for each in audit(world, id) if "outcome" in each] == ["unknown", "ok"]


@pytest.mark.slow
def test_only_a_call_that_asks_for_it_is_withdrawn_when_nobody_polls(world, api):
    def post(name, seconds):
        body = {"tool": "backup", "arguments": {"name": name}, "run_by": "client"}
        return api.send("POST", "calls", body, more={"Withdraw-After": seconds})

    assert "Withdraw-After" in post("unwatched-0", "soon").json()["error"]["message"]
    plain, polled, left = (
        post(f"unwatched-{n}", each).json()["id"] for n, each in enumerate(["", "5", "5"], 1)
    )
    card = thread_of(world, "unwatched-3").root
    until(lambda: api.get(polled) and "no longer waits" in card.shown)
    assert [api.get(id)["status"] for id in (plain, polled, left)] == ["waiting", "waiting", "withdrawn"]
    assert api.get(left)["abandoned"]


def test_a_client_sees_only_its_own_calls_and_tools(world, api):
    cron, id = Api(world, ENV["CRON_TOKEN"]), api.own("destroy", "mine", key="shared")
    assert cron.own("destroy", "mine", key="shared") != id
    answers = (cron.send("GET", f"calls/{id}"), cron.try_start(id), cron.finish(id), cron.withdraw(id))
    assert {answer.status_code for answer in answers} == {404}
    assert Api(world, "wrong").send("GET", f"calls/{id}").status_code == 401
    tools = until(lambda: api.send("GET", "tools").json().get("tools"))
    assert {tool["name"] for tool in tools} == {"get_status", "restart", "wipe", "notify"}
    assert cron.send("GET", "tools").json() == {"tools": []}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{", 400, "not JSON"),
        ("[]", 400, "The body"),
        ('{"tool": "a b"}', 400, "tool"),
        ('{"tool": "a", "run-by": "client"}', 400, "run-by"),
        ('{"tool": "a", "arguments": {"a": "\\ud800"}}', 400, "surrogate"),
        ('{"tool": "a", "arguments": {"a": ' + "[" * 40 + "]" * 40 + "}}", 400, "nested"),
        (json.dumps({"tool": "a", "preview": "x" * 100_001}), 400, "preview"),
        (json.dumps({"tool": "a", "arguments": {"a": "x" * 300_000}}), 413, "limits.arguments"),
        (" " * 1_000_001, 413, "1,000,000"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, words):
    answer = api.send("POST", "calls", content=body)
    assert (answer.status_code, words in answer.json()["error"]["message"]) == (status, True)


def test_only_new_calls_count_against_the_rate(world, api):
    few = Api(world, ENV["FEW_TOKEN"])
    id = few.own("build", "rate", key="rate")
    answers = [few.send("POST", "calls", {"tool": "build", "run_by": "client"}) for _ in range(3)]
    assert int(next(each for each in answers if each.status_code == 429).headers["Retry-After"]) <= 61
    assert few.own("build", "rate", key="rate") == few.reaches(id, "approved")["id"]


def test_a_client_that_waits_keeps_no_connection(api):
    assert api.send("GET", f"calls/{api.own('destroy', 'x')}").headers["Connection"] == "close"


def test_the_description_is_that_of_the_routes(api):
    described = {
        (path, method.upper(), operation["operationId"])
        for path, item in DESCRIPTION["paths"].items()
        for method, operation in item.items()
        if method != "parameters"
    }
    assert described == {
        (rule.rule.replace("<id>", "{id}"), method, rule.endpoint)
        for rule in routes.ROUTES.iter_rules()
        for method in rule.methods - {"HEAD"}
    }
    schemas = DESCRIPTION["components"]["schemas"]
    for body in (routes.NewCall, routes.Start, routes.Finish):
        actual, written = body.model_json_schema(), schemas[body.__name__]
        assert (actual["required"], list(actual["properties"])) == (
            written["required"],
            list(written["properties"]),
        )
        for name, field in actual["properties"].items():
            limits = field.get("anyOf", [field])[0]
            for limit in ("maxLength", "minLength", "pattern", "enum"):
                assert limits.get(limit) == written["properties"][name].get(limit)
    assert tuple(schemas["Call"]["properties"]["status"]["enum"]) == get_args(CallStatus)
    assert api.send("GET", "openapi.json").json() == DESCRIPTION
    assert [api.send("PUT", path).status_code for path in ("calls", "votes")] == [405, 404]
