"""Who else manages a workload, and so may revert a change to it."""

from collections.abc import Iterator

from nod.data import Json
from workers.toolsets.kubernetes import kinds as k
from workers.toolsets.kubernetes.cluster import Cluster, Refused


def managers(workload: Json) -> Iterator[str]:
    meta, ref = workload["metadata"], k.ref_of(workload)
    labels, notes = meta.get("labels", {}), meta.get("annotations", {})
    application, _, tracked = notes.get("argocd.argoproj.io/tracking-id", "").partition(":")
    by_argo = any(each.get("manager", "").startswith("argocd") for each in meta.get("managedFields", []))
    # The annotation can be copied from another object, and charts set the older label too.
    if tracked == f"apps/{ref.kind}:{ref.namespace}/{ref.name}" or by_argo:
        name = application or labels.get("app.kubernetes.io/instance", "unknown")
        yield f"Argo CD manages it (application {name}), and may revert this within seconds. Change Git too."
    flux = labels.get("kustomize.toolkit.fluxcd.io/name") or labels.get("helm.toolkit.fluxcd.io/name")
    if flux and notes.get("kustomize.toolkit.fluxcd.io/reconcile") != "disabled":
        yield f"Flux manages it ({flux}), and may revert this when it next reconciles. Change Git too."
    if release := notes.get("meta.helm.sh/release-name"):
        yield f"Helm manages it (release {release}), and its next upgrade may revert this."
    if owner := k.controller_of(workload):
        yield f"The {owner['kind']} {owner['name']} controls it, and may revert this at once."


def autoscalers(cluster: Cluster, workload: Json) -> Iterator[str]:
    ref = k.ref_of(workload)
    try:
        found = list(cluster.items(k.AUTOSCALER, ref.namespace))
    except Refused:
        yield "Nod cannot tell whether an autoscaler would revert this: it could not list them."
        return
    for each in found:
        spec = each["spec"]
        if (spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"]) == (ref.kind, ref.name):
            bounds = f"{spec.get('minReplicas', 1)} to {spec['maxReplicas']}"
            yield f"The autoscaler {each['metadata']['name']} sets its replicas ({bounds}), and may revert this."
