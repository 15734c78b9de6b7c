"""`nod tools`: the tools with the rules that apply to each, and the saved ones."""

from contextlib import closing, nullcontext

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from nod.config.rules import Rule
from nod.config.schema import Config
from nod.errors import SetupError
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import SETTLED_BY_TOOL, rules_for
from nod.store import blobs
from nod.terminal import as_json, printable, show
from nod.text import period
from nod_cli.store import operator_store
from workers.agent.assembly import open_toolbox
from workers.agent.runbook_tool import RunbookTool
from workers.tools.tool import Tool

COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def show_tools(config: Config) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    tools = list_tools(config)
    table = Table(Column("Tool", no_wrap=True), Column("Rules", overflow="fold"), "Description", box=None)
    for name, tool in sorted(tools.items()):
        summary = tool.definition.spec.description.partition("\n")[0]
        table.add_row(Text(name, "bold"), _describe(config, tool), Text(printable(summary)))
    console.print(table)
    for warning in dead_rules(config, tools):
        console.print(warning, style="yellow")


def _describe(config: Config, tool: Tool) -> Text:
    rules = rules_for(config.rules, tool.name, tool.traits)
    lines = [_rule(config, number, rule, tool) for number, rule in rules]
    if tool.traits.has_steps:  # Of the rules that name it, only one that denies has the last word.
        if not any(rule.action == "deny" and rule.when in SETTLED_BY_TOOL for _, rule in rules):
            steps = f": {', '.join(tool.book.tools)}" if isinstance(tool, RunbookTool) else ""
            lines.append(Text(f"{'also ' * bool(rules)}judged by its steps{steps}"))
    elif all(rule.when not in SETTLED_BY_TOOL for _, rule in rules):
        why = " (otherwise)" if rules else " (no rule matches)"
        asks = Text.assemble(("ask", COLOURS["ask"]), _quorum(config.approvals.quorum), why)
        lines.append(
            Text.assemble(("allow", COLOURS["allow"]), " (built in)") if tool.traits.harmless else asks
        )
    return Text("\n").join(lines)


def _rule(config: Config, number: int, rule: Rule, tool: Tool) -> Text:
    return Text.assemble(
        (rule.action, COLOURS[rule.action]),
        _quorum(rule.demands(config.approvals).quorum) if rule.action == "ask" else "",
        ", read-only" if rule.read_only else ", idempotent" if rule.idempotent else "",
        f" (rule {number})",
        f"\n  when {printable(' '.join(rule.when.split()))}" if rule.when else "",
        f"\n  grant {grant_scope(rule.grant, rule.grant_uses, rule.grant_any)}"
        if rule.grant and not tool.has_preview
        else "",
        f"\n  {printable(rule.allowance_in_words)}" if rule.allowance_in_words else "",
        f"\n  break glass {', '.join(rule.break_glass)}" if rule.break_glass else "",
        f"\n  lock {printable(' '.join(rule.lock.split()))}" if rule.lock else "",
    )


def grant_scope(seconds: float, uses: int, free: tuple[str, ...]) -> str:
    arguments = f"any {printable(', '.join(free))}" if free else "the same arguments"
    return f"{period(seconds)}, up to {uses} more call(s), with {arguments}"


def _quorum(quorum: int) -> str:
    return f", quorum {quorum}" if quorum > 1 else ""


def list_tools(config: Config) -> dict[str, Tool]:
    with (
        operator_store() if config.tools.python.saved_tools else nullcontext() as store,
        closing(open_toolbox(config, store)) as toolbox,
    ):
        return toolbox.current()


def list_saved() -> None:
    with operator_store() as store:
        saved = blobs.saved_tools(store)
    for tool in saved:
        show(f"{tool['name']} {as_json(tool.get('params', {}))}: {tool['description']}")
        for line in (*tool["code"].splitlines(), ""):
            show(f"    {line}")
    show(f"{len(saved)} saved tool(s).")


def remove_saved(name: str) -> None:
    with operator_store() as store:
        if not blobs.remove_saved_tool(store, name.strip()):
            raise SetupError(f"There is no saved tool named {name!r}. `nod tools saved` lists them.")
    show(f"Removed {name}.")
