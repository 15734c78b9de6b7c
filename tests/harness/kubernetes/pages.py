"""Faults whose symptom is far from their cause. Each returns the labels that kube-prometheus gives its alert."""

from tests.harness.kubernetes.kubelet import now
from tests.harness.kubernetes.manifests import manifest, service, workload
from tests.harness.processes import until

EXPORTER = {
    "job": "kube-state-metrics",
    "container": "kube-state-metrics",
    "pod": "kube-state-metrics-5d6885d89-x7k2p",
    "service": "kube-state-metrics",
}


def pod_in(cluster, namespace, text):
    """Waits for a pod whose status has this text, and returns its name."""
    found = until(lambda: [pod for pod in cluster.pods(namespace) if text in str(pod["status"])], 60)
    return found[0]["metadata"]["name"]


def warned(cluster, namespace, reason):
    until(
        lambda: cluster.get(f"/api/v1/namespaces/{namespace}/events", fieldSelector=f"reason={reason}")[
            "items"
        ],
        60,
    )


def broken_by_a_rollout(cluster, namespace, tag="missing"):
    cluster.rolled_out(cluster.namespace(namespace, workload()))
    cluster.kubectl(f"-n {namespace} set image deployment/web app=shop/web:{tag}")
    pod_in(cluster, namespace, f"shop/web:{tag}")
    return EXPORTER | {"alertname": "KubeDeploymentRolloutStuck", "namespace": namespace, "deployment": "web"}


def crash_looping(cluster, namespace):
    pod = pod_in(cluster, namespace, "CrashLoopBackOff")
    return {"alertname": "KubePodCrashLooping", "job": "kube-state-metrics", "container": "app", "pod": pod}


def database_elsewhere(cluster, namespace):
    """The database, in another namespace, runs out of memory."""
    data = cluster.namespace(
        f"{namespace}-data", workload("pg", "hungry", "StatefulSet", 1), service("pg", "pg")
    )
    pod_in(cluster, data, "OOMKilled")
    cluster.kubelet.logs[namespace] = [
        "INFO starting",
        "FATAL the store is not reachable: connection refused",
    ]
    cluster.namespace(namespace, workload(tag="crash", env=[{"name": "STORE", "value": f"pg.{data}.svc:80"}]))
    return crash_looping(cluster, namespace)


def orphaned_webhook(cluster, namespace):
    """A policy engine was uninstalled, and its webhook was left."""
    cluster.namespace(namespace, workload())
    cluster.rolled_out(namespace)
    hook = {
        "name": "validate.policy.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "policy", "name": "engine"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        ],
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    cluster.create("", manifest(*kind, "old-policies", webhooks=[hook]))
    probe = manifest("v1", "Pod", "probe", spec={"containers": [{"name": "app", "image": "probe"}]})
    path = f"/api/v1/namespaces/{namespace}/pods?dryRun=All"
    until(lambda: cluster.http.post(path, json=probe).is_error)
    cluster.kubectl(f"-n {namespace} delete pods --all")
    warned(cluster, namespace, "FailedCreate")
    return EXPORTER | {"alertname": "KubeDeploymentReplicasMismatch", "deployment": "web"}


def edited_settings(cluster, namespace):
    """Someone edits a ConfigMap, and the pods that next start crash. There is no rollout."""
    settings = manifest("v1", "ConfigMap", "settings", data={"POOL_SIZE": "20", "MODE": "live"})
    cluster.namespace(
        namespace, settings, workload(tag="crash", envFrom=[{"configMapRef": {"name": "settings"}}])
    )
    cluster.kubelet.logs[namespace] = ["INFO starting", "panic: runtime error: integer divide by zero"]
    labels = crash_looping(cluster, namespace)
    created = cluster.get(f"/api/v1/namespaces/{namespace}/configmaps/settings")["metadata"][
        "creationTimestamp"
    ]
    until(lambda: now() > created)
    cluster.kubectl(
        f"-n {namespace} patch configmap settings -p",
        '{"data": {"POOL_SIZE": "0", "API_TOKEN": "open sesame"}}',
    )
    return labels


def preempted(cluster, namespace):
    """Another team's job has a higher priority, and takes the whole node."""
    pool = {"pool": namespace}
    cluster.kubelet.add_node(f"{namespace}-node", pool, [{"key": "pool", "effect": "NoSchedule"}])
    place = {"nodeSelector": pool, "tolerations": [{"key": "pool", "operator": "Exists"}]}
    cluster.namespace(namespace, workload(pod=place))
    cluster.rolled_out(namespace)
    cluster.create("", manifest("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000))
    greedy = {"pod": place | {"priorityClassName": "urgent"}, "resources": {"requests": {"cpu": "64"}}}
    cluster.namespace(f"{namespace}-batch", workload("training", replicas=1, **greedy))
    cluster.rolled_out(f"{namespace}-batch", "deployment/training")
    pod = pod_in(cluster, namespace, "Unschedulable")
    return {"alertname": "KubePodNotReady", "job": "kube-state-metrics", "pod": pod}


def held_by_a_finalizer(cluster, namespace):
    """A StatefulSet cannot replace a pod, because a backup tool that is gone never lets go of it."""
    cluster.namespace(namespace, workload("queue", kind="StatefulSet"))
    cluster.rolled_out(namespace, "statefulset/queue")
    path = f"/api/v1/namespaces/{namespace}/pods/queue-1"
    cluster.patch(path, {"metadata": {"finalizers": ["backup.example/snapshot"]}})
    cluster.kubectl(f"-n {namespace} delete pod queue-1 --wait=false")
    cluster.patch(f"{path}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    sets = f"/apis/apps/v1/namespaces/{namespace}/statefulsets/queue"
    until(lambda: cluster.get(sets)["status"].get("readyReplicas") == 1)
    return EXPORTER | {"alertname": "KubeStatefulSetReplicasMismatch", "statefulset": "queue"}
