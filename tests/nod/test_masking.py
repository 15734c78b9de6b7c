import html
import json
import shlex
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nod import masking
from nod.errors import SetupError
from nod.fingerprints import fingerprints_of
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
    own["gopher_proxy"] = "ada:proxy-pw@localhost:1"
    for name, value in (values | own).items():
        monkeypatch.setenv(name, value)
    learn_secrets(values)


@pytest.mark.parametrize(
    "secret", [*TOKENS, PASSWORD, LINES, "r@dis-pw", "proxy-pw"], ids=range(len(TOKENS) + 4)
)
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


def as_json(text, also="", spelled="\\u{:04x}"):
    return "".join(spelled.format(ord(c)) if c in also else json.dumps(c)[1:-1] for c in text)


ESCAPINGS = {
    "JSON": as_json,
    "Go": lambda text: as_json(text, "&<>"),
    "PHP": lambda text: as_json(text).replace("/", "\\/"),
    ".NET": lambda text: as_json(text, "&<>+'\"`ä", "\\u{:04X}"),
    "URL": lambda text: quote(text, safe=""),
    "path": quote,
    "form": quote_plus,
    "HTML": html.escape,
    "Go's HTML": lambda text: "".join(f"&#{ord(c)};" if c in "'\"+" else html.escape(c) for c in text),
    "XML": lambda text: (
        html.escape(text).replace("&#x27;", "&apos;").encode("ascii", "xmlcharrefreplace").decode()
    ),
    "shlex": lambda text: shlex.quote(f" {text}")[2:-1],
    "sh -x": lambda text: text.replace("'", "'\\''"),
    "printf %q": lambda text: "".join(f"\\{c}" if c in " !\"$&'()*;<>?[\\]`{|}" else c for c in text),
    "repr": lambda text: repr(text)[1:-1],
    "ascii": lambda text: ascii(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "SQL": lambda text: text.replace("'", "''"),
    "CSV": lambda text: text.replace('"', '""'),
}
AWKWARD = 'Zq&a+b/c<d>\'e"f\\g h%41$ä😀=\\"&amp;;#Zq'


def know(monkeypatch, secret):
    monkeypatch.setattr(masking, "_spellings", frozenset())
    monkeypatch.setenv("A", secret)
    learn_secrets(["A"])


def streamed(text, size):
    stream = StreamMask()
    return "".join(stream.feed(text[at : at + size]) for at in range(0, len(text), size)) + stream.flush()


def test_any_escaping_inside_any_other_is_masked(monkeypatch):
    know(monkeypatch, AWKWARD)
    missed = []
    for inner, first in ESCAPINGS.items():
        for outer, second in {"nothing": str, **ESCAPINGS}.items():
            text = f"a {second(first(AWKWARD))}, b"
            if not mask(text) == streamed(text, 17) == "a [secret], b":
                missed.append((inner, outer))
    assert missed == []


@settings(seeded, max_examples=40)
@given(st.text("Zq7&+/'\"\\ %ä", min_size=4, max_size=8), st.data())
def test_each_character_may_be_escaped_in_its_own_way(monkeypatch, middle, data):
    secret = f"/Zq{middle}Zq&"
    know(monkeypatch, secret)
    text = "".join(data.draw(st.sampled_from([str, *ESCAPINGS.values()]))(c) for c in secret)
    assert mask(f"a {text}, b") == streamed(f"a {text}, b", data.draw(st.integers(1, 9))) == "a [secret], b"


def test_other_punctuation_is_not_a_spelling(monkeypatch):
    know(monkeypatch, "prod-db/1")
    assert mask(text := "prod_db/1 prod-db 1 proddb1 prod%2Fdb/1") == text


@pytest.mark.parametrize("name", ESCAPINGS)
@pytest.mark.parametrize("end", ["", KEY_END], ids=["cut", "whole"])
def test_an_escaped_private_key_is_masked(name, end):
    text = ESCAPINGS[name](f"{KEY_START}\n{FILLER}+/{FILLER}\n{FILLER}/+{FILLER}\n{end}")
    assert "aB3d" not in mask(text) + streamed(text, 7)


def test_a_token_after_an_escape_is_masked():
    for before in (r"\u003E", r"\x3d", "%253D"):
        assert mask(before + TOKENS[2]) == before + "[secret]"


def test_the_password_of_a_secret_url_is_masked_alone_unless_it_may_be_a_word(monkeypatch):
    monkeypatch.setenv("MAIN", "postgresql://app:Zq8%40vLw9-long@db/shop")
    monkeypatch.setenv("LOCAL", "postgresql://postgres:postgres@db/shop")
    learn_secrets(["MAIN", "LOCAL"])
    assert mask("postgres refused Zq8@vLw9-long") == "postgres refused [secret]"


@pytest.mark.parametrize("variable", ["REDIS_URL", "MAIN"])
@pytest.mark.parametrize("written", ["redis://:{}@db", "redis://app:{}@db", "redis://db?password={}"])
def test_a_short_password_is_masked_where_it_stands_in_its_url(monkeypatch, variable, written):
    monkeypatch.setenv("MAIN", "no address")
    monkeypatch.setenv(variable, (url := written.format("pw1")) + "&timeout=5")
    learn_secrets(["MAIN"])
    assert "pw1" not in mask(f"cannot reach {url}") + mask(quote(url))
    stream = StreamMask()
    assert "".join(map(stream.feed, url)) + stream.flush() == mask(url)
    assert mask("pw1 is up") == "pw1 is up"


def test_a_stream_masks_another_process_s_secret_wherever_it_is_cut(monkeypatch):
    secret = "far&away=battery"
    monkeypatch.setattr("nod.masking._fingerprints", frozenset(fingerprints_of(secret)))
    for cut in range(len(secret)):
        stream = StreamMask()
        assert stream.feed(f"a {secret[:cut]}") + stream.feed(f"{secret[cut:]} b\n") == "a [secret] b\n"
