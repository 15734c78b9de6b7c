"""The [tools.python] section."""

from pydantic import PositiveInt

from workers.config.values import Duration, Section


class PythonConfig(Section):
    timeout: Duration = 10  # of computing, without the time in tools and waiting
    memory_mb: PositiveInt = 128
    calls: PositiveInt = 200  # of tools, by one script and the saved tools that it calls
    saved_tools: bool = False
