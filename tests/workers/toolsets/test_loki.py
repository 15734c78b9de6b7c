import json
import time

import pytest

from tests.harness.loki import Loki
from workers.tools.tool import Context

API = '{app="api"}'


@pytest.fixture
def loki():
    server = Loki("shop")
    server.http.start()
    yield server
    server.http.stop()


@pytest.fixture
def tool(load, loki):
    return load(loki={"url": loki.url, "headers": {"X-Scope-OrgID": "shop"}})["loki_query"]


def write(loki, texts, pod="api-1", **labels):
    now = time.time()
    loki.lines += [(now, {"app": "api", "pod": pod} | labels, text) for text in texts]


def ask(tool, query=API, **arguments):
    result = tool.run({"query": query, **arguments}, Context("c"))
    assert result.outcome == "ok", result.text
    told = json.loads(result.text)
    assert told.get("note", "") == result.incomplete
    return told


def test_streams_are_merged_into_patterns(tool, loki):
    write(loki, ["INFO ready", "ERROR boot failed"], detected_level="error")
    write(loki, ["INFO ready"], pod="api-2")
    write(loki, ["\tat com.shop.Pool.open(Pool.java:12)"], detected_level="unknown")
    told = ask(tool)
    _, error, ready = told["patterns"]
    assert told["count"] == 4 and "note" not in told and tool.traits.reads
    assert error.endswith("in api-1 | ERROR boot failed | at com.shop.Pool.open(Pool.java:12)")
    assert ready.startswith("2x ") and " +1 | " in ready


def test_a_cut_answer_says_so_and_keeps_the_fatal_before_the_flood(tool, loki):
    others = ["CRITICAL no pool", "F0301 10:00:00.1 1 main.go:3] no lease", '{"level":60,"msg":"no disk"}']
    write(loki, [*others, "Out of memory", "INFO criteria met", "FATAL the disk is gone"])
    write(loki, [f"ERROR order {number} failed" for number in range(6000)])
    told = ask(tool, API + " # all of it")
    assert "Only the newest 5,000 lines" in told["note"]
    assert "FATAL the disk is gone" in told["older_fatal_lines"][1]
    assert [line[:8] for line in told["older_fatal_lines"][1:]] == ["1x FATAL"] * 5


def test_an_empty_or_partial_answer_is_incomplete(tool, loki):
    write(loki, ["INFO ready"])
    assert "Nothing matched" in ask(tool, end="2026-03-01T12:00")["note"]
    loki.marks = {"warnings": ["an ingester is down"]}
    assert "an ingester is down" in ask(tool)["note"]


def test_a_metric_query_and_a_long_one(tool, loki):
    write(loki, ["INFO ready"] * 3)
    assert ask(tool, f"count_over_time({API}[5m])")["series"][0]["last"] == 3
    assert ask(tool, API + ' != "/"' * 1000)["count"] == 3


def test_refusals_name_their_cause(tool, loki, load):
    for arguments, cause in (
        ({"query": "api"}, "parse error"),
        ({"query": API, "window": "40d"}, "time range"),
    ):
        result = tool.run(arguments, Context("c"))
        assert result.outcome == "failed" and cause in result.text
    assert tool.toolset.examine()[0].outcome == "ok"
    assert "no org id" in load(loki={"url": loki.url})["loki_query"].toolset.examine()[0].text
