"""The tools, as the model reads them."""

import time

from workers.tools.tool import Context, Result
from workers.toolsets.arguments import Span, span_seconds
from workers.toolsets.kubernetes import arguments as a
from workers.toolsets.kubernetes import listing
from workers.toolsets.kubernetes.cluster import Cluster
from workers.toolsets.kubernetes.diagnosis import diagnose
from workers.toolsets.kubernetes.history import recent_changes
from workers.toolsets.kubernetes.logs import read_logs


class Tools:
    def __init__(self, cluster: Cluster, context: Context) -> None:
        self.cluster, self.context = cluster, context

    def diagnose(self, namespace: a.OptionalName = "", name: a.OptionalName = "") -> Result:
        """Start here. What is unhealthy and why, with events, logs and the last change, for a workload, a
        namespace or the cluster."""
        return diagnose(self.cluster, namespace, name)

    def changes(self, namespace: a.OptionalName = "", window: Span = "1h") -> Result:
        """Recent rollouts with diffs, other edits, and what Nod ran."""
        since = time.time() - span_seconds(window)
        return recent_changes(self.cluster, namespace, since, self.context.activity(since))

    def get(
        self,
        kind: a.KindName,
        namespace: a.OptionalName = "",
        name: a.AnyName = "",
        labels: str = "",
        page: a.Page = 1,
    ) -> Result:
        """List any kind, or get one object as JSON. A workload's has rollout.complete."""
        found = listing.kind_named(self.cluster, kind)
        if name:
            return listing.show(self.cluster, found, namespace, name)
        return listing.table(self.cluster, found, namespace, labels.strip(), page)

    def logs(
        self,
        namespace: a.Name,
        name: a.Name,
        container: a.OptionalName = "",
        window: Span = "1h",
        search: str = "",
    ) -> Result:
        """A pod's or workload's logs as patterns, crashed runs included."""
        return read_logs(self.cluster, namespace, name, container, span_seconds(window), search.strip())
