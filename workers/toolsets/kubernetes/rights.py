"""The rights that the tools need, and which of them Nod lacks. deploy/kubernetes/rbac grants exactly these."""

from collections import defaultdict
from typing import NamedTuple

from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.kinds import Kind, some

NAMESPACES_CHECKED = 20


class Right(NamedTuple):
    verb: str
    kind: Kind
    part: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.kind.plural}{self.part and '/'}{self.part}"


READ_KINDS = (
    *(k.POD, k.EVENT, k.SERVICE, k.CONFIG_MAP, k.CLAIM, k.QUOTA, k.LIMIT_RANGE, k.NODE, k.NAMESPACE),
    *(*k.WORKLOADS.values(), k.REPLICA_SET, k.CONTROLLER_REVISION, k.JOB, k.CRON_JOB),
    *(k.AUTOSCALER, k.BUDGET, k.INGRESS, k.NETWORK_POLICY),
)
READS = (*(Right(verb, kind) for kind in READ_KINDS for verb in ("get", "list")), Right("get", k.POD, "log"))
CHANGES = (
    *(Right("patch", kind) for kind in k.WORKLOADS.values()),
    *(Right(verb, kind, "scale") for kind in (k.DEPLOYMENT, k.STATEFUL_SET) for verb in ("get", "patch")),
    Right("create", k.POD, "eviction"),
)
DRAINS = (Right("patch", k.NODE), Right("list", k.POD), Right("create", k.POD, "eviction"))


def may(cluster: Cluster, right: Right, namespace: str) -> bool:
    cluster.renew_deadline()
    asked = {
        "verb": right.verb,
        "group": right.kind.group,
        "resource": right.kind.plural,
        "subresource": right.part,
        "namespace": namespace,
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return bool(cluster.write("POST", path, {"spec": {"resourceAttributes": asked}})["status"]["allowed"])


def lacking(cluster: Cluster, rights: tuple[Right, ...], namespaces: list[str]) -> str:
    places: dict[str, list[str]] = defaultdict(list)
    for right in rights:
        if not may(cluster, right, ""):
            within = namespaces if right.kind.namespaced else [""]
            if missing := [each for each in within if not each or not may(cluster, right, each)]:
                places[f"in {some(missing)}" if missing[0] else "cluster-wide"].append(str(right))
    return "; ".join(f"{', '.join(names)} {place}" for place, names in places.items())


def examine(cluster: Cluster) -> list[Result]:
    """Reading alone is a sound way to run Nod, so a lack of the other rights is no failure."""
    subject = f"Kubernetes ({cluster.context})"
    try:
        version = cluster.get("/version")["gitVersion"]
        lines = [
            Result("ok", f"{subject} answers at {cluster.credentials.http.base_url} (version {version}).")
        ]
        namespaces = cluster.namespaces[:NAMESPACES_CHECKED]
        if cluster.namespaces[NAMESPACES_CHECKED:]:
            lines.append(
                Result("ok", f"{subject}: rights are checked in the first {NAMESPACES_CHECKED} namespaces.")
            )
        for rights, what, file in (
            (READS, "read", "reads"),
            (CHANGES, "change workloads", "changes"),
            (DRAINS, "drain nodes", "drains"),
        ):
            if missing := lacking(cluster, rights, [""] if rights is DRAINS else namespaces):
                fix = f"To {what}, Nod lacks: {missing}. deploy/kubernetes/rbac/{file}.yaml grants that."
                lines.append(Result("failed" if rights is READS else "ok", f"{subject}: {fix}"))
            else:
                lines.append(Result("ok", f"{subject}: Nod may {what}."))
    except Refused as refusal:
        hint = " Grant deploy/kubernetes/rbac/reads.yaml." if refusal.status == 403 else ""
        return [Result("failed", f"{subject}: {refusal}{hint}")]
    return lines
