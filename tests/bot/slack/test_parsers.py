"""The Markdown parsers, which the bot's threads share."""

from markdown_it import MarkdownIt
from markdown_it.ruler import Ruler

from bot.slack.views.markdown import for_threads


def test_a_parser_has_listed_its_rules_before_any_thread_uses_it(monkeypatch):
    parser = for_threads(MarkdownIt())
    monkeypatch.delattr(Ruler, "__compile__")
    assert parser.render("# *a*") == "<h1><em>a</em></h1>\n"
