"""A [clients.NAME] section."""

from fnmatch import fnmatchcase

from pydantic import PositiveInt

from nod.config.values import ChannelId, Duration, Globs, Section, Variable


class ClientConfig(Section):
    secret_env: Variable
    channel: ChannelId
    tools: Globs = ()
    calls_per_minute: PositiveInt = 600
    finish_within: Duration = 3600  # for a call that it runs itself

    def lists(self, tool: str) -> bool:
        return any(fnmatchcase(tool, glob) for glob in self.tools)
