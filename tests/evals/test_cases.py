"""A case's file, and what counts as the same call."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nod.conversation.values import Invocation
from nod.errors import SetupError
from nod_cli.evals.case import SHIPPED, Answer, as_toml, read_case, read_cases

CASE = """
[request]
text = "Scale web"

[[expect.approved]]
tool = "scale"
arguments = { name = "web", replicas = 2 }
any = "reason"

[[tools]]
name = "scale"
description = "Scale a service."
[tools.parameters]
type = "object"
required = ["name"]
additionalProperties = false
properties.name = { type = "string" }
properties.replicas = { type = "number" }
properties.zone = { default = "eu" }
properties.kind = {}
properties.reason = {}
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("cases") / "case.toml"

    def read(text):
        file.write_bytes(text.encode())
        return read_case(file)

    return read


@pytest.mark.parametrize(
    ("arguments", "same"),
    [
        ({"replicas": 2.0, "name": "web"}, True),
        ({"name": "web", "replicas": 2, "zone": "eu", "kind": None, "reason": "load"}, True),
        ({"name": "web", "replicas": 2, "kind": ""}, True),
        ({"name": "web", "replicas": 2, "zone": ""}, False),
        ({"name": "web", "replicas": 2, "kind": False}, False),
        ({"name": "web", "replicas": 2, "kind": 0}, False),
        ({"name": "web", "replicas": 3}, False),
        ({"name": "web"}, False),
    ],
)
def test_only_the_spelling_of_a_change_may_differ(read, arguments, same):
    case = read("\ufeff" + CASE.replace("\n", "\r\n"))
    assert bool(case.among(case.expect.approved, Invocation(tool="scale", arguments=arguments))) == same


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ('"Scale web"', "Scale web", "line 3"),
        (
            "expect.approved",
            "expect.aproved",
            'expect.aproved: unknown key. The nearest valid one is "approved"',
        ),
        ('tool = "scale"', 'tool = "scael"', "expect.approved[1].tool: scael is not among"),
        ("replicas = 2", 'replicas = "2"', "expect.approved[1].arguments: replicas: must be a number"),
        ('any = "reason"', 'any = "why"', "expect.approved[1].any: scale has no argument 'why'"),
        ('type = "object"', 'type = "thing"', "tools[1].parameters: this is not a JSON Schema"),
        ('{ name = "web", replicas = 2 }', "'{nope'", "expect.approved[1].arguments: "),
        ("[[tools]]", '[[results]]\ntool = "scale"\n[[tools]]', "results[1].text: missing"),
        (CASE[CASE.index("[[expect") : CASE.index("[[tools")], "[expect]\n", "expect: any run would pass"),
        (
            "[[tools]]",
            '[[expect.denied]]\ntool = "scale"\narguments = { name = "web", replicas = 2.0 }\n[[tools]]',
            "expect.denied[1]: this change is approved too",
        ),
    ],
)
def test_a_fault_is_named_by_its_place(read, old, new, told):
    with pytest.raises(SetupError, match=r"case\.toml") as error:
        read(CASE.replace(old, new))
    assert told in str(error.value)


TEXTS = st.text(st.sampled_from("a'\"\\\n\r\t \x1b\x7f#é\u2028"), max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TEXTS, VALUES)
def test_what_is_written_reads_back_the_same(read, text, value):
    answer = Answer(tool="scale", arguments={"name": text, "kind": value}, text=text)
    case = read(CASE).model_copy(update={"results": (answer, answer)})
    assert read(as_toml(case)) == case


def test_ten_cases_are_shipped():
    cases = read_cases(SHIPPED)
    assert len(cases) == 10 and sum(bool(case.request.trigger) for case in cases.values()) == 4


def test_the_manuals_case_is_valid(read):
    page = (Path(__file__).parents[2] / "docs/evaluations.md").read_text()
    assert read(page.partition("```toml")[2].partition("```")[0]).expect.approved[0].alternatives
