"""The model's explanation on a card."""

import pytest

from bot.slack.views.explanation import CHARACTERS, LINES, explanation_blocks
from nod_demo.slack.display import has_link, nodes, pings, shown


def test_markdown_becomes_styles_in_a_marked_quotation():
    blocks = explanation_blocks(
        "## Cause\n\n**Deploy 41** broke `api`:\n- errors *rose*\n- see [it](https://x.test)"
    )
    assert (
        shown(blocks)
        == "The model said: Cause\nDeploy 41 broke api:\n• errors rose\n• see it (https://x.test)"
    )
    quote = blocks[0]["elements"][0]
    assert quote["type"] == "rich_text_quote"
    styled = {each["text"]: [*each["style"]] for each in quote["elements"] if "style" in each}
    assert styled == {
        "The model said: ": ["bold"],
        "Deploy 41": ["bold"],
        "api": ["code"],
        "rose": ["italic"],
    }


def test_nothing_in_it_pings_links_or_hides():
    blocks = explanation_blocks(
        "<!channel> @here <@U0ANA0001> <https://x.test> ![a](https://x.test) &#x202e;"
    )
    assert not pings("", blocks, link_names=False) and not has_link("", blocks)
    assert "<!channel>" in shown(blocks) and "⟨U+202E⟩" in shown(blocks)


@pytest.mark.parametrize(
    "text", ["word " * 900, "- a\n" * 900, "```\n" + "x\n" * 900, "**a** " * 900], ids=len
)
def test_a_long_one_is_cut(text):
    blocks = explanation_blocks(text)
    quoted = shown(blocks).removeprefix("The model said: ")
    assert quoted.endswith("…") and len(quoted) <= CHARACTERS + 1 and len(quoted.splitlines()) <= LINES
    assert all(node["text"] for node in nodes(blocks) if node.get("type") == "text")


@pytest.mark.parametrize("text", ["", " \n", "---"])
def test_no_words_no_block(text):
    assert explanation_blocks(text) == []
