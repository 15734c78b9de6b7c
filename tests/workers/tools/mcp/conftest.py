from contextlib import ExitStack

import pytest

from nod.config.schema import Config
from workers.tools.mcp.servers import McpServers
from workers.tools.tool import Context


class Servers(McpServers):
    def run(self, tool, /, **arguments):
        self.tools[tool].check(arguments)
        return self.tools[tool].run(arguments, Context("conversation"))


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as exits:

        def connect(**servers):
            config = Config.model_validate(
                {
                    "model": {"provider": "openai", "name": "m"},
                    "approvals": {"approvers": ["U012AB3CD"]},
                    "tools": {"mcp": servers, "output_kept": 2000},
                }
            )
            config._folder = tmp_path
            started = Servers(config)
            exits.callback(started.close)
            started.start()
            return started

        yield connect
