import os
import select
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from nod.errors import InvalidArguments
from workers.tools.process import kill_all
from workers.tools.tool import Context, Result

TEXT = {"type": "string"}
LIST = {"type": "array", "items": TEXT}


@pytest.fixture
def command(load):
    def command(argv, params=None, **keys):
        return load(
            commands={"c": {"description": "d", "argv": argv, "params": params or {}, **keys}},
            output_kept=30_000,
        )["c"]

    return command


@pytest.mark.parametrize(
    ("argv", "param", "value", "rendered"),
    [
        (["{x}"], TEXT, "a b; $(c)", "p 'a b; $(c)'"),
        (["{{{x}}}"], TEXT, "{x}", "p '{{x}}'"),
        (["{x}", ["-n", "{x}"], "z"], TEXT | {"optional": True}, None, "p z"),
        (["-{x}"], {"type": "integer", "default": 5}, None, "p -5"),
        (["{x}", ["-l", "{x}"]], LIST, ["a", "b"], "p a b -l a -l b"),
        ([["-l", "{x}"]], LIST, [], "p"),
        (["--all={x}"], {"type": "boolean"}, False, "p --all=false"),
        (["--name={x}", "--", "{x}"], TEXT, "-a", "p --name=-a -- -a"),
        (["{x}"], {"enum": ["-a"]}, "-a", "p -a"),
        (["{x}"], {"pattern": r"^[$]\$$"}, "$$", "p '$$'"),
    ],
)
def test_templates_are_filled(command, argv, param, value, rendered):
    assert command(["p", *argv], {"x": param}).render({} if value is None else {"x": value}) == rendered


@pytest.mark.parametrize(
    ("template", "param", "value"),
    [
        ("{x}", TEXT, "-rf"),
        ("{x}", TEXT, "--"),
        ("{x}-rf", TEXT, ""),
        ("{x}", LIST, ["a", "-rf"]),
        ("{x}", {"type": "integer"}, -9),
        ("{x}", {"type": "integer"}, "9"),
        ("{x}", TEXT, "a\0"),
        ("{x}", {"pattern": "^a$"}, "a\n"),
        ("{x}", LIST | {"items": {"pattern": "^a$|^b$"}}, ["a\n"]),
    ],
)
def test_unsafe_values_are_refused(command, template, param, value):
    with pytest.raises(InvalidArguments, match="x"):
        command(["p", template], {"x": param}).check({"x": value})


@pytest.mark.parametrize(
    ("argv", "params", "message"),
    [
        ([], {}, "start with the program"),
        (["{x}"], {"x": TEXT}, "start with the program"),
        (["p", "{.items}"], {}, "literal braces"),
        (["p", "{"], {}, "unmatched"),
        (["p", "{x!r}"], {"x": TEXT}, "more than"),
        (["p"], {"x": TEXT}, "never uses"),
        (["p", "--{x}"], {"x": TEXT}, "enum"),
        (["p", "{x}{y}"], {"x": LIST, "y": LIST}, "second list"),
        (["p", "{x}"], {"x": {"patern": "a"}}, "did you mean 'pattern'"),
        (["p", "{x}"], {"x": {"pattern": "("}}, "regex"),
        (["p", "{x}"], {"x": {"items": {"$ref": "other.json"}}}, "not followed"),
        (["p", "{x}"], {"x": TEXT | {"default": 1}}, "does not fit"),
    ],
)
def test_template_faults_are_config_errors(command, argv, params, message):
    with pytest.raises(ValidationError, match=message):
        command(argv, params)


def test_only_listed_variables_are_passed(command, monkeypatch):
    tool = command(["env"], env=["LISTED"])
    monkeypatch.setenv("LISTED", "1")
    monkeypatch.setenv("UNLISTED", "1")
    assert {line.split("=")[0] for line in tool.run({}, Context("c")).text.splitlines()} - {
        "PATH",
        "HOME",
        "LANG",
    } == {"LISTED", "NOD_CALL_ID", "NOD_REQUESTED_BY", "NOD_APPROVED_BY", "NOD_PERMIT", "NOD_THREAD_URL"}


def test_it_runs_in_the_configs_folder_without_input(command, tmp_path, monkeypatch):
    tool = command(["sh", "-c", r"cat; pwd; printf '\377' >&2; exit 3"])
    monkeypatch.chdir(tmp_path.parent)
    assert tool.run({}, Context("c")) == Result("failed", f"Exit code 3.\n{tmp_path}\n\ufffd")


def test_a_missing_program_is_a_failure(command):
    assert command(["./absent"]).run({}, Context("c")).outcome == "failed"


def test_huge_output_is_cut_in_flat_memory(command):
    tool = command(["sh", "-c", "echo first; head -c 100000000 /dev/zero; echo last"])
    tracemalloc.start()
    text = tool.run({}, Context("c")).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("first") and text.endswith("last\n") and "100,000,011" in text
    assert len(text) <= 30_000 and peak < 5_000_000


@pytest.mark.parametrize(
    ("ending", "timeout", "outcome"),
    [("true", "1m", "ok"), ("wait", "1s", "unknown"), ("touch started; wait", "1m", "unknown")],
    ids=["exit", "timeout", "kill_all"],
)
def test_background_children_end_with_the_call(command, tmp_path, wait_until, ending, timeout, outcome):
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)
    tool = command(["sh", "-c", f"exec 3>held; sleep 100 & {ending}"], timeout=timeout)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(tool.run, {}, Context("c"))
        if "started" in ending:
            wait_until((tmp_path / "started").exists)
            kill_all()
        assert call.result(20).outcome == outcome
    assert select.select([held], [], [], 20)[0] and os.read(held, 1) == b""
    os.close(held)


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        ("kill -KILL $$", "unknown"),
        ("sh -c 'kill -KILL $$'; exit $?", "unknown"),
        ("sh -c 'kill -TERM $$'; exit $?", "unknown"),
        ("exit 129", "failed"),  # git's code for a mistake in usage
    ],
)
def test_a_killed_command_may_have_acted(command, script, outcome):
    result = command(["sh", "-c", f"echo begun; {script}"]).run({}, Context("c"))
    assert result.outcome == outcome and "begun" in result.text
