import json
import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.logs import KINDS, log_of
from workers.toolsets.log_patterns import ROOM, Line, patterns

PYTHON = """\
2026-03-01 10:00:01,5 ERROR Request 17 failed
Traceback (most recent call last):
  File "/app/db.py", line 3, in connect
    raise OSError("no route")
OSError: no route

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/app/main.py", line 9, in handle
    pay()
  File "/app/pay.py", line 44, in pay
    raise Declined(order)
shop.Declined: order 17"""
JAVA = """\
2026-03-01 10:00:01.500 ERROR 1 --- [main] Boot failed
java.lang.IllegalStateException: no pool
\tat com.shop.Pool.open(Pool.java:12)
\tat com.shop.Main.main(Main.java:3)
Caused by: java.net.ConnectException: Connection refused
\tat java.base/sun.nio.ch.Net.connect(Net.java:579)
\t... 12 more"""
GO = """\
panic: runtime error: invalid memory address or nil pointer dereference
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x4553a6]

goroutine 1 [running]:
main.(*Cart).Total(0x0)
\t/src/cart.go:21 +0x26
main.main()
\t/src/main.go:8 +0x1d"""
NODE = """\
TypeError: Cannot read properties of undefined (reading 'id')
    at total (/app/cart.js:4:11)
    at main (/app/main.js:9:3)"""


def rows(lines):
    return patterns(lines).splitlines()[1:]


def words(chance, count):
    return " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(count))


@pytest.mark.parametrize("kind", KINDS)
def test_a_busy_log_is_a_few_patterns(kind):
    found = rows(log_of(kind, 3000, random.Random(1)))
    assert len(found) == 4 and " ERROR " in found[0] and "card declined" in found[0]
    assert sum(int(row.partition("x")[0].replace(",", "")) for row in found) == 3000
    assert " 10:00:0" in found[-1] and " to 10:59:5" in found[-1]


@pytest.mark.parametrize(
    "fatal",
    [
        "FATAL the disk is gone",
        "   FATAL the disk is gone",
        "\x1b[31mFATAL\x1b[0m the disk is gone\r",
        "F0301 10:00:00.123456       1 main.go:3] the disk is gone",
        'level=fatal msg="the disk is gone"',
        '{"level": 60, "msg": "the disk is gone"}',
        '{"level": "info", "msg": "postgres says FATAL: the disk is gone"}',
        "INFO " + "padding " * 500 + "FATAL the disk is gone " + "padding " * 500,
        "panic: the disk is gone",
    ],
    ids=range(9),
)
def test_one_fatal_among_3000_errors_that_all_differ_comes_first(fatal):
    chance = random.Random(1)
    lines = [f"ERROR {words(chance, 4)}" for _ in range(3000)]
    lines[1500:1500] = [*JAVA.splitlines(), fatal]
    text = patterns(lines)
    assert text.splitlines()[1].startswith("1x FATAL") and "the disk is gone" in text.splitlines()[1]
    assert len(text) <= ROOM and "Not shown: 2,9" in text


def test_a_rare_error_is_not_merged_into_a_common_one_and_new_ones_come_first():
    chance = random.Random(1)
    lines = [f"ERROR payment by {words(chance, 1)} failed: card declined" for _ in range(900)]
    lines[100] = "ERROR payment by ada failed: disk full"
    lines += ["ERROR pool exhausted"] * 2000
    lines[:0] = ["INFO ready"] * 900
    new, rare, common, _ = rows(lines)
    assert new.startswith("2,000x ERROR new line 1801 to line 3800")
    assert rare == "1x ERROR line 1001 | ERROR payment by ada failed: disk full"
    assert common.startswith("899x ERROR line 901") and "(899 wordings)" in common


@pytest.mark.parametrize("line", ["42:{}: the disk", "42-{}-disk", "42{} disk"])
def test_a_fatal_that_touches_a_number_is_not_taken_for_part_of_an_id(line):
    assert rows([line.format("INFO")] * 9 + [line.format("FATAL")])[0].startswith("1x FATAL")


def test_a_line_without_a_level_is_judged_by_its_words_and_not_by_names():
    harmless = [
        "installed liberror-perl",
        "GET /error 200",
        "ended with no error",
        "done error=<nil>",
        "a non-fatal note",
    ]
    assert all(row.startswith("1x line") for row in rows(harmless))
    assert all(row.startswith("1x ERROR") for row in rows(["dial: connection refused", "got KeyError: 'a'"]))


def test_a_status_is_no_variable():
    line = '10.0.0.1 - - [01/Mar/2026:10:00:00 +0000] "GET /cart/7 HTTP/1.1" {} 512'
    failed, served = rows([line.format(200)] * 50 + [line.format(503)] + [line.format(200)] * 50)
    assert failed.startswith("1x ERROR") and " 503 " in failed and served.startswith("100x line")


def test_a_status_is_found_after_a_like_line_that_had_none():
    assert rows(["upstream status 12ms", "upstream status 503"])[0].startswith("1x ERROR")


@pytest.mark.parametrize(
    ("trace", "shown"),
    [
        (PYTHON, 'Request 17 failed | shop.Declined: order 17 | File "/app/pay.py", line 44, in pay'),
        (JAVA, "ConnectException: Connection refused | at java.base/sun.nio.ch.Net.connect(Net.java:579)"),
        (GO, "nil pointer dereference | /src/cart.go:21 +0x26"),
        (NODE, "(reading 'id') | at total (/app/cart.js:4:11)"),
    ],
    ids=["python", "java", "go", "node"],
)
@pytest.mark.parametrize("prefix", ["", "2026-03-01T10:00:01.123456789Z "])
def test_a_stack_trace_is_one_entry(trace, shown, prefix):
    lines = [prefix + line for line in ["INFO ready", *trace.splitlines() * 3, "INFO ready"]]
    failure, ready = rows(lines)
    assert failure.startswith("3x ") and failure.endswith(shown) and ready.startswith("2x ")


def test_the_traces_of_two_sources_do_not_mix():
    pairs = zip(JAVA.splitlines(), ["INFO ready"] * 7, strict=True)
    lines = [Line(text, 1_772_359_200, pod) for pair in pairs for text, pod in zip(pair, "ab", strict=True)]
    failure, ready = rows(lines)
    assert failure.startswith("1x ERROR 10:00:00 in a |") and ready == "7x 10:00:00 in b | INFO ready"


def test_json_lines_are_told_apart_by_their_error():
    line = {"ts": 1_772_359_200_000, "level": "error", "msg": "query failed", "table": "carts"}
    lines = [json.dumps(line | {"error": error}) for error in ["timeout"] * 9 + ["disk full"]]
    assert rows(lines)[0] == "1x ERROR 10:00:00 | error query failed error=disk full table=carts"


def test_no_part_of_a_secret_is_shown():
    key = [
        "-----BEGIN PRIVATE KEY-----",
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
        "Zm9vYg==",
        "-----END PRIVATE KEY-----",
    ]
    text = patterns([*key, "x " * 60 + "ghp_" + "a1" * 18 + " y" * 100])
    assert "MIIE" not in text and "Zm9v" not in text and "ghp_" not in text


PIECES = [
    *(PYTHON + JAVA + GO).splitlines(),
    "{}",
    '{"level": [], "ts": 1e999, "msg": {}}',
    "{" * 2000,
    "[\u0131nfo]",
]


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text() | st.sampled_from(PIECES)), st.data())
def test_any_text_fits_and_keeps_its_fatal(lines, data):
    lines.insert(data.draw(st.integers(0, len(lines))), "FATAL the disk is gone")
    text = patterns(lines)
    assert "FATAL the disk is gone" in text and len(text) <= ROOM
