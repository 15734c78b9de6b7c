"""The kinds of object that the tools know, and what all objects have in common."""

import re
import time
from datetime import datetime
from typing import Any, NamedTuple

from nod.conversation.alerts import GENERATED
from nod.data import Json


class Kind(NamedTuple):
    name: str
    plural: str
    group: str = ""
    version: str = "v1"
    namespaced: bool = True

    @property
    def root(self) -> str:
        return f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"


POD = Kind("Pod", "pods")
EVENT = Kind("Event", "events")
SERVICE = Kind("Service", "services")
CONFIG_MAP = Kind("ConfigMap", "configmaps")
CLAIM = Kind("PersistentVolumeClaim", "persistentvolumeclaims")
QUOTA = Kind("ResourceQuota", "resourcequotas")
LIMIT_RANGE = Kind("LimitRange", "limitranges")
NODE = Kind("Node", "nodes", namespaced=False)
NAMESPACE = Kind("Namespace", "namespaces", namespaced=False)
DEPLOYMENT = Kind("Deployment", "deployments", "apps")
STATEFUL_SET = Kind("StatefulSet", "statefulsets", "apps")
DAEMON_SET = Kind("DaemonSet", "daemonsets", "apps")
REPLICA_SET = Kind("ReplicaSet", "replicasets", "apps")
CONTROLLER_REVISION = Kind("ControllerRevision", "controllerrevisions", "apps")
JOB = Kind("Job", "jobs", "batch")
CRON_JOB = Kind("CronJob", "cronjobs", "batch")
AUTOSCALER = Kind("HorizontalPodAutoscaler", "horizontalpodautoscalers", "autoscaling", "v2")
BUDGET = Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy")
INGRESS = Kind("Ingress", "ingresses", "networking.k8s.io")
NETWORK_POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io")

WORKLOADS = {kind.name: kind for kind in (DEPLOYMENT, STATEFUL_SET, DAEMON_SET)}

BAD_IF_TRUE = re.compile(
    r"Pressure|Unavailable|Fail|Error|Problem|Deadlock|Readonly|Frequent|Limited|Suspended"
)
BAD_UNLESS_TRUE = re.compile(r"Ready$|^(?:Available|Progressing|AbleToScale|ScalingActive)$")
# The counts say these already, or they are no trouble.
DULL_REASONS = ("MinimumReplicasUnavailable", "TooFewReplicas", "DeploymentPaused", "ScalingDisabled")
# What a controller adds to its own name to name a pod.
POD_SUFFIXES = {
    DEPLOYMENT.name: rf"-{GENERATED}{{5,10}}-{GENERATED}{{5}}$",
    CRON_JOB.name: rf"-\d+-{GENERATED}{{5}}$",
    STATEFUL_SET.name: r"-\d+$",
    DAEMON_SET.name: rf"-{GENERATED}{{5}}$",
    JOB.name: rf"-{GENERATED}{{5}}$",
}


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def ref_of(item: Json) -> Ref:
    return Ref(item["kind"], item["metadata"].get("namespace", ""), item["metadata"]["name"])


def at(item: Any, *path: str) -> Any:
    """The value at this path, or None. The API leaves out whatever is empty or zero."""
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    return item


def controller_of(item: Json) -> Json:
    return next((each for each in item["metadata"].get("ownerReferences", []) if each.get("controller")), {})


def owner_of(pod: Json) -> Ref:
    """The pod's workload, or the pod itself. A Deployment names its ReplicaSets NAME-HASH."""
    namespace, owner = pod["metadata"]["namespace"], controller_of(pod)
    if not owner or owner["kind"] == NODE.name:
        return ref_of(pod)
    suffix = f"-{at(pod, 'metadata', 'labels', 'pod-template-hash')}"
    if owner["kind"] == REPLICA_SET.name and owner["name"].endswith(suffix):
        return Ref(DEPLOYMENT.name, namespace, owner["name"].removesuffix(suffix))
    return Ref(owner["kind"], namespace, owner["name"])


def possible_owners(namespace: str, pod: str) -> list[Ref]:
    """The workloads that would give a pod this name, the likeliest first."""
    found = ((kind, re.search(suffix, pod)) for kind, suffix in POD_SUFFIXES.items())
    return [Ref(kind, namespace, pod[: suffix.start()]) for kind, suffix in found if suffix]


def bad_conditions(item: Json) -> list[str]:
    return [
        f"{each['type']}={each['status']} {each.get('reason', '')}: {each.get('message', '')}".rstrip(": ")
        for each in at(item, "status", "conditions") or []
        if (BAD_IF_TRUE if each["status"] == "True" else BAD_UNLESS_TRUE).search(each["type"])
        and each.get("reason") not in DULL_REASONS
    ]


def revision_label(pod: Json) -> str:
    labels = pod["metadata"].get("labels", {})
    return str(labels.get("pod-template-hash") or labels.get("controller-revision-hash", ""))


def is_ready(pod: Json) -> bool:
    conditions = at(pod, "status", "conditions") or []
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def selects(selector: Json | None, labels: Json) -> bool:
    if selector is None:
        return False
    for each in selector.get("matchExpressions", []):
        present = labels.get(each["key"]) in each["values"] if each.get("values") else each["key"] in labels
        if present != (each["operator"] in ("In", "Exists")):
            return False
    return bool(selector.get("matchLabels", {}).items() <= labels.items())


def pairs(labels: Json) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def moment(written: str | None) -> float:
    return datetime.fromisoformat(written).timestamp() if written else 0


def event_time(event: Json) -> float:
    written = at(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return moment(written or event["metadata"]["creationTimestamp"])


def ago(then: float) -> str:
    seconds = max(time.time() - then, 0)
    unit, size = next(
        (u, s) for u, s in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if seconds >= 2 * s or s == 1
    )
    return f"{seconds // size:.0f}{unit} ago"


def some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
