"""The [tools.shell] section."""

from pydantic import Field, PositiveInt

from workers.config.values import Duration, Section


class ShellConfig(Section):
    enabled: bool = False
    network: bool = False
    timeout: Duration | None = None
    memory_mb: int = Field(default=2048, ge=32)  # address space, for each process
    file_mb: PositiveInt = 512  # for each file
    tmp_mb: PositiveInt = 256  # for /tmp, and again for /dev/shm
    processes: int = Field(default=256, ge=8)
