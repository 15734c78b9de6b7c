"""`nod tools`: each tool with the rules that apply to it."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bot.cli.terminal import printable
from bot.cli.toolbox import list_tools
from workers.approvals.rules import idle_rules, rules_for
from workers.config.rules import Rule
from workers.config.schema import Config
from workers.config.tools import HARMLESS

COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def show_tools(config: Config) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    tools = list_tools(config)
    table = Table(Column("Tool", no_wrap=True), Column("Rules", overflow="fold"), "Description", box=None)
    for name, tool in sorted(tools.items()):
        summary = tool.definition.spec.description.partition("\n")[0]
        table.add_row(Text(name, "bold"), _describe(config, name), Text(printable(summary)))
    console.print(table)
    for warning in idle_rules(config.rules, tools):
        console.print(warning, style="yellow")


def _describe(config: Config, tool: str) -> Text:
    rules = rules_for(config.rules, tool)
    lines = [_rule(config, number, rule) for number, rule in rules]
    if all(rule.when for _, rule in rules):
        why = " (otherwise)" if rules else " (no rule matches)"
        asks = Text.assemble(("ask", COLOURS["ask"]), _quorum(config.approvals.quorum), why)
        lines.append(Text.assemble(("allow", COLOURS["allow"]), " (built in)") if tool in HARMLESS else asks)
    return Text("\n").join(lines)


def _rule(config: Config, number: int, rule: Rule) -> Text:
    return Text.assemble(
        (rule.action, COLOURS[rule.action]),
        _quorum(rule.demands(config.approvals).quorum) if rule.action == "ask" else "",
        ", read-only" if rule.read_only else ", idempotent" if rule.idempotent else "",
        f" (rule {number})",
        f"\n  when {printable(' '.join(rule.when.split()))}" if rule.when else "",
    )


def _quorum(quorum: int) -> str:
    return f", quorum {quorum}" if quorum > 1 else ""
