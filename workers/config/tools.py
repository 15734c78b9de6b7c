"""The [tools] section."""

from workers.config.values import Section


class ToolsConfig(Section):
    functions: tuple[str, ...] = ()
