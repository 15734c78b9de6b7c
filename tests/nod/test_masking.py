import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nod import masking
from nod.errors import SetupError
from nod.masking import StreamMask, holds_known_secret, holds_secret, learn_secrets, mask, mask_json
from workers.tools.output import Output, capped

PASSWORD = "p\u00e4ss \"w'\\/rd"
LINES = "the first long line of it\n}\nthe second long line of it"
FILLER = "aB3d" * 9
KEY_START, KEY_END = (f"-----{edge} RSA PRIVATE " + "KEY-----" for edge in ("BEGIN", "END"))
PREFIXES = ["xox|b-1", "xa|pp-1", "s|k-ant-", "s|k-or-v1-", "s|k-", "gh|p_", "gl|pat-", "AI|za", "s|k_live_"]
TOKENS = [
    *(prefix.replace("|", "") + FILLER for prefix in PREFIXES),
    "AK" + "IA" + "Q7" * 8,
    ".".join(["ey" + "J" + FILLER] * 3),
    f"{KEY_START}\n{FILLER}\n{FILLER}\n{KEY_END}",
    f"{KEY_START}\n{FILLER}",
]
PIECES = [*TOKENS, PASSWORD, LINES, KEY_START, KEY_END, "abab", "secret", "[secret]", "\\n", *"[] \n-.a"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=10).map("".join)
seeded = settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck), database=None
)


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setattr(masking, "_spellings", frozenset())
    values = {"A": PASSWORD, "B": LINES, "C": "ababab", "D": "90210555", "E": "secret"}
    own = {"OPENAI_API_KEY": "none", "REDIS_URL": "redis://:r%40dis-pw@localhost"}
    for name, value in (values | own).items():
        monkeypatch.setenv(name, value)
    learn_secrets(values)


@pytest.mark.parametrize("secret", [*TOKENS, PASSWORD, LINES, "r@dis-pw"], ids=range(len(TOKENS) + 3))
def test_secrets_are_masked_however_escaped(secret):
    assert mask(f"a {secret}, b") == "a [secret], b"
    assert mask(json.dumps(f"\n{secret}")) == '"\\n[secret]"'
    assert mask(repr(secret))[1:-1] == "[secret]"


def test_other_spellings_are_known():
    assert holds_known_secret(quote(PASSWORD))
    assert holds_known_secret(LINES.splitlines()[2])
    assert not holds_known_secret(TOKENS[0])


@pytest.mark.parametrize("text", ["none }", f"task-{FILLER}", f"disk-proj-{FILLER}", f"grep '{KEY_START}' a"])
def test_ordinary_text_stays(text):
    assert mask(text) == text


def test_a_short_listed_value_is_refused():
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        learn_secrets(["OPENAI_API_KEY"])


def test_json_is_masked_throughout():
    value = {PASSWORD: [{"pin": 90210555}, 7, True, None]}
    assert mask_json(value) == {"[secret]": [{"pin": "[secret]"}, 7, True, None]}
    assert holds_secret(value) and holds_secret([90210555]) and holds_secret(mask_json(value))
    assert not holds_secret({"a": [7, None, "b"]})


@seeded
@given(texts)
def test_masking_twice_changes_nothing(text):
    assert mask(mask(text)) == mask(text)
    assert PASSWORD not in mask(text)


@seeded
@given(texts, st.integers(1, 50))
def test_a_stream_equals_the_whole(text, size):
    stream = StreamMask()
    parts = [stream.feed(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(parts) + stream.flush() == mask(text)


@pytest.mark.parametrize("start", ["", TOKENS[0], TOKENS[-3], KEY_START + "\n"], ids=range(4))
def test_a_stream_holds_back_a_bounded_tail(start):
    stream = StreamMask()
    parts = [stream.feed(chunk) for chunk in [start, *["x" * 5000] * 20]]
    rest = stream.flush()
    assert len(rest) <= masking.REACH
    assert "".join(parts) + rest == mask(start + "x" * 100_000)


def test_prose_streams_at_once():
    assert StreamMask().feed("It is done. ") == "It is done. "


def test_a_cut_leaves_no_half_secret():
    for padding in range(80):
        assert "aB3d" not in capped(f"{' ' * padding}{TOKENS[0]}{' ' * 500}{TOKENS[0]}{' ' * padding}", 200)


def test_logs_are_masked():
    script = """
import logging, os, structlog, threading
from nod.masking import learn_secrets
from nod.runtime.logs import configure_logs
configure_logs()
learn_secrets(["A"])
value = os.environ["A"]
structlog.get_logger("workers").info("own", error=ValueError(value))
logging.getLogger("library").warning("%s", value)
logging.getLogger("library").warning("%d", value)
threading.Thread(target=float, args=[value]).start()
raise ValueError(value)
"""
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert logged.count("[secret]") >= 4
    assert "/rd" not in logged


COLOURS = ["\x1b[01;31m\x1b[K", "\x1b[m", "\x1b(B\x1b[0m", "\x1b]8;;file:///a\x1b\\", "\x1b[38;2;1;2;3m"]


@seeded
@given(st.sampled_from([PASSWORD, *TOKENS]), st.data())
def test_colours_inside_a_secret_do_not_hide_it(secret, data):
    pieces = list(secret)
    spelled = [] if "\\" in secret else [r"\u001b[31m", r"\\u001b[31m", r"\x1b[0m"]
    for _ in range(3):
        colour = data.draw(st.sampled_from(COLOURS + spelled))
        pieces.insert(data.draw(st.integers(1, len(pieces) - 1)), colour)
    text, size = f"\x1b[32mkey\x1b[0m = {''.join(pieces)} ;\n", data.draw(st.integers(1, 40))
    assert mask(text) == "\x1b[32mkey\x1b[0m = [secret] ;\n"
    output = Output(1000)
    for start in range(0, len(text), size):
        output.add(text[start : start + size])
    assert output.text() == "key = [secret] ;\n"


def test_source_code_that_spells_a_colour_is_left_alone():
    assert capped(r'print("\x1b[31m")', 100) == r'print("\x1b[31m")'
