"""Every toolset. Each has a field of its name in `ToolsConfig`, which is None until it is configured."""

from typing import Any

from nod.config.tools import ToolsConfig
from workers.tools.tool import Context
from workers.toolsets.alertmanager import Alertmanager
from workers.toolsets.kubernetes.toolset import Kubernetes
from workers.toolsets.loki import Loki
from workers.toolsets.named import NamedServers
from workers.toolsets.prometheus import Prometheus
from workers.toolsets.server import Server
from workers.toolsets.toolset import Toolset

TOOLSETS: tuple[type[Toolset[Any]], ...] = (
    Prometheus,
    Alertmanager,
    Loki,
    Kubernetes,
)


def configured_toolsets(config: ToolsConfig) -> list[Toolset[Any] | NamedServers]:
    return [configured(kind, table) for kind in TOOLSETS if (table := getattr(config, kind.name))]


def configured(kind: type[Toolset[Any]], table: object) -> Toolset[Any] | NamedServers:
    if isinstance(table, dict) and issubclass(kind, Server):
        return NamedServers({name: kind(each, Context("")) for name, each in table.items()})
    return kind(table, Context(""))
