import json
from contextlib import suppress
from enum import Enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from nod.errors import InvalidArguments
from nod.typed_arguments import parse_words, typed_arguments

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


class Tier(Enum):
    WEB = "web"


class Arguments(BaseModel):
    name: str
    count: int | None
    share: float
    force: bool
    tier: Tier | None
    ports: list[int]
    labels: dict[str, str]


SCHEMA = Arguments.model_json_schema()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a = 1\u00a0b= c=x=y d=", {"a": "1", "b": "", "c": "x=y", "d": ""}),
        (
            "a=\u201cx y\u201d b=\u2018it\u2019s so\u2019 c=it's",
            {"a": "x y", "b": "it\u2019s so", "c": "it's"},
        ),
        ("a=\u201ex y\u201c b=\u201ez\u201c c=`x 'y'`", {"a": "x y", "b": "z", "c": "x 'y'"}),
        (r'a="say \"hi\" now" b=""', {"a": 'say "hi" now', "b": ""}),
        (
            "a=\u2014all b=\u2013all c=\u20135 d=1\u20135",
            {"a": "--all", "b": "--all", "c": "-5", "d": "1\u20135"},
        ),
        ("a={\u201ck\u201d: [\u2018it's ]\u2019]} b=[a-z]+", {"a": '{"k": ["it\'s ]"]}', "b": "[a-z]+"}),
        ("a=\u201c[\u201cx\u201d, 1]\u201d", {"a": '["x", 1]'}),
    ],
)
def test_words_are_parsed(text, words):
    assert parse_words(text) == words


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a=1 a=2", "twice"), ('a="x" y b="z"', "stray"), ("a='x y", "unclosed"), ('a="x b="y"', "unclosed")],
)
def test_faults_are_named(text, cause):
    with pytest.raises(InvalidArguments, match=cause):
        parse_words(text)


@pytest.mark.parametrize(
    ("texts", "arguments"),
    [
        ({"name": "007", "count": "007", "share": ".5"}, {"name": "007", "count": 7, "share": 0.5}),
        ({"Force": "TRUE", "tier": "Web", "count": "null"}, {"force": True, "tier": "web", "count": None}),
        ({"ports": "1, 2", "labels": "{\u201ca\u201d: 'b'}"}, {"ports": [1, 2], "labels": {"a": "b"}}),
        ({"count": "1.5", "share": "1e999", "other": "1"}, {"count": "1.5", "share": "1e999", "other": "1"}),
        ({"NAME": "a", "name": "b"}, {"NAME": "a", "name": "b"}),
    ],
)
def test_texts_get_their_types(texts, arguments):
    assert typed_arguments(SCHEMA, texts) == arguments


plain = st.text("ab 7=,:[]{}'\"\\\n", max_size=8)


@seeded
@given(
    st.fixed_dictionaries(
        {
            "name": plain,
            "count": st.none() | st.integers(),
            "share": st.floats(allow_nan=False, allow_infinity=False),
            "force": st.booleans(),
            "ports": st.lists(st.integers(), max_size=3),
            "labels": st.dictionaries(plain, plain, max_size=2),
        }
    )
)
def test_written_arguments_come_back(arguments):
    written = {name: json.dumps(value) for name, value in arguments.items()}
    written["name"] = '"' + arguments["name"].replace("\\", "\\\\").replace('"', '\\"') + '"'
    text = " ".join(f"{name}={value}" for name, value in written.items())
    assert typed_arguments(SCHEMA, parse_words(text)) == arguments


@seeded
@given(st.sampled_from(list(SCHEMA["properties"])), st.text("a1 =,:[]{}'\"`\\\u201c\u201d\u2019\u2013"))
def test_any_text_is_read_or_refused(name, text):
    with suppress(InvalidArguments):
        json.dumps(typed_arguments(SCHEMA, parse_words(f"{name}={text}")), allow_nan=False)


def test_half_of_a_surrogate_pair_stays_text_for_the_tool_to_refuse():
    half, whole = r'{"a": "\ud83d"}', r'{"a": "\ud83d\ude00"}'
    assert typed_arguments(SCHEMA, {"labels": half}) == {"labels": half}
    assert typed_arguments(SCHEMA, {"labels": whole}) == {"labels": {"a": "\U0001f600"}}
