"""Puts the config's tools and Nod's own into one toolbox."""

from nod.config import snapshot
from nod.config.schema import Config
from nod.errors import SetupError
from nod.policy.dead_rules import silent_servers
from nod.store.connection import Store
from workers.agent.builtins.builtin import Builtin, BuiltinTool
from workers.agent.builtins.memory import Remember, SearchHistory
from workers.agent.builtins.outputs import ReadOutput, ShareOutput
from workers.agent.builtins.saved import Saving, saved_tools
from workers.agent.builtins.schedules import Scheduling
from workers.agent.builtins.scripts import Python
from workers.agent.builtins.skills import LoadSkill
from workers.agent.builtins.waits import AskPerson, Delegate, WaitAndResume
from workers.agent.plan_tool import RunPlan
from workers.agent.runbook_tool import load_runbooks
from workers.instructions import check_instructions
from workers.registry import load_tools
from workers.tools.interpreter import LANGUAGE_NOTES
from workers.tools.tool import Tool, Toolbox

BUILTIN_TRAITS = {kind.tool_name: kind.traits for kind in Builtin.__subclasses__()} | {
    RunPlan().name: RunPlan.traits
}


def open_toolbox(config: Config, store: Store | None = None, given: dict[str, Tool] | None = None) -> Toolbox:
    """Returns once each MCP server has answered or timed out. Saved tools need the store."""
    if not snapshot.files():  # A restart goes on as the worker before it did, and tells each thread.
        check_instructions(config.folder)
    return assemble(config, store, given)


def assemble(config: Config, store: Store | None = None, given: dict[str, Tool] | None = None) -> Toolbox:
    """The tools alone, whatever state the instructions are in. An evaluation gives its recorded tools."""
    plain: list[type[Builtin]] = [ReadOutput, ShareOutput, AskPerson, WaitAndResume]
    builtins = [
        BuiltinTool(Python, LANGUAGE_NOTES),
        *map(BuiltinTool, plain),
    ]
    if roles := "; ".join(f"{name}: {role.description}" for name, role in config.subagents.items()):
        builtins.append(BuiltinTool(Delegate, f"Roles: {roles}"))
    toolbox = Toolbox(load_tools(config) | (given or {}) | {tool.name: tool for tool in builtins})
    load_skill = BuiltinTool(LoadSkill)
    toolbox.changing.append(
        lambda: {load_skill.name: load_skill} if (config.folder / "skills").is_dir() else {}
    )
    if config.tools.mcp:
        from workers.tools.mcp.servers import McpServers  # the SDK takes a second to import

        servers = McpServers(config)
        servers.start()
        toolbox.changing.append(lambda: servers.tools)
        toolbox.why_missing, toolbox.close = servers.down_for, servers.close
        toolbox.run_missing = servers.run_once_up
    if config.tools.python.saved_tools:
        saving = Saving(toolbox)
        toolbox.fixed[saving.name] = saving
        if store:
            toolbox.changing.append(lambda: saved_tools(store))
    unreserved = {
        tool.name: tool
        for tool in (RunPlan(), BuiltinTool(Remember), BuiltinTool(SearchHistory), Scheduling())
    }
    toolbox.changing.append(lambda: unreserved)  # last, so that an operator's tool keeps the name
    if given is not None:  # An evaluation chooses the runbooks that its tools can serve.
        return toolbox
    # A runbook may use the tools of a server that is down, or one that is saved later.
    tools = toolbox.current()
    unseen = (*silent_servers(config, tools), *[""] * config.tools.python.saved_tools)
    try:
        toolbox.fixed |= load_runbooks(config, tools, unseen)
    except SetupError:
        toolbox.close()
        raise
    return toolbox
