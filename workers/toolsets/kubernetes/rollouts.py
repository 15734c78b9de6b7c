"""Deployments, StatefulSets and DaemonSets: finding one, its revisions, and how far its rollout is."""

import json
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from nod.data import Json
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.kinds import (
    CONTROLLER_REVISION,
    DAEMON_SET,
    DEPLOYMENT,
    POD,
    REPLICA_SET,
    STATEFUL_SET,
    WORKLOADS,
    at,
    bad_conditions,
    controller_of,
    moment,
    owner_of,
    pairs,
    ref_of,
    revision_label,
)
from workers.toolsets.kubernetes.pods import is_failing
from workers.toolsets.kubernetes.redaction import scrubbed

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


@dataclass
class Revision:
    number: int
    template: Json
    at: float
    created: float
    label: str  # the value of its pods' pod-template-hash or controller-revision-hash
    reused: bool = (
        False  # a rollback brought it back, so `at` is only the latest time that this can have been
    )

    @property
    def id(self) -> str:
        return template_id(self.template)


def find_workload(cluster: Cluster, namespace: str, name: str, kind: str = "") -> Json:
    kinds = [each for each in WORKLOADS.values() if kind in ("", each.name)]
    found = [workload for each in kinds if (workload := cluster.find(each, namespace, name))]
    if not found:
        raise Refused(f"There is no {' or '.join(each.name for each in kinds)} named {name} in {namespace}.")
    if found[1:]:
        raise Refused(f"{name} is both a {' and a '.join(each['kind'] for each in found)}. Give its kind.")
    return found[0]


def path_of(cluster: Cluster, workload: Json, part: str = "") -> str:
    ref = ref_of(workload)
    return cluster.path(WORKLOADS[ref.kind], ref.namespace, ref.name, part)


def selector_of(workload: Json) -> str:
    """It may match more than the workload's own, so check each object's owner too."""
    return pairs(at(workload, "spec", "selector", "matchLabels") or {})


def template_id(template: Json) -> str:
    """Names a template by its content, since a rollback renumbers revisions. A restart does not change it."""

    def essence(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {key: essence(each) for key, each in value.items() if key != RESTARTED_AT}
            return {key: each for key, each in kept.items() if each not in (None, {})}
        return [essence(each) for each in value] if isinstance(value, list) else value

    return "t" + sha256(json.dumps(essence(template), sort_keys=True).encode()).hexdigest()[:8]


def revisions(cluster: Cluster, workload: Json) -> list[Revision]:
    """The revisions that the cluster keeps, oldest first."""
    kind = REPLICA_SET if workload["kind"] == DEPLOYMENT.name else CONTROLLER_REVISION
    found = []
    for each in cluster.items(kind, workload["metadata"]["namespace"], labelSelector=selector_of(workload)):
        meta = each["metadata"]
        if controller_of(each).get("uid") != workload["metadata"]["uid"]:
            continue
        if kind is REPLICA_SET:
            number, template = (
                at(meta, "annotations", "deployment.kubernetes.io/revision"),
                each["spec"]["template"],
            )
            label = template["metadata"]["labels"].pop("pod-template-hash", "")
        else:
            number, template = each["revision"], each["data"]["spec"]["template"]
            label = meta["labels"].get("controller-revision-hash", meta["name"])
            template.pop("$patch", None)
        created = moment(meta["creationTimestamp"])
        found.append((Revision(int(number or 0), template, created, created, label), each))
    found.sort(key=lambda pair: pair[0].number)
    for index, (revision, stored) in enumerate(found):
        renumbered = at(stored, "metadata", "annotations", "deployment.kubernetes.io/revision-history")
        if renumbered or any(earlier.at > revision.at for earlier, _ in found[:index]):
            latest = stored is found[-1][1]
            written = last_write(workload, "f:template") if latest else last_write(stored)
            revision.reused, revision.at = True, max(moment(written.get("time")), revision.at)
    return [revision for revision, _ in found]


def last_write(item: Json, field: str = "") -> Json:
    """The latest entry of managedFields that is not about the status, and has this field of the spec."""
    entries = [
        each
        for each in item["metadata"].get("managedFields", [])
        if each.get("subresource") != "status"
        and (not field or field in (at(each, "fieldsV1", "f:spec") or {}))
    ]
    return max(entries, key=lambda each: each.get("time", ""), default={})


def rollout(workload: Json) -> Json:
    """Every key is always present, so that a check's condition can be evaluated in every state."""
    spec, status, kind = workload["spec"], workload.get("status", {}), workload["kind"]
    if kind == DAEMON_SET.name:
        keys = (
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberAvailable",
            "currentNumberScheduled",
        )
        wanted, updated, available, total = (status.get(key, 0) for key in keys)
    else:
        wanted = spec["replicas"]
        updated, available, total = (
            status.get(key, 0) for key in ("updatedReplicas", "availableReplicas", "replicas")
        )
    held_back = at(spec, "updateStrategy", "rollingUpdate", "partition") or 0
    observed = status.get("observedGeneration", 0) >= workload["metadata"]["generation"]
    settled = total == wanted and available >= wanted
    if kind == STATEFUL_SET.name and status.get("currentRevision") == status.get("updateRevision"):
        updated = max(updated, status.get("currentReplicas", 0))
    return {
        "complete": observed and settled and updated >= wanted - held_back,
        "observed": observed,
        "replicas": wanted,
        "updated": updated,
        "available": available,
        "old": max(total - updated, 0),
        "template": template_id(spec["template"]),
        "restarted": at(spec, "template", "metadata", "annotations", RESTARTED_AT) or "",
        "settings": settings(spec["template"]),
    }


def settings(template: Json) -> list[str]:
    """What kubernetes_set can change, as in "app image=shop/web:2" and "app limits.memory=1Gi"."""
    found = []
    for container in (*template["spec"]["containers"], *template["spec"].get("initContainers", [])):
        values = {"image": scrubbed(container.get("image", ""))}
        for side in ("limits", "requests"):
            values |= {
                f"{side}.{key}": each for key, each in (at(container, "resources", side) or {}).items()
            }
        found += [f"{container['name']} {key}={value}" for key, value in values.items()]
    return found


def success(cluster: Cluster, workload: Json) -> Json:
    """Leaves `succeeded` out while a rollout is merely slow, so that its check cannot tell, and undoes nothing."""
    state = rollout(workload)
    if state["complete"]:  # At zero replicas nothing has tried the template, so `has_pods` is left out.
        return {"succeeded": True} | ({"has_pods": True} if state["replicas"] else {})
    if not state["observed"]:
        return {}
    if bad_conditions(workload):
        return {"succeeded": False}
    ref, labels = ref_of(workload), [each.label for each in revisions(cluster, workload)[-1:]]
    for pod in cluster.items(POD, ref.namespace, labelSelector=selector_of(workload)):
        if (
            owner_of(pod) == ref
            and revision_label(pod) in labels
            and is_failing(pod, cluster.config.rollout_timeout / 2)
        ):
            return {"succeeded": False}
    return {}
