"""No pattern and no text can hold up a worker."""

import pytest

from nod import json_schema
from nod.config.params import usable_param
from nod.errors import InvalidArguments
from nod.patterns import Matcher
from workers.tools.arguments import check_arguments

SLOW, TEXT = "^(a|aa)+$", "a" * 80 + "."
BY_NAME = {"patternProperties": {SLOW: {}}}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(json_schema, "Matcher", lambda: Matcher(0.1))


def test_a_usual_pattern_with_nested_repeats_refuses_a_long_name():
    schema = {"properties": {"a": {"pattern": "^([a-z0-9]+-?)+$"}}}
    check_arguments(schema, {"a": "web-1"})
    with pytest.raises(InvalidArguments):
        check_arguments(schema, {"a": "a" * 50 + "."})


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": SLOW}},
        {"additionalProperties": {"not": {"pattern": SLOW}}},
        {"additionalProperties": {"pattern": SLOW} | DRAFT_2019},
        {"propertyNames": {"pattern": SLOW}},
        BY_NAME,
        {"additionalProperties": False} | BY_NAME,
        {"unevaluatedProperties": False} | BY_NAME,
        {"unevaluatedProperties": False} | BY_NAME | DRAFT_2019,
    ],
)
def test_every_keyword_that_matches_is_bounded(schema):
    with pytest.raises(InvalidArguments, match="took more than"):
        check_arguments(schema, {TEXT: TEXT})


def test_many_slow_values_share_one_limit():
    with pytest.raises(InvalidArguments, match="took more than"):
        check_arguments({"properties": {"a": {"items": {"pattern": SLOW}}}}, {"a": ["a" * 20 + "."] * 50_000})


def test_a_parameter_of_a_saved_tool_or_a_command_is_bounded_too():
    with pytest.raises(ValueError, match="took more than"):
        usable_param({"pattern": SLOW, "default": TEXT})
    with pytest.raises(ValueError, match="correct this JSON Schema"):
        usable_param({"pattern": "((a{1000}){1000}){1000}"})
    assert usable_param({"pattern": r"^\p{L}{2}" + "[0-9a-f]{12}" * 20 + "$"})


def test_a_pattern_that_pydantic_would_give_to_re_is_bounded(load):
    tool = load(f"""
        import re
        from typing import Annotated
        from pydantic import BaseModel, Field

        class Labels(BaseModel):
            default: Annotated[str, Field(pattern=re.compile({SLOW!r}))] | None = None
            names: dict[Annotated[str, Field(pattern=re.compile("^([a-z0-9]+-?)+$", re.I))], int]

        def label(labels: Labels):
            return isinstance(labels, Labels) and labels.names
    """)["label"]
    tool.check({"labels": {"names": {"Web-1": 1}, "default": "aa"}})
    assert tool.signature.bind({"labels": {"names": {"web": 1}}})() == {"web": 1}
    for labels in ({"names": {"a" * 50 + ".": 1}}, {"names": {}, "default": TEXT}):
        with pytest.raises(InvalidArguments):
            tool.check({"labels": labels})
