"""What a worker loads: instructions, hooks and tools of each kind. No tool is run."""

import os
import shutil
from contextlib import closing

from nod.config.environment import Environment
from nod.config.schema import Config
from nod.config.tools import ShellConfig
from nod.errors import SetupError
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import Judged, covers
from nod_cli.doctor.report import Findings, failure, ok, warning
from nod_cli.policy.supposed import offline_tools
from workers.agent.assembly import BUILTIN_TRAITS
from workers.agent.runbook_tool import checked_runbook
from workers.hooks import Hooks
from workers.instructions import check_instructions, ignored_files, skill_files, team_files
from workers.registry import load_tools
from workers.tools.interpreter import Interpreter
from workers.tools.shell import ShellTool
from workers.tools.tool import Result, Tool
from workers.toolsets.named import OnNamedServer
from workers.toolsets.table import configured_toolsets
from workers.toolsets.toolset import ToolsetTool


class Inventory:
    """Gathers the tools as each source is checked, to compare the rules with them at the end."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.tools: dict[str, Tool] = {}
        self.missing = {"own", *config.tools.mcp}

    @property
    def names(self) -> set[str]:
        return {*self.tools, *BUILTIN_TRAITS, *(["shell"] if self.config.tools.shell.enabled else [])}

    def check_own(self) -> Findings:
        without_shell = self.config.tools.model_copy(update={"shell": ShellConfig()})  # it has its own check
        tools = load_tools(self.config.model_copy(update={"tools": without_shell}))
        self.tools |= tools
        self.missing.discard("own")
        given = sum(isinstance(tool, ToolsetTool | OnNamedServer) for tool in tools.values())
        yield ok(
            f"{len(tools) - given} of your own load" + f", and {given} of Nod's toolsets" * bool(given) + "."
        )

    def check_servers(self) -> Findings:
        if not self.config.tools.mcp:
            return
        from workers.tools.mcp.servers import McpServers  # the SDK takes a second to import

        with closing(McpServers(self.config)) as servers:
            servers.start()
            problems, tools = servers.problems(), dict(servers.tools)
        self.tools |= tools
        for name in self.config.tools.mcp:
            if name in problems:
                yield failure(f"{problems[name]} See tools.mcp.{name} in the config.")
                continue
            self.missing.discard(name)
            for tool, why in servers.skipped[name].items():
                yield warning(
                    f"{name}'s tool {tool} is skipped: {why}. Correct the server, or narrow include."
                )
            for glob in servers.unmatched[name]:
                yield warning(f"{glob!r} in tools.mcp.{name}.include matches none of the server's tools.")
            if count := sum(tool.startswith(f"{name}__") for tool in tools):
                yield ok(f"{name} offers {count} tool(s).")
            else:
                yield warning(f"{name} offers no usable tool. Check tools.mcp.{name}.include.")

    def check_runbooks(self) -> Findings:
        config, folder = self.config, self.config.folder / "runbooks"
        for path in sorted({*folder.glob("[!.]*")} - {*config.runbook_files}):
            if path.suffix.lower() != ".md":
                yield warning(f"{path} is ignored. A runbook is a file runbooks/NAME.toml.")
        if not config.runbook_files:
            return
        if "own" in self.missing:
            yield warning("They cannot be checked until your own tools load.")
            return
        tools = self._builtins() | self.tools
        unseen = (*(f"{server}__" for server in self.missing), *[""] * config.tools.python.saved_tools)
        for path in config.runbook_files:
            try:
                runbook = checked_runbook(path, config, tools, unseen)
            except SetupError as error:
                yield failure(str(error))
                continue
            self.tools[runbook.name], book = runbook, runbook.book
            start = f"the trigger {book.on.trigger} starts it" if book.on else "no alert starts it"
            yield ok(f"{runbook.name} has {len(book.steps)} step(s), and {start}.")

    def _builtins(self) -> dict[str, Judged]:
        without_servers = self.config.tools.model_copy(update={"mcp": {}, "functions": ()})
        return offline_tools(self.config.model_copy(update={"tools": without_servers}), with_runbooks=False)

    def check_rules(self) -> Findings:
        if "own" in self.missing:
            yield warning("They cannot be compared with the tools until those load.")
            return
        dead = dead_rules(self.config, self._builtins() | self.tools)
        yield from map(warning, dead)
        if not dead:
            yield ok(f"Each of the {len(self.config.rules)} rule(s) matches a tool, and can be reached.")
        yield from self._check_grants()

    def _check_grants(self) -> Findings:
        for number, rule in enumerate(self.config.rules, 1):
            tools = [
                tool for tool in self.tools.values() if rule.grant and covers(rule, tool.name, tool.traits)
            ]
            for tool in tools:
                if tool.has_preview:
                    yield warning(
                        f"Rule {number}: grant has no effect on {tool.name}, whose preview must be seen "
                        "each time. Give that tool a rule without grant."
                    )
            known = {name for tool in tools for name in tool.definition.spec.parameters.get("properties", {})}
            for name in rule.grant_any if tools else ():
                if name not in known:
                    yield warning(
                        f"Rule {number}: {name!r} in grant_any is no parameter of its tools. "
                        f"They have: {', '.join(sorted(known)) or 'none'}."
                    )


def check_texts(config: Config) -> Findings:
    yield from map(warning, ignored_files(config.folder))
    check_instructions(config.folder)
    team = "AGENTS.md" if team_files(config.folder) else "No AGENTS.md,"
    yield ok(f"{team} and {len(skill_files(config.folder))} skill(s).")


def check_hooks(config: Config) -> Findings:
    yield ok(f"{sum(map(len, Hooks(config).functions.values()))} load.")


def check_commands(config: Config) -> Findings:
    for name, command in config.tools.commands.items():
        for program in dict.fromkeys(each[0][0] for each in (command.argv, command.preview) if each):
            if found := _find(program, config):
                yield ok(f"{name} runs {found}.")
            else:
                yield failure(
                    f"{name} needs {program}, which is missing or not executable. "
                    f"Install it on the workers' PATH, or give its path in tools.commands.{name}."
                )
        if unset := [variable for variable in command.env if variable not in os.environ]:
            yield warning(
                f"{name} is to be given {', '.join(unset)}. Set that in .env, or take it out of env."
            )


def check_toolsets(config: Config) -> Findings:
    for toolset in configured_toolsets(config.tools):
        for line in toolset.examine():
            yield ok(line.text) if line.outcome == "ok" else failure(line.text)


def _find(program: str, config: Config) -> str | None:
    """A command starts in the config's folder, so relative paths count from there."""
    if "/" in program:
        return shutil.which(config.folder / program)
    return shutil.which(
        program, path=os.pathsep.join(str(config.folder / each) for each in os.get_exec_path())
    )


def check_scripts(config: Config) -> Findings:
    result = Interpreter(config.tools.python, 1000).start("1 + 1", (), {})
    assert isinstance(result, Result), "the script calls no tool"
    if result.outcome == "ok":
        yield ok("The python tool's interpreter works.")
    else:
        yield failure(f"The python tool fails: {result.text} Check [tools.python], or reinstall Nod.")


def check_shell(config: Config) -> Findings:
    if config.tools.shell.enabled:
        ShellTool(config, Environment.read().data_dir)  # which proves its sandbox
        yield ok("The shell's sandbox starts.")
    else:
        yield ok("The shell is off.")
