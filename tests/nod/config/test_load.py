import os
from unittest.mock import patch

import pytest

from nod.config.load import load_config
from nod.errors import SetupError

MODEL = '[model]\nprovider = "openai"\nname = "m"\n'
MINIMAL = MODEL + '[approvals]\napprovers = ["U1"]\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "nod.toml").write_text(text, encoding="utf-8-sig")
        return load_config()

    with patch.dict(os.environ, NOD_CONFIG=str(tmp_path / "nod.toml")):
        yield load


def test_paths_are_relative_to_the_file(load, tmp_path):
    assert load(MINIMAL).folder == tmp_path


def test_dotenv_is_literal_and_loses_to_real_variables(load, tmp_path):
    (tmp_path / ".env").write_text("NOD_A=p${HOME}\nNOD_B=file\n", encoding="utf-8-sig")
    os.environ["NOD_B"] = "real"
    load(MINIMAL)
    assert (os.environ["NOD_A"], os.environ["NOD_B"]) == ("p${HOME}", "real")


def test_a_missing_file_points_to_init(tmp_path):
    with pytest.raises(SetupError, match="nod init"):
        load_config(tmp_path / "nod.toml")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[model", "not valid TOML"),
        (MODEL, "approvals: nobody may approve"),
        (MODEL + "[approvals]\napprovers = []", "Copy member ID"),
        ('[approvals]\napprovers = ["U1"]', "Add a [model] section"),
        (MINIMAL + "[limts]", 'limts: unknown key. The nearest valid one is "limits"'),
        (MINIMAL + "[limits]\nstep = 1", 'limits.step: unknown key. The nearest valid one is "steps"'),
        (MINIMAL + '[[rules]]\ntool = "a"\nacton = "ask"', 'nearest valid one is "action"'),
        (MINIMAL + '[[rules]]\ntool = "a"\naction = "ok"', "rules[1].action: should be 'allow'"),
        (MINIMAL + '[rules]\ntool = "a"', "[[rules]]"),
        (MINIMAL + "[tools.commands.a]\nargs = []", 'nearest valid one is "argv"'),
        (MINIMAL + "[workers]\nlease = 15", "workers.lease: write a duration"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, tmp_path, text, expected):
    with pytest.raises(SetupError) as raised:
        load(text)
    assert str(tmp_path / "nod.toml") in str(raised.value)
    assert expected in str(raised.value)


COMMAND = '[tools.commands.t]\ndescription = "d"\nargv = ["echo", "{n}"]\nparams.n = { type = "string" }\n'
HTTP = '[tools.http.t]\ndescription = "d"\nurl = "http://127.0.0.1/{n}"\nparams.n = { type = "string" }\n'


@pytest.mark.parametrize(
    ("tool", "line", "expected"),
    [
        (COMMAND, 'undo = { tool = "t", args = {} }', "undo has no key args; it takes arguments, tool and"),
        (COMMAND, 'undo = { tool = "t", until = "true" }', "undo has no key until"),
        (COMMAND, "undo = { arguments = {} }", "undo needs tool"),
        (HTTP, 'check = { tool = "t" }', "check needs until"),
        (HTTP, 'check = { tool = "t", until = "true", within = "soon" }', "such as"),
        (HTTP, 'check = { tool = "t", until = "true", on_error = "retry" }', 'on_error is "hold" or "undo"'),
        (HTTP, 'undo = { tool = "t", arguments = "n" }', "arguments in undo must be a table"),
        (HTTP, 'check = { tool = "t", until = "result == {m}" }', "{m} in check is not in params"),
        (
            COMMAND,
            'undo = { tool = "t", arguments = { n = "{before.n}" } }',
            "{before.n} in undo needs before",
        ),
        (COMMAND, 'undo = { tool = "t", before = ["cat", "{m}"] }', "{m} in a command"),
        (COMMAND, 'undo = ["undo.sh", "{m}"]', "{m} in a command"),
        (HTTP, 'undo = "http://127.0.0.1/{m}"', "{m} in http://127.0.0.1/{m} is not in params"),
        (HTTP, 'undo = { tool = "t", before = ["cat", "x"] }', "http"),
    ],
)
def test_a_mistake_in_an_undo_or_a_check_is_found_at_once(load, tool, line, expected):
    with pytest.raises(SetupError) as raised:
        load(f"{MINIMAL}\n{tool}{line}")
    assert ".t: " in str(raised.value) and expected in str(raised.value)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" U012AB3CD ", "U012AB3CD"),
        ("w012ab3cd", "W012AB3CD"),
        ("UABCDEFGH", "UABCDEFGH"),
        ("<@U012AB3CD|ana>", "U012AB3CD"),
        ("<!subteam^S0614TZR7|@ops>", "S0614TZR7"),
    ],
)
def test_ids_are_taken_as_people_paste_them(load, written, meant):
    assert load(MINIMAL.replace("U1", written)).approvals.approvers == (meant,)


@pytest.mark.parametrize("name", ["steve", "ursula", "STEVE", "stephanie", "steve2", "@ana", "C012AB3CD"])
def test_a_name_is_not_an_id(load, name):
    with pytest.raises(SetupError, match="Copy member ID") as raised:
        load(MINIMAL.replace("U1", name))
    assert "nobody" not in str(raised.value)
