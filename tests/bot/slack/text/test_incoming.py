import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.slack.context.incoming import as_typed
from bot.slack.views.blocks import escape


@pytest.mark.parametrize(
    ("markup", "typed"),
    [
        ("<@U1> <@U1|old>", "@a&amp;b (U1) @a&amp;b (U1)"),
        ("<https://x.test/?a=1&amp;b=2>", "https://x.test/?a=1&b=2"),
        ("<http://db.test|db.test>", "db.test"),
        ("<https://x.test|the docs>", "the docs (https://x.test)"),
        ("<mailto:a@b.test|a@b.test>", "a@b.test"),
        ("<#C1|ops> <#C2|>", "#ops #C2"),
        ("<!subteam^S1|@sre> <!subteam^S2> <!here>", "@sre @S2 @here"),
        ("<!date^1^{date}|May 1>", "May 1"),
        ("a\xa0&lt;@U1&gt; &amp;lt;", "a <@U1> &lt;"),
    ],
)
def test_markup_becomes_what_was_typed(markup, typed):
    assert as_typed(markup, {"U1": "a&amp;b"}.__getitem__) == typed


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"<>&@|; a", "&lt;", "amp;", "<@U1>"])).map("".join))
def test_it_undoes_escaping(text):
    assert as_typed(escape(text), str) == text
