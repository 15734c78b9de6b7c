import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.slack.views.blocks import escape, visible


@pytest.mark.parametrize("char", "\0\t\r\x7f\xa0\xad\u200b\u202e\u2028\u2800\u3164\ufe0f\ud800\U000e0041⟨")
def test_hidden_characters_are_spelt_out(char):
    assert visible(char) == f"⟨U+{ord(char):04X}⟩"


def test_ordinary_text_stays():
    assert visible("größe 日本 🙂\n<a>") == "größe 日本 🙂\n<a>"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 0x10FFFF).map(chr) | st.sampled_from(["⟨U+202E⟩", "\u202e"])).map("".join))
def test_the_original_can_be_read_back(text):
    assert re.sub("⟨U\\+([0-9A-F]+)⟩", lambda code: chr(int(code[1], 16)), visible(text)) == text


def test_escape_leaves_no_token():
    assert escape("<!here> &lt;") == "&lt;!here&gt; &amp;lt;"
