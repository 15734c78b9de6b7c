"""A call that nobody made: its facts, and the tools to judge it with."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from difflib import get_close_matches
from typing import NamedTuple

from nod.config.schema import Config
from nod.config.tools import ShellConfig
from nod.conversation.origin import SLACK, TERMINAL, Origin
from nod.conversation.values import Facts, Person
from nod.data import Json
from nod.errors import SetupError
from nod.groups import is_group
from nod.policy.dead_rules import silent_servers
from nod.policy.rules import Judged
from nod_cli.options import channel_id, group_id, moment, origin_name, user_id
from nod_cli.tools import list_tools
from workers.agent.assembly import assemble
from workers.tools import shell
from workers.tools.arguments import check_arguments
from workers.tools.clients import OwnTool

MATERIAL = ("thread", "file", "trigger", "note")  # what a conversation reads besides results


class Setting(NamedTuple):
    """The circumstances of a call, as a person wrote them."""

    requester: str | None
    groups: Sequence[str]
    channel: str | None
    at: str | None
    origin: str | None
    sources: Sequence[str]
    runbook: str | None
    alert: Mapping[str, str]


class ShellSchema(OwnTool):
    """The shell's schema, for a machine that may be unable to start its sandbox. It cannot run."""

    def __init__(self) -> None:
        super().__init__("shell")
        spec = self.definition.spec.model_copy(update={"parameters": shell.PARAMETERS})
        self.definition = self.definition.model_copy(update={"spec": spec})

    def check(self, arguments: Json) -> None:
        check_arguments(shell.PARAMETERS, arguments)


def offline_tools(config: Config, with_runbooks: bool = True) -> dict[str, Judged]:
    """With no Redis, sandbox or secret, none of which a verdict depends on. Saved tools are left out."""
    sections = config.tools.without_headers().model_copy(update={"shell": ShellConfig()})
    with closing(
        assemble(config.model_copy(update={"tools": sections}), None, None if with_runbooks else {})
    ) as box:
        return {**box.current(), **({"shell": ShellSchema()} if config.tools.shell.enabled else {})}


def all_tools(config: Config) -> Mapping[str, Judged]:
    """Includes the saved tools, which are in Redis."""
    return list_tools(config) if config.tools.python.saved_tools else offline_tools(config)


def tool_named(config: Config, tools: Mapping[str, Judged], name: str) -> Judged:
    client, dot, own = name.partition(".")
    if name in tools:
        return tools[name]
    if (own and client in config.clients) or name.startswith(silent_servers(config, tools)):
        return OwnTool(name)  # no schema is known
    if dot:
        raise SetupError(
            f"There is no tool named {name!r}. A client's own is CLIENT.TOOL, for a [clients.CLIENT]."
        )
    guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, tools, 1))
    raise SetupError(f"There is no tool named {name!r}.{guess} `nod tools` lists them.")


def supposed_facts(
    config: Config,
    tools: Mapping[str, Judged],
    tool: str,
    arguments: Json,
    setting: Setting,
    labels: Mapping[str, str],
) -> Facts:
    """`labels` holds what the person knows each part of the setting as, if not by its own name."""
    requester, groups, channel, at, origin, sources, runbook, alert = setting

    def label(name: str) -> str:
        return labels.get(name, name)

    owner = Origin.client(tool.partition(".")[0]) if "." in tool else None
    origin = Origin(origin_name(label("origin"), origin or owner or SLACK))
    if owner and origin != owner:
        raise SetupError(f"{label('origin')}: only {owner} can ask for {tool}.")
    kind, unattended, name = origin.kind, origin.unattended, origin.name
    if unattended and groups and not requester:
        raise SetupError(f"{label('groups')}: no person stands behind {origin}, so there are no groups.")
    joined = tuple(group_id(label("groups"), each) for each in groups)
    if missing := config.unknown_rota(joined):
        raise SetupError(f"{label('groups')}: {missing}.")
    others = tuple(id for id in config.people_named if is_group(id) and id not in joined)
    id = user_id(label("requester"), requester) if requester else TERMINAL if origin == TERMINAL else ""
    people = [Person(id=id, groups=joined, not_in=others)] if id or not unattended else []
    section = {"trigger": config.triggers.get(name), "client": config.clients.get(name)}.get(kind)
    read = {each.strip() for each in sources}
    if kind == "trigger" and (trigger := config.triggers.get(name)) and trigger.source != "schedule":
        read.add("trigger")  # Its run begins by reading the alert.
    unknown = (
        each
        for each in sorted(read - {*tools, *MATERIAL})
        if not each.startswith(silent_servers(config, tools))
    )
    if stranger := next(unknown, None):
        raise SetupError(
            f"{label('sources')}: {stranger!r} is neither a tool nor one of {', '.join(MATERIAL)}."
        )
    runbook = (runbook or "").strip()
    if runbook and not (runbook in tools and tools[runbook].traits.runbook):
        raise SetupError(
            f"{label('runbook')}: there is no runbook named {runbook!r}. `nod runbooks list` shows them."
        )
    return Facts(
        tool=tool,
        arguments=arguments,
        requesters=(*people, *([Person(id=origin)] if unattended else [])),
        channel=channel_id(label("channel"), channel) if channel else section.channel if section else "",
        at=moment(label("at"), at).timestamp() if at else time.time(),
        origin=origin,
        sources=tuple(sorted(read)),
        runbook=runbook,
        alert=dict(alert),
    )
