"""Cordoning, draining and uncordoning a node."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from nod.data import Json
from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.change import Change, Patch
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.kinds import Ref, at, ref_of, some
from workers.toolsets.toolset import RequestFailed

RETRY_SECONDS = 2
REPLICATED = {kind.name: kind for kind in (k.DEPLOYMENT, k.STATEFUL_SET, k.REPLICA_SET)}


def pods_to_evict(cluster: Cluster, node: str) -> list[Json]:
    """In every namespace. A DaemonSet's pods and static pods belong to the node, and finished ones run nothing."""
    return [
        pod
        for pod in cluster.paged(k.POD, cluster.path(k.POD), fieldSelector=f"spec.nodeName={node}")
        if k.controller_of(pod).get("kind") != k.DAEMON_SET.name
        and not at(pod, "metadata", "annotations", "kubernetes.io/config.mirror")
        and at(pod, "status", "phase") not in ("Succeeded", "Failed")
    ]


def evict(cluster: Cluster, pod: Json, *, dry_run: bool = False) -> None:
    """Evicts this very pod, and never a later one of the same name. One that has gone is no error."""
    ref = ref_of(pod)
    options = {"preconditions": {"uid": pod["metadata"]["uid"]}} | ({"dryRun": ["All"]} if dry_run else {})
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": ref.name},
        "deleteOptions": options,
    }
    try:
        cluster.write("POST", cluster.path(k.POD, ref.namespace, ref.name, "eviction"), body, dry_run=dry_run)
    except Refused as refusal:
        if refusal.status not in (404, 409):
            raise


def cordoning(cluster: Cluster, name: str, cordoned: bool) -> Patch:
    path = cluster.path(k.NODE, name=name)
    node = cluster.get(path)
    patch = Patch(
        cluster,
        path,
        node["metadata"]["uid"],
        "/spec/unschedulable",
        node["spec"].get("unschedulable"),
        cordoned,
    )
    patch.send(dry_run=True)
    return patch


def uncordon(cluster: Cluster, name: str) -> Change:
    patch = cordoning(cluster, name, False)

    def make() -> str:
        patch.send()
        return f"Node {name} takes new pods."

    line = (
        f"Node {name}: cordoned → schedulable. No evicted pod moves back."
        if patch.before
        else f"Node {name} is schedulable already."
    )
    check = {
        "kind": k.NODE.name,
        "name": name,
        "until": "!result.drain.cordoned",
        "in_words": "the node is uncordoned",
    }
    return Change(
        [line], patch.uid, make, check, ("drain", {"node": name, "evict": False}) if patch.before else None
    )


def drain(cluster: Cluster, name: str, evicts: bool, force: bool) -> Change:
    patch = cordoning(cluster, name, True)
    pods = pods_to_evict(cluster, name) if evicts else []
    if outside := sum(not cluster.permits(pod["metadata"]["namespace"]) for pod in pods):
        raise Refused(
            f"Node {name} cannot be drained: {outside} of its pods are outside tools.kubernetes.namespaces."
        )
    if (lost := sorted(set(losses(pods)))) and not force:
        raise Refused(f"Node {name} cannot be drained without force: {some(lost, 10)}.")
    budgets = list(budgets_over(cluster, pods))
    if blocking := [text for text, blocks in budgets if blocks]:
        raise Refused(f"Node {name} cannot be drained, and nothing was changed. {' '.join(blocking)}")
    for pod in {pod["metadata"]["namespace"]: pod for pod in pods}.values():  # this proves the right to evict
        try:
            evict(cluster, pod, dry_run=True)
        except Refused as refusal:
            if refusal.status != 429:
                raise
    counts = Counter(map(k.owner_of, pods))
    lines = [f"Node {name} is cordoned already." if patch.before else f"Node {name}: schedulable → cordoned"]
    lines += [f"Evicts {count} pod(s) of {owner}" for owner, count in sorted(counts.items())] or [
        "Evicts no pod."
    ]
    lines += [f"Forced: {each}." for each in lost] + [text for text, _ in budgets]
    lines += ["Its check is worked out again as the drain begins, for the workloads it then evicts."] * evicts

    def make() -> str:
        patch.send()
        try:
            evicted = evict_all(cluster, name, pods) if evicts else "No pod was evicted."
        except Refused as refusal:
            raise RequestFailed(replace(refusal.result, partial=refusal.result.outcome == "failed")) from None
        return f"Node {name} is cordoned. {evicted}"

    check: Json = {
        "kind": k.NODE.name,
        "name": name,
        "until": "result.drain.cordoned" + " && result.drain.pods_left == 0" * evicts,
        "in_words": "the node is cordoned" + " and drained" * evicts,
    }
    # Nothing replaces a bare pod, and a Job's may finish at any time.
    if owners := sorted(owner for owner in counts if owner.kind not in (k.POD.name, k.JOB.name)):
        check["expect"] = {"/".join(owner): lacks for owner, lacks, _ in shortfalls(cluster, owners)}
        check["until"] += " && result.drain.recovered"
        check["in_words"] += ", and its workloads are as available as before"
    return Change(lines, patch.uid, make, check, None if patch.before else ("uncordon", {"node": name}))


def shortfalls(cluster: Cluster, owners: list[Ref]) -> Iterator[tuple[Ref, int, int]]:
    """How many ready pods each lacks, and how many of its pods no node takes.

    It counts pods, since a status lags behind an eviction. If Nod cannot know how many pods a kind wants,
    it counts down from 0, which still shows a loss.
    """
    ready, unplaced = Counter[Ref](), Counter[Ref]()
    for namespace in {owner.namespace for owner in owners}:
        for pod in cluster.items(k.POD, namespace):
            if not pod["metadata"].get("deletionTimestamp"):
                reasons = [each.get("reason") for each in at(pod, "status", "conditions") or []]
                ready[k.owner_of(pod)] += k.is_ready(pod)
                unplaced[k.owner_of(pod)] += "Unschedulable" in reasons
    for owner in owners:
        lacks = -ready[owner]
        if kind := REPLICATED.get(owner.kind):
            wanted = at(cluster.find(kind, owner.namespace, owner.name), "spec", "replicas") or 0
            lacks = max(wanted + lacks, 0)
        yield owner, lacks, unplaced[owner]


def recovery(cluster: Cluster, before: dict[str, int]) -> Json:
    """Leaves `recovered` out unless pods have nowhere to run, since only then would uncordoning help."""
    worse, stranded = [], False
    for owner, lacks, unplaced in shortfalls(cluster, [Ref(*each.split("/")) for each in before]):
        if lacks > (lacked := before["/".join(owner)]):
            worse.append(str(owner))
            stranded |= unplaced > max(lacked, 0)
    return {"less_available": worse} | ({"recovered": not worse} if stranded or not worse else {})


def losses(pods: list[Json]) -> Iterator[str]:
    for pod in pods:
        if not k.controller_of(pod):
            yield f"{ref_of(pod)} has no controller to replace it"
        elif any("emptyDir" in volume for volume in pod["spec"].get("volumes", [])):
            yield f"{k.owner_of(pod)} loses the data in its emptyDir"


def budgets_over(cluster: Cluster, pods: list[Json]) -> Iterator[tuple[str, bool]]:
    """A sentence for each budget, and whether waiting cannot help: it allows nothing with every pod healthy."""
    for namespace in sorted({pod["metadata"]["namespace"] for pod in pods}):
        labels = [
            pod["metadata"].get("labels", {}) for pod in pods if pod["metadata"]["namespace"] == namespace
        ]
        for budget in cluster.items(k.BUDGET, namespace):
            if any(k.selects(budget["spec"].get("selector"), each) for each in labels):
                needed, expected = (
                    at(budget, "status", key) or 0 for key in ("desiredHealthy", "expectedPods")
                )
                if 0 < expected <= needed:
                    yield (
                        f"{ref_of(budget)} needs {needed} healthy pods of {expected}, so it allows no eviction.",
                        True,
                    )
                else:
                    yield f"It waits as {ref_of(budget)} demands.", False


def evict_all(cluster: Cluster, name: str, pods: list[Json]) -> str:
    """Only an eviction that the server has refused for now (429) is sent again."""
    deadline = time.monotonic() + cluster.config.drain_timeout
    waiting, blocked = {pod["metadata"]["uid"]: pod for pod in pods}, dict[str, str]()
    shown = set(waiting)

    def progress(state: str = "stays cordoned") -> str:
        return f"Node {name} {state}, with {len(pods) - len(waiting)} of {len(pods)} pods evicted."

    try:
        while True:
            cluster.renew_deadline()
            if not at(cluster.get(cluster.path(k.NODE, name=name)), "spec", "unschedulable"):
                raise RequestFailed(Result("failed", progress("was uncordoned by someone else")))
            for uid, pod in list(waiting.items()):
                if cluster.frozen():
                    raise Refused("Nod was frozen.")
                cluster.renew_deadline()
                try:
                    evict(cluster, pod)
                    del waiting[uid]
                except Refused as refusal:
                    if refusal.status != 429:
                        raise
                    blocked[uid] = str(refusal)
            cluster.renew_deadline()
            present = {pod["metadata"]["uid"]: pod for pod in pods_to_evict(cluster, name)}
            if not (left := shown & set(present)) or time.monotonic() > deadline:
                break
            time.sleep(RETRY_SECONDS if waiting else 0.5)
    except Refused as refusal:
        raise Refused(f"{progress()} {refusal}", outcome=refusal.result.outcome) from None
    if left:
        why = [
            f"{ref_of(present[uid])}: {blocked[uid] if uid in waiting else 'it is still shutting down.'}"
            for uid in left
        ]
        raise Refused(f"{progress()} Time ran out (tools.kubernetes.drain_timeout). {some(sorted(why), 5)}")
    late = f" {len(present)} more arrived before the cordon, and were left." if present else ""
    return f"{len(pods)} pod(s) were evicted, and have gone.{late}"
