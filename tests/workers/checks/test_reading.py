"""What one try of a check reads."""

import json

import pytest

from workers.checks import condition
from workers.checks.reading import read
from workers.tools.output import capped
from workers.tools.tool import Result

PODS = [{"name": f"p{n}", "containers": [{"ready": True}] * 80} for n in range(150)]
EVERY_POD = "result.pods.all(p, p.containers.all(c, c.ready))"


def ok(value, **more):
    return Result("ok", value if isinstance(value, str) else json.dumps(value), **more)


LOGIN = '<!-- A proxy -->\n<!doctype HTML>\n<html lang="en"><title>Sign in</title></html>'
CASES = [
    ('!result.contains("FATAL")', ok(LOGIN), "unknown"),
    ('result == "healthy"', ok("<html><body>Sign in</body></html>"), "unknown"),
    ('result.contains("<title>Sign in")', ok(LOGIN), "true"),
    ('result.contains("served")', ok("served <html> in 3 ms"), "true"),
    ('result == "healthy"', ok(""), "unknown"),
    ('result != "failed"', ok("\n"), "unknown"),
    ('result != "failed"', ok("failed\n"), "false"),
    ('result == "healthy"', ok("\ufeffhealthy\r\n"), "true"),
    ('result == "1.20"', ok("1.20\n"), "true"),
    ("result < 2", ok("1.20\n"), "true"),
    ("result", ok("true"), "true"),
    ('result == "3 of 3"', ok("3 of 3"), "true"),
    ("result.a == 1", ok('{"a": 1}\nA remark.', structured=True), "true"),
    (EVERY_POD, ok({"pods": PODS}), "true"),
    (EVERY_POD, ok({"pods": [*PODS, {"containers": [{"ready": False}]}]}), "false"),
    ("size(result.filter(p, p.containers.all(c, c.ready))) == 150", ok(PODS), "true"),
    (
        "result.a == 1",
        ok('{"a": 1, "b": NaN, "c": 99999999999999999999999, "d": "\\ud800\\u0000", "e": [NaN]}'),
        "true",
    ),
    ("result.a == 1", ok('{"a": 1, "b": ' + "[" * 200 + "]" * 200 + "}"), "true"),
    ("result.error == null", ok({"error": None}), "true"),
    ("size(result) == 0", ok([]), "true"),
    ('result == ""', ok("Done, with no output.", empty=True), "true"),
    ("result.unavailableReplicas == 0", ok({"replicas": 3}), "unknown"),
    ("result.errors < 0.01", ok('{"errors": NaN}'), "unknown"),
    ("result.errors != 1", ok('{"errors": NaN}'), "unknown"),
    ("!has(result.errors) || result.errors < 1", ok('{"errors": NaN}'), "unknown"),
    ("double(result.value[1]) < 1.0", ok({"value": [0, "NaN"]}), "unknown"),
    ("result != 1", ok("NaN\n"), "unknown"),
    ("result.errors == 0", ok({"errors": None}), "unknown"),
    ("result.errors == 0", ok({"errors": "0"}), "unknown"),
    ('result != "failed"', ok("null"), "unknown"),
    ('result != "failed"', ok("Done, with no output.", empty=True), "unknown"),
    ('result != "failed"', Result("failed", "Exit code 1."), "unknown"),
    ('result != "failed"', Result("unknown", "Timed out."), "unknown"),
    ("result.errors < 1", ok({"errors": 0}, incomplete="The answer is partial."), "unknown"),
    ('!result.contains("FATAL")', ok(capped("a" * 500 + "FATAL" + "a" * 500, 300)), "unknown"),
    ("result.errors", ok({"errors": 3}), "unknown"),
    ("result.items.all(p, p.ready)", ok({"items": []}), "unknown"),
    ("result.exists(p, p.value == 1)", ok([]), "unknown"),
    ("result.exists(p, p.value == 1)", ok([{"value": 2}]), "false"),
    ("!result.alerts.exists(a, a.firing)", ok({"alerts": []}), "true"),
    ("!result.alerts.exists(a, a.firing) && result.ok", ok({"alerts": [], "ok": False}), "false"),
    ("size(result) == 0 || result.all(p, p.ready)", ok([]), "true"),
    ("size(result) > 0 && result != 'failed'", ok("Done, with no output.", empty=True), "unknown"),
    ("result.all(x, x != 1)", ok([None]), "unknown"),
    ("result.all(x, x == 1)", ok([None, 2]), "false"),
    ("result[0] == 1", ok([None]), "unknown"),
    ("result.error != null", ok({"error": "down"}), "true"),
    ("double(result.errors) < 1.0", ok({"errors": "nan"}), "unknown"),
    ("double(result.errors) < 1.0", ok({"errors": "+Inf"}), "false"),
    ("result.all(p, p.restarts == 0)", ok([{"restarts": "0"}]), "unknown"),
    ('result["ready-count"] != 0', ok({"ready-count": "0"}), "unknown"),
    ("result.errors == 0 || result.ok", ok({"errors": "0", "ok": False}), "unknown"),
    ("(result.ready != result.wanted)", ok({"ready": "3", "wanted": 3}), "unknown"),
    ("result.code in [200, 204]", ok({"code": "200"}), "unknown"),
    ('result.code in [200, 204] && !("x" in result)', ok({"code": 204.0}), "true"),
    ("result == true", ok("True\n"), "unknown"),
    ('result != "failed"', ok("\ufeff failed\n"), "false"),
    ('result == 3 || result == "ok"', ok("3\n"), "true"),
    ("result.v[0] < 1", ok('{"v": [0, NaN]}'), "true"),
    ("result.all == -1.5e-3", ok({"all": -0.0015}), "true"),
    (
        """// It's odd.\n(result.a > 1 ? {"k": 1u}.k : 2u) == 1u == true && result.b == \'\'\'it's (a == b\'\'\'"""
        ' && type(result.b) == string && timestamp(result.t) + duration("1s") > timestamp(result.t)',
        ok({"a": 2, "b": "it's (a == b", "t": "2026-01-01T00:00:00Z"}),
        "true",
    ),
]


@pytest.mark.parametrize(
    ("condition", "result", "verdict"), CASES, ids=[f"{n} {case[0]}" for n, case in enumerate(CASES)]
)
def test_a_result_gets_the_right_verdict(condition, result, verdict):
    reading = read(condition, result)
    assert (reading.verdict, reading.malformed) == (verdict, False), reading.text


def test_a_reading_says_what_the_condition_saw():
    result = ok({"errors": 0.31, "pods": [{"ready": False}], "secret": "left out"})
    assert (
        read("result.errors < 0.01 && result.pods[0].ready", result).text
        == "errors is 0.31, pods[0].ready is false"
    )


def test_a_condition_that_eats_memory_is_malformed():
    reading = read('"aaaaaaaaaa"' + '.replace("a", "aaaaaaaaaa")' * 9 + " == result", ok("a"))
    assert (reading.verdict, reading.malformed, "500 MB" in reading.text) == ("unknown", True, True)


def test_a_reading_says_why_it_cannot_tell():
    assert read("result.errors == 0", ok({"errors": "0"})).text.startswith(
        "The condition could not be evaluated: it compares text with a number. errors is"
    )


@pytest.mark.parametrize(
    ("source", "processes"),
    [
        ("""// it's\nresult.replace("x", "xx") == "xx" // isn't it""", 1),
        ("""'''a'b''' != result.replace("x", "xx") && '''a'b''' != result""", 1),
        ('result == "x" && result != "(y)"', 0),
    ],
)
def test_only_plain_comparisons_run_in_the_worker(monkeypatch, source, processes):
    started, run = [], condition.subprocess.run
    monkeypatch.setattr(condition.subprocess, "run", lambda *a, **k: started.append(a) or run(*a, **k))
    assert (condition.evaluate(source, "x"), len(started)) == ([("value", True)], processes)
