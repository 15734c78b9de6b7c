import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.slack.views.markdown import defuse, split

seeded = settings(derandomize=True, deadline=None, max_examples=200)


def texts(*bits):
    return st.lists(st.sampled_from(bits), min_size=5, max_size=80).map("".join)


def fences(markdown):
    return [token for token in MarkdownIt().parse(markdown) if token.type == "fence"]


@pytest.mark.parametrize(
    "ping",
    [
        "<!subteam^S1>",
        "@Here",
        "`<@U1>`",
        "&lt;!channel>",
        "&#64;here",
        r"<\!here>",
        "@**here**",
        "[a](!here)",
    ],
)
def test_pings_are_broken(ping):
    assert defuse(ping) != ping


@pytest.mark.parametrize(
    "code",
    ["<!DOCTYPE html><!-- a -->", "a <@ b && c < d", "@property", "al@heretic.test", "ssh ops@channel-api"],
)
def test_harmless_code_is_untouched(code):
    assert defuse(code) == code


@seeded
@given(texts(*"<>@! `\nx", "here", "@channel", "everyone", "U1"), st.integers(20, 60))
def test_no_part_can_ping(text, limit):
    safe = defuse(text)
    assert safe.replace("\u200b", "") == text
    assert defuse(safe) == safe
    for part in split(safe, limit):
        assert not re.search(r"<[@!]\w|(?<![a-zA-Z0-9])@(here|channel|everyone)\b", part)


def test_breaks_prefer_paragraphs_then_lines_then_words():
    assert split("aa\n\nbb\ncc", 8) == ["aa", "bb\ncc"]
    assert split("aa\nbb cc", 7) == ["aa", "bb cc"]
    assert split("aa bbbb", 5) == ["aa", "bbbb"]
    assert split(" \n") == []


def test_a_fence_that_fits_stays_whole():
    fence = "````md\n```\na\n\nb\n```\n````"
    assert split(f"before\n{fence}\nafter", len(fence)) == ["before", fence, "after"]


@seeded
@given(texts("a", "é", "🙂", " ", "\n", "\n\n", "\n```py\n", "\n```\n", "\n~~~\n"), st.integers(4, 80))
def test_parts_fit_and_lose_nothing(text, limit):
    parts = split(text, limit)
    assert all(part.strip() and len(part.encode()) <= limit for part in parts)
    assert re.findall("[aé🙂]", "".join(parts)) == re.findall("[aé🙂]", text)


@seeded
@given(texts("x = 1\n", "    é\n", "\n"), st.integers(24, 80))
def test_a_long_fence_is_reopened_with_its_language(code, limit):
    blocks = [block for part in split(f"see\n```py\n{code}```\ndone", limit) for block in fences(part)]
    assert {block.info for block in blocks} == {"py"}
    assert "".join(block.content for block in blocks) == code
