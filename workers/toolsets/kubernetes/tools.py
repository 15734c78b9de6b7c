"""The ten tools, as the model reads them. A change is only worked out here: toolset.py previews it and makes it."""

import time

from workers.tools.tool import Context, Result
from workers.toolsets.arguments import Span, span_seconds
from workers.toolsets.kubernetes import arguments as a
from workers.toolsets.kubernetes import drain, listing, workload_changes
from workers.toolsets.kubernetes.change import Change
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.diagnosis import diagnose
from workers.toolsets.kubernetes.history import recent_changes
from workers.toolsets.kubernetes.logs import read_logs
from workers.toolsets.kubernetes.rollouts import find_workload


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
        expect: a.Shortfalls = {},  # noqa: B006 (it is never changed)
    ) -> Result:
        """List any kind, or get one object as JSON. A workload's has rollout.complete."""
        found = listing.kind_named(self.cluster, kind)
        if name:
            return listing.show(self.cluster, found, namespace, name, expect)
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

    def rollback(
        self,
        namespace: a.Name,
        name: a.Name,
        kind: a.WorkloadKind = "",
        to: a.Target = "",
        expect: a.TemplateId = "",
    ) -> Change:
        """Roll back to the last revision that differs, or `to` a number.
        Each kubernetes change has its own check and undo, so it needs no plan. Only those use `expect`."""
        workload = find_workload(self.cluster, namespace, name, kind)
        if not (self.context.shown or expect):
            workload_changes.spare_hotfix(self.cluster, workload, self.context.hotfix_after)
        return workload_changes.rollback(self.cluster, workload, to, expect)

    def restart(self, namespace: a.Name, name: a.Name, kind: a.WorkloadKind = "") -> Change:
        """Replace a workload's pods. It has no undo."""
        return workload_changes.restart(self.cluster, find_workload(self.cluster, namespace, name, kind))

    def scale(
        self,
        namespace: a.Name,
        name: a.Name,
        replicas: a.Replicas,
        kind: a.WorkloadKind = "",
        expect: a.Expected = None,
    ) -> Change:
        """Scale a workload."""
        return workload_changes.scale(
            self.cluster, find_workload(self.cluster, namespace, name, kind), replicas, expect
        )

    def set(
        self,
        namespace: a.Name,
        name: a.Name,
        image: a.Image = "",
        resources: a.Resources = {},  # noqa: B006 (it is never changed)
        container: a.OptionalName = "",
        kind: a.WorkloadKind = "",
        expect: a.TemplateId = "",
    ) -> Change:
        """Set a workload's image, or resources such as {"limits.memory": "1Gi"}."""
        if not (image or resources):
            raise Refused("Give an image, resources, or both.")
        workload = find_workload(self.cluster, namespace, name, kind)
        return workload_changes.set_fields(self.cluster, workload, container, image, resources, expect)

    def drain(self, node: a.Name, evict: bool = True, force: bool = False) -> Change:
        """Cordon a node and evict its pods. force accepts losing emptyDirs and bare pods."""
        return drain.drain(self.cluster, node, evict, force)

    def uncordon(self, node: a.Name) -> Change:
        """Let a node take pods."""
        return drain.uncordon(self.cluster, node)
