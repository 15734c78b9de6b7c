"""Rolling back, restarting, scaling and setting the image or resources of a workload."""

import json
import time
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from itertools import takewhile
from math import inf
from typing import Any

from nod.data import Json
from workers.tools.tool import Result
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.change import Change, Patch
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.diffs import template_differences
from workers.toolsets.kubernetes.drain import evict
from workers.toolsets.kubernetes.kinds import at, ref_of, some
from workers.toolsets.kubernetes.owners import autoscalers, managers
from workers.toolsets.kubernetes.rollouts import (
    RESTARTED_AT,
    Revision,
    path_of,
    revisions,
    rollout,
    selector_of,
    settings,
    template_id,
)
from workers.toolsets.toolset import RequestFailed

REMOVE = "none"


def rollback(cluster: Cluster, workload: Json, to: str, expect: str) -> Change:
    current, history = template_id(workload["spec"]["template"]), revisions(cluster, workload)
    fitting = [each for each in history if (to in (str(each.number), each.id) if to else each.id != current)]
    if not fitting:
        kept = some([str(each.number) for each in reversed(history)], 10) or "none"
        which = f"revision {to}" if to else "earlier revision that differs"
        raise Refused(f"{ref_of(workload)} has no {which}. The revisions that are kept: {kept}.")
    target = fitting[-1]
    if target.id == current:
        raise Refused(f"{ref_of(workload)} already has the template of revision {target.number}.")
    if not to and first_seen(history, target.id) > first_seen(history, current):
        raise Refused(
            f"{ref_of(workload)} has gone back from revision {target.number} already, and another rollback "
            "would return to it. If you mean that, or an older revision, give `to`."
        )
    change, stored = new_template(
        cluster, workload, target.template, f"back to revision {target.number}", expect
    )
    after = template_id(stored)
    restorable = workload["spec"].get("revisionHistoryLimit", 10) > 0
    return replace(
        change,
        lines=[
            *change.lines,
            f"{current} names its template now, and {after} that of revision {target.number}.",
        ],
        check=replaced(workload, f'result.rollout.template == "{after}"', "the rollback"),
        undo=("rollback", naming(workload) | {"to": current, "expect": after}) if restorable else None,
    )


def spare_hotfix(cluster: Cluster, workload: Json, hotfix_after: float) -> None:
    """A template that is newer than an alert did not cause it. A restart makes none newer."""
    if hotfix_after == inf:
        return
    current = template_id(workload["spec"]["template"])
    latest = takewhile(lambda each: each.id == current, reversed(revisions(cluster, workload)))
    if min((each.at for each in latest), default=inf) > hotfix_after:
        raise Refused(
            f"Nothing was changed: {ref_of(workload)} has got a new template since the alert began, or "
            "since the step that this undoes. It may be someone's fix. Rolling it back needs a person."
        )


def first_seen(history: list[Revision], id: str) -> float:
    return min((each.created for each in history if each.id == id), default=inf)


def restart(cluster: Cluster, workload: Json) -> Change:
    template = deepcopy(workload["spec"]["template"])
    template["metadata"].setdefault("annotations", {})[RESTARTED_AT] = datetime.now(UTC).isoformat(
        timespec="milliseconds"
    )
    change, _ = new_template(cluster, workload, template, "its pods are replaced, by its update strategy", "")
    before = rollout(workload)["restarted"]
    return replace(
        change, check=replaced(workload, f"result.rollout.restarted != {json.dumps(before)}", "the restart")
    )


def set_fields(
    cluster: Cluster, workload: Json, name: str, image: str, resources: dict[str, str], expect: str
) -> Change:
    template = deepcopy(workload["spec"]["template"])
    container, earlier = container_named(template, name), dict[str, Any]()
    if image:
        earlier["image"], container["image"] = container["image"], image
    for key, amount in resources.items():
        side, _, resource = key.partition(".")
        amounts = container.setdefault("resources", {}).setdefault(side, {})
        earlier.setdefault("resources", {})[key] = amounts.pop(resource, REMOVE)
        amounts |= {} if amount == REMOVE else {resource: amount}
    change, stored = new_template(cluster, workload, template, "a new template", expect)
    if (after := template_id(stored)) == template_id(workload["spec"]["template"]):
        raise Refused(f"{ref_of(workload)} has those values already.")
    keys = [f"{container['name']} {key}=" for key in (*["image"] * bool(image), *resources)]
    return replace(
        change,
        check=replaced(workload, " && ".join(still_set(key, stored) for key in keys), "the change"),
        undo=("set", naming(workload) | {"container": container["name"], **earlier, "expect": after}),
    )


def still_set(key: str, template: Json) -> str:
    """A condition on one setting. The template's id would not do: a plan's earlier step may change it."""
    if setting := next((each for each in settings(template) if each.startswith(key)), ""):
        return f"{json.dumps(setting)} in result.rollout.settings"
    return f"!result.rollout.settings.exists(s, s.startsWith({json.dumps(key)}))"


def scale(cluster: Cluster, workload: Json, replicas: int, expect: int | None) -> Change:
    ref = ref_of(workload)
    if ref.kind == k.DAEMON_SET.name:
        raise Refused(f"{ref} runs one pod on each node, so it cannot be scaled.")
    before, uid = workload["spec"]["replicas"], workload["metadata"]["uid"]
    if expect not in (None, before):
        raise Refused(
            f"Nothing was changed: {ref} has {before} replicas, not the {expect} that were expected."
        )
    patch = Patch(
        cluster, path_of(cluster, workload, "scale"), uid, "/spec/replicas", before or None, replicas
    )
    patch.send(dry_run=True)
    lines = [f"{ref}: replicas {before} → {replicas}", *autoscalers(cluster, workload), *managers(workload)]
    if (
        replicas < before
        and at(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
    ):
        lines.append("The volumes of the removed pods are deleted, and no undo brings their data back.")

    def make() -> str:
        patch.send()
        return f"{ref} was scaled from {before} to {replicas}."

    undo = (
        ("scale", naming(workload) | {"replicas": before, "expect": replicas}) if replicas != before else None
    )
    check = finished(workload, f"result.rollout.replicas == {replicas}", f"the scaling to {replicas}")
    return Change(lines, uid, make, check, undo)


def naming(workload: Json) -> Json:
    ref = ref_of(workload)
    return {"namespace": ref.namespace, "name": ref.name, "kind": ref.kind}


def finished(workload: Json, condition: str, change: str) -> Json:
    """Waits for the whole rollout. The condition is false before the change, and again if someone reverts it."""
    words = f"{change} is complete and all pods are ready"
    return naming(workload) | {"until": f"{condition} && result.rollout.succeeded", "in_words": words}


def replaced(workload: Json, condition: str, change: str) -> Json | None:
    """The check of a new template. One that reaches no pod has none, since being saved proves nothing."""
    if keeps_every_pod(workload):
        return None
    if workload["kind"] == k.STATEFUL_SET.name:  # Its partition may yet be raised.
        condition += " && (result.rollout.updated > 0 || result.rollout.replicas == 0)"
    check = finished(workload, condition, change)
    if rollout(workload)["replicas"]:
        return check | {"until": f"{check['until']} && result.rollout.has_pods"}
    # True already, so it verifies nothing. It still judges the pods that an earlier step may start.
    return check | {
        "until": f"result.rollout.replicas == 0 || {check['until']}",
        "in_words": f"it has no pods, or {check['in_words']}",
    }


def keeps_every_pod(workload: Json) -> bool:
    strategy = workload["spec"].get("updateStrategy", {})
    partition = at(strategy, "rollingUpdate", "partition")
    return strategy.get("type") == "OnDelete" or bool(partition and partition >= workload["spec"]["replicas"])


def container_named(template: Json, name: str) -> Json:
    main: list[Json] = template["spec"]["containers"]
    containers = [*main, *template["spec"].get("initContainers", [])]
    name = name or at(template, "metadata", "annotations", "kubectl.kubernetes.io/default-container")
    if found := [each for each in containers if each["name"] == name] or ([] if name or main[1:] else main):
        return found[0]
    raise Refused(f"Give one of its containers: {', '.join(each['name'] for each in containers)}.")


def new_template(
    cluster: Cluster, workload: Json, template: Json, what: str, expect: str
) -> tuple[Change, Json]:
    """Returns the change, and the template as the server will fill it in."""
    ref, uid, before = ref_of(workload), workload["metadata"]["uid"], workload["spec"]["template"]
    if workload["spec"].get("paused"):
        raise Refused(f"{ref} is paused, so nothing would roll out. Resume it first.")
    if expect not in ("", template_id(before)):
        raise Refused(
            f"Nothing was changed: someone else has changed {ref}, whose template is no longer {expect}."
        )
    patch = Patch(cluster, path_of(cluster, workload), uid, "/spec/template", before, template)
    after = patch.send(dry_run=True)["spec"]["template"]
    stuck = list(stuck_pods(cluster, workload))
    lines = [
        f"{ref}: {what}",
        *(each for each in template_differences(before, after) if RESTARTED_AT not in each),
    ]
    if names := ", ".join(pod["metadata"]["name"] for pod in stuck):
        lines.append(f"It also evicts {names}: a StatefulSet never replaces a pod that is not ready.")
    if at(workload, "spec", "updateStrategy", "type") == "OnDelete":
        lines.append("Its update strategy is OnDelete, so no pod changes until someone deletes it.")
    if partition := at(workload, "spec", "updateStrategy", "rollingUpdate", "partition"):
        lines.append(f"Its partition keeps the first {partition} pod(s) as they are.")
    if at(workload, "spec", "strategy", "type") == "Recreate":
        lines.append("Its strategy is Recreate, so all its pods stop before new ones start.")

    def make() -> str:
        patch.send()
        said = [f"{ref} was changed: {what}."]
        if keeps_every_pod(workload):
            said.append("No pod was replaced: its update strategy keeps them all, so nothing is verified.")
        try:
            said.extend(unstick(cluster, workload, stuck))
        except Refused as refusal:
            said.append(
                f"The rollout may wait until someone deletes {names}, since an eviction failed: {refusal}"
            )
            if expect:  # A change's check shows what came of it, but an undo has none.
                raise RequestFailed(Result("failed", " ".join(said), partial=True)) from None
        return " ".join(said)

    change = Change(
        [*lines, *managers(workload)], f"{uid} {template_id(before)} {template_id(after)}", make, {}, None
    )
    return replace(change, untried=keeps_every_pod(workload) or not rollout(workload)["replicas"]), after


def stuck_pods(cluster: Cluster, workload: Json) -> Iterator[Json]:
    """A StatefulSet's pods that are not ready on the revision that is being left."""
    spec, ref = workload["spec"], ref_of(workload)
    if ref.kind != k.STATEFUL_SET.name or spec["updateStrategy"]["type"] != "RollingUpdate":
        return
    first = (at(spec, "updateStrategy", "rollingUpdate", "partition") or 0) + (
        at(spec, "ordinals", "start") or 0
    )
    for pod in cluster.items(k.POD, ref.namespace, labelSelector=selector_of(workload)):
        meta = pod["metadata"]
        leaving = k.revision_label(pod) == at(workload, "status", "updateRevision")
        if (
            k.owner_of(pod) == ref
            and leaving
            and not k.is_ready(pod)
            and int(meta["name"].rpartition("-")[2]) >= first
        ):
            yield pod


def unstick(cluster: Cluster, workload: Json, pods: list[Json]) -> Iterator[str]:
    cluster.renew_deadline()
    # Until its controller has seen the change, it would make the same pod again.
    while pods and not rollout(cluster.get(path_of(cluster, workload)))["observed"]:
        time.sleep(0.2)
    for pod in pods:
        evict(cluster, pod)
        yield f"{pod['metadata']['name']} was evicted."
