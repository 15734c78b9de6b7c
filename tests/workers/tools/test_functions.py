import pytest

from nod.errors import InvalidArguments, SetupError
from workers.tools import function
from workers.tools.tool import Context, Result

TYPED = '''
    from __future__ import annotations
    from dataclasses import dataclass
    from enum import Enum
    from os.path import join
    from typing import Literal
    from pydantic import BaseModel, Field

    class Tier(Enum):
        WEB = "web"

    @dataclass
    class Host:
        name: str

    class Plan(BaseModel):
        steps: list[int]

    def _helper(): ...

    async def deploy(count: int, /, tier: Tier = Tier.WEB, *, host: Host | None = None,
                     plan: Plan | None = None, schema: Literal[1, 2] = 1, share: float = Field(0.5, le=1)):
        """Ship it.

        Args:
            count: How many.
        """
        return [count, tier.name, host and host.name, plan and plan.steps, schema, share]
'''


def test_signature_and_docstring_give_the_schema(load):
    (tool,) = load(TYPED).values()
    spec = tool.definition.spec
    assert (spec.name, spec.description, spec.parameters["required"]) == ("deploy", "Ship it.", ["count"])
    assert spec.parameters["properties"]["count"] == {"type": "integer", "description": "How many."}


def test_arguments_arrive_as_their_types(load):
    arguments = {"count": 1, "tier": "web", "host": {"name": "a"}, "plan": {"steps": [2]}}
    assert load(TYPED)["deploy"].run(arguments, Context("c")) == Result(
        "ok", '[1, "WEB", "a", [2], 1, 0.5]', structured=True
    )


@pytest.mark.parametrize(
    "wrong",
    [
        {"count": "1"},
        {"count": True},
        {"count": 1.0},
        {"schema": True},
        {"share": 2},
        {"share": float("nan")},
        {"tier": "db"},
        {"other": 1},
        {"host": {"name": "a", "other": 1}},
        {"host": {"name": "\ud800"}},
        {"plan": {"steps": [], "other": 1}},
        {"plan": {"steps": ["1"]}},
    ],
)
def test_nothing_is_coerced_or_ignored(load, wrong):
    with pytest.raises(InvalidArguments):
        load(TYPED)["deploy"].check({"count": 1} | wrong)


@pytest.mark.parametrize(
    ("body", "outcome", "text"),
    [
        ("raise SystemExit(3)", "failed", "SystemExit: 3"),
        ("raise TimeoutError('x' * 9999)", "failed", "Output cut"),
        ("return 'x' * 9999 + 'end'", "ok", "xend"),
        (r"return 'a\ud800'", "ok", "a?"),
        (r"return {'a': b'\xff'}", "ok", "xff"),
        ("return None", "ok", "Done"),
    ],
)
def test_every_ending_is_a_storable_result(load, body, outcome, text):
    result = load(f"def act(): {body}", output_kept=300)["act"].run({}, Context("c"))
    assert result.outcome == outcome
    assert text in result.text
    assert len(result.text.encode()) <= 300


def test_a_slow_function_is_abandoned_and_a_slow_coroutine_cancelled(load, tmp_path, wait_until):
    source = """
        import asyncio, pathlib, threading
        def block(): threading.Event().wait(5)
        async def wait():
            try: await asyncio.Event().wait()
            finally: pathlib.Path(__file__).with_name("cancelled").touch()
    """
    assert [tool.run({}, Context("c")).outcome for tool in load(source, timeout="0.05s").values()] == [
        "unknown"
    ] * 2
    wait_until((tmp_path / "cancelled").exists)


def test_siblings_can_be_imported(load, tmp_path):
    (tmp_path / "ops_sibling.py").write_text("def greeting(): return 'hi'")
    (tool,) = load("from ops_sibling import greeting\ndef greet(): return greeting()").values()
    assert tool.run({}, Context("c")).text == "hi"


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("def act():", "# note\n\ndef act( ):", True),
        ("def other(): return 1", "def other(): return 2", True),
        ("import sep", "import sep, linesep", True),
        ("from os ", "from posixpath ", False),
        ("['a']", "['b']", False),
        ("append('c')", "append('d')", False),
        ("sep.join", "sep.split", False),
        ("return _helper()", "return _helper() * 2", False),
    ],
)
def test_the_digest_follows_what_the_function_uses(load, old, new, same):
    source = (
        "from os import sep\nHOSTS = ['a']\nHOSTS.append('c')\ndef other(): return 1\n"
        "def _helper(): return sep.join(HOSTS)\ndef act(): return _helper()"
    )
    assert (load(source)["act"].definition == load(source.replace(old, new))["act"].definition) == same


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(", "SyntaxError"),
        ("\nimport no_such_module", "line 2: ModuleNotFoundError"),
        ("raise SystemExit", "SystemExit"),
        ("x = 1", "no public function"),
        ("def act(**rest): ...", "rest has no schema"),
        ("def act(): yield", "not yield"),
        ("class C: ...\ndef act(c: C): ...", "call it _act"),
        ("def größe(): ...", "ASCII"),
        ("def taken(): ...", "also defined"),
    ],
)
def test_an_unusable_file_is_explained(load, source, message):
    with pytest.raises(SetupError, match=message) as raised:
        load(source, commands={"taken": {"description": "d", "argv": ["true"]}})
    assert "ops.py (tools.functions)" in str(raised.value)


def test_a_missing_file_is_explained(load):
    with pytest.raises(SetupError, match="no such file"):
        load(functions=["absent.py"])


def test_functions_that_never_end_are_counted_and_capped(load, monkeypatch, wait_until):
    source = "import threading\n_end = threading.Event()\ndef hang() -> None:\n    'Hang.'\n    _end.wait()"
    tools = load(source + "\ndef sound() -> None:\n    'Work.'", timeout="0.05s")
    tool = tools["hang"]
    monkeypatch.setattr(function, "MAX_ABANDONED", 2)
    monkeypatch.setattr(function, "_abandoned", set())
    results = [tool.run({}, Context("c")) for _ in range(3)]
    assert [result.outcome for result in results] == ["unknown", "unknown", "failed"]
    assert "did not run" in results[2].text
    wait_until(lambda: tools["sound"].run({}, Context("c")).outcome == "ok")
    tool.signature.function.__globals__["_end"].set()
    wait_until(lambda: tool.run({}, Context("c")).outcome == "ok")
