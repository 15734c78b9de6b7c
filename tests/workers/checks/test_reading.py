"""What one try of a check reads."""

import json

import pytest

from workers.checks.reading import read
from workers.tools.output import capped
from workers.tools.tool import Result

PODS = [{"name": f"p{n}", "containers": [{"ready": True}] * 80} for n in range(150)]
EVERY_POD = "result.pods.all(p, p.containers.all(c, c.ready))"


def ok(value, **more):
    return Result("ok", value if isinstance(value, str) else json.dumps(value), **more)


CASES = [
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
