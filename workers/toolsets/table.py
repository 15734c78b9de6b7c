"""Every toolset. Each has a field of its name in `ToolsConfig`, which is None until it is configured."""

from typing import Any

from nod.config.tools import ToolsConfig
from workers.tools.tool import Context
from workers.toolsets.alertmanager import Alertmanager
from workers.toolsets.prometheus import Prometheus
from workers.toolsets.toolset import Toolset

TOOLSETS: tuple[type[Toolset[Any]], ...] = (
    Prometheus,
    Alertmanager,
)


def configured_toolsets(config: ToolsConfig) -> list[Toolset[Any]]:
    return [kind(section, Context("")) for kind in TOOLSETS if (section := getattr(config, kind.name))]
