"""`nod tools`: each tool with the rules that apply to it."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from workers.approvals.rules import idle_rules, rules_for
from workers.config.schema import Config, Rule
from workers.tools.registry import load_tools

COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def show_tools(config: Config) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    tools = load_tools(config)
    if not tools:
        console.print("No tools yet. Add some under [tools] in nod.toml.")
        return
    table = Table(Column("Tool", no_wrap=True), Column("Rules", no_wrap=True), "Description", box=None)
    for name, tool in sorted(tools.items()):
        summary = tool.definition.spec.description.partition("\n")[0]
        table.add_row(Text(name, "bold"), _describe(rules_for(config.rules, name)), Text(summary))
    console.print(table)
    for warning in idle_rules(config.rules, tools):
        console.print(warning, style="yellow")


def _describe(rules: list[tuple[int, Rule]]) -> Text:
    lines = [
        Text.assemble(
            (rule.action, COLOURS[rule.action]),
            ", read-only" if rule.read_only else ", idempotent" if rule.idempotent else "",
            f" (rule {number})",
        )
        for number, rule in rules
    ]
    return Text("\n").join(lines or [Text.assemble(("ask", COLOURS["ask"]), " (no rule matches)")])
