import pytest
from pydantic import ValidationError

from nod import masking
from nod.conversation.values import Preview
from nod.errors import SetupError

RESTART = """
def restart(unit: str, times: int = 2): ...
async def _look(times, unit): return f"{unit} {1 / times}\\nUptime: 3"
restart.preview = _look
restart.preview_ignore = ["^Uptime"]
restart.recheck = False
"""


@pytest.fixture
def command(load):
    def command(preview, **keys):
        keys |= {"description": "d", "argv": ["true", "--", "{x}"], "params": {"x": {"type": "string"}}}
        return load(commands={"c": {"preview": preview, **keys}})["c"]

    return command


def test_exit_codes_decide_success(command):
    assert command(None).preview({"x": "a"}) is None
    assert not command(["false"]).preview({"x": "a"}).ok
    assert command(["false"], preview_ok=[0, 1]).preview({"x": "a"}).ok
    assert not command(["sleep", "30"], timeout="0.05s").preview({"x": "a"}).ok


def test_only_ignored_lines_escape_the_digest(command):
    tool = command(["echo", "{x}"], preview_ignore=["^tmp"])
    assert tool.preview({"x": "a\ntmp1\nb"}) == tool.preview({"x": "a\nb\ntmp" + "2" * 90_000})
    one, other = (tool.preview({"x": "a" * 20_000 + middle + "a" * 20_000}) for middle in "12")
    assert one.text == other.text
    assert one.digest != other.digest


def test_a_preview_follows_the_rules_of_argv(command):
    assert "option" in command(["echo", "{x}"]).preview({"x": "-n"}).text
    with pytest.raises(ValidationError, match="preview must start"):
        command(["{x}"])
    with pytest.raises(ValidationError, match="regular expression"):
        command(["true"], preview_ignore=["("])


def test_a_function_has_a_preview(load):
    tool = load(RESTART)["restart"]
    assert (tool.preview({"unit": "db"}).text, tool.recheck) == ("db 0.5\n", False)
    assert not tool.preview({"unit": "db", "times": 0}).ok


def test_the_definition_covers_the_preview(load, command):
    assert command(["true"]).definition != command(["false"]).definition
    for old, new in (("1 /", "2 /"), ("^Up", "Up"), ("False", "True")):
        assert load(RESTART)["restart"].definition != load(RESTART.replace(old, new))["restart"].definition


@pytest.mark.parametrize(
    "setting", ["preview = 1", "preview = lambda: 1", "preview = restart", "recheck = 'no'"]
)
def test_faulty_settings_stop_start_up(load, setting):
    with pytest.raises(SetupError, match=r"restart\.(preview|recheck)"):
        load(f"{RESTART}restart.{setting}")


def test_a_secret_in_a_definition_stops_start_up(load, monkeypatch):
    monkeypatch.setattr(masking, "_spellings", frozenset())
    monkeypatch.setenv("PASSWORD", 'made "up" value')
    masking.learn_secrets(["PASSWORD"])
    with pytest.raises(SetupError, match="login holds a secret"):
        load("import os\ndef login(password: str = os.environ['PASSWORD']): ...")


def test_a_coloured_preview_is_plain_before_lines_are_ignored(command):
    tool = command(["echo", "{x}"], preview_ignore=["^tmp"])
    assert tool.preview({"x": "\x1b[1mtmp1\x1b[m\n\x1b[31m-a\x1b[0m"}).text == "-a\n"


def test_a_pattern_that_runs_away_hides_no_line(command, monkeypatch):
    monkeypatch.setattr("workers.tools.output.IGNORE_SECONDS", 0.05)
    line = "a" * 80 + "."
    text = command(["echo", "{x}"], preview_ignore=["^(a|aa)+$"]).preview({"x": f"{line}\naa"}).text
    assert "took more than" in text and text.endswith(f"{line}\naa\n")


def test_a_preview_that_was_stored_with_its_colours_is_unchanged_without_them(command):
    tool, coloured = command(["echo", "{x}"]), "\x1b[31m-a\x1b[0m"
    stored = Preview(ok=True, text=f"{coloured}\n", digest="earlier")
    assert tool.preview({"x": coloured}).shows_same_as(stored)
    assert not tool.preview({"x": "-b"}).shows_same_as(stored)
    assert not tool.preview({"x": "-a"}).shows_same_as(Preview(ok=True, text="-a\n", digest="of more"))
