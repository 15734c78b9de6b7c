"""The tools that a worker would offer, for a command that only looks."""

from contextlib import closing, nullcontext

from bot.cli.store import operator_store
from workers.agent.assembly import open_toolbox
from workers.config.schema import Config
from workers.tools.tool import Tool


def list_tools(config: Config) -> dict[str, Tool]:
    with (
        operator_store() if config.tools.python.saved_tools else nullcontext() as store,
        closing(open_toolbox(config, store)) as toolbox,
    ):
        return toolbox.current()
