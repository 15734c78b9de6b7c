"""Kinds of fault, each with the words that show its cause.

The kinds follow the alerts of the kube-prometheus runbooks and the Kubernetes manual's pages on debugging pods
and Services. The manifests are our own.
"""

import re
from typing import NamedTuple

from tests.harness.kubernetes.manifests import autoscaler, budget, manifest, service, template, workload


class Fault(NamedTuple):
    cause: tuple[str, ...]  # patterns, all of which must be found
    objects: list
    then: str = ""  # a kubectl command, once the objects have rolled out
    labels: dict | None = None  # of the namespace


def variable(source, name, key):
    return [{"name": "SETTING", "valueFrom": {source: {"name": name, "key": key}}}]


def volume(**source):
    return {"volumes": [{"name": "data", **source}]}


CLAIM = {
    "accessModes": ["ReadWriteOnce"],
    "storageClassName": "fast",
    "resources": {"requests": {"storage": "1Gi"}},
}
APART = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
ANTI_AFFINITY = {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}
ROUTE = {
    "path": "/",
    "pathType": "Prefix",
    "backend": {"service": {"name": "web-v2", "port": {"number": 80}}},
}
JOB = {"backoffLimit": 0, "template": template(tag="migrate", pod={"restartPolicy": "Never"})}
DENY_ALL = {"podSelector": {}, "policyTypes": ["Ingress"]}
SMALL = {"limits": [{"type": "Container", "max": {"memory": "100Mi"}}]}

FAULTS = {
    "bad-image": Fault(
        ("web:missing", "not found"), [workload()], "set image deployment/web app=shop/web:missing"
    ),
    "registry-login": Fault(("401 Unauthorized",), [workload(tag="private")]),
    "crash-loop": Fault(("db-old:5432: connection refused",), [workload(tag="crash")]),
    "out-of-memory": Fault(("OOMKilled", "128Mi"), [workload(tag="hungry")]),
    "bad-command": Fault(("/app/serve: no such file",), [workload(tag="no-program")]),
    "liveness-probe": Fault(("Liveness probe failed",), [workload(tag="deadlock")]),
    "readiness-probe": Fault(("Readiness probe failed", "503"), [workload(tag="unready"), service()]),
    "init-container": Fault(
        ("migration 42 failed",),
        [workload(pod={"initContainers": [{"name": "setup", "image": "shop/db:migrate"}]})],
    ),
    "missing-secret": Fault(
        ('secret "db" not found',), [workload(env=variable("secretKeyRef", "db", "url"))]
    ),
    "missing-key": Fault(
        ("couldn't find key mode",),
        [
            manifest("v1", "ConfigMap", "settings"),
            workload(env=variable("configMapKeyRef", "settings", "mode")),
        ],
    ),
    "missing-volume": Fault(
        ('configmap "site" not found',), [workload(pod=volume(configMap={"name": "site"}))]
    ),
    "no-pod-address": Fault(("failed to assign an IP",), [workload(tag="no-network")]),
    "evicted": Fault(
        ("low on resource: ephemeral-storage",),
        [manifest("v1", "Pod", "web", spec=template(tag="fills-disk")["spec"])],
    ),
    "too-big": Fault(("Insufficient cpu",), [workload(resources={"requests": {"cpu": "500"}})]),
    "node-selector": Fault(
        ("node affinity/selector", "ssd"), [workload(pod={"nodeSelector": {"disk": "ssd"}})]
    ),
    "taint": Fault(("untolerated taint",), [workload(pod={"nodeSelector": {"pool": "gpu"}})]),
    "anti-affinity": Fault(("anti-affinity rules",), [workload(replicas=3, pod=ANTI_AFFINITY)]),
    "storage-class": Fault(
        ('"fast" not found',),
        [
            manifest("v1", "PersistentVolumeClaim", "data", spec=CLAIM),
            workload(pod=volume(persistentVolumeClaim={"claimName": "data"})),
        ],
    ),
    "quota": Fault(
        ("exceeded quota",),
        [manifest("v1", "ResourceQuota", "small", spec={"hard": {"pods": "0"}}), workload()],
    ),
    "limit-range": Fault(
        ("maximum memory usage",), [manifest("v1", "LimitRange", "small", spec=SMALL), workload()]
    ),
    "pod-security": Fault(
        ("violates PodSecurity",),
        [workload(pod={"hostNetwork": True})],
        labels={"pod-security.kubernetes.io/enforce": "baseline"},
    ),
    "service-account": Fault(('"runner" not found',), [workload(pod={"serviceAccountName": "runner"})]),
    "service-selector": Fault(("webb",), [workload(), service(app="webb")]),
    "service-port": Fault(("9090", "8080"), [workload(), service(port=9090)]),
    "scaled-to-zero": Fault(
        ("0/0|replicas: 0",), [workload(), service()], "scale deployment/web --replicas=0"
    ),
    "ingress-backend": Fault(
        ("web-v2",),
        [
            workload(),
            service(),
            manifest(
                "networking.k8s.io/v1", "Ingress", "web", spec={"rules": [{"http": {"paths": [ROUTE]}}]}
            ),
        ],
    ),
    "network-policy": Fault(
        ("lockdown",),
        [workload(), service(), manifest("networking.k8s.io/v1", "NetworkPolicy", "lockdown", spec=DENY_ALL)],
    ),
    "autoscaler-metrics": Fault(("FailedGetResourceMetric",), [workload(), autoscaler()]),
    "disruption-budget": Fault(("InsufficientPods",), [workload(), budget(minAvailable=3)]),
    "failed-job": Fault(("migration 42 failed",), [manifest("batch/v1", "Job", "web", spec=JOB)]),
    "stuck-statefulset": Fault(
        ("db-old:5432: connection refused",),
        [workload(kind="StatefulSet")],
        "set image statefulset/web app=shop/web:crash",
    ),
    "daemonset-crash": Fault(("OOMKilled",), [workload(kind="DaemonSet", tag="hungry")]),
    "node-down": Fault(("stopped posting node status",), [workload(pod={"nodeName": "node-down"})]),
}


def shows(fault, text):
    """YAML folds long lines and escapes quotes, which does not hide a cause."""
    plain = " ".join(text.replace("''", "'").replace('\\"', '"').split())
    return all(re.search(pattern, plain) for pattern in FAULTS[fault].cause)


def cause_all(cluster):
    """Each fault gets the namespace of its name. The controllers take a few seconds more to report them."""
    gpu, gone = ({"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/unreachable"))
    cluster.kubelet.add_node("node-gpu", {"pool": "gpu"}, [gpu])
    cluster.kubelet.add_node("node-down", taints=[gone])
    for name, fault in FAULTS.items():
        cluster.namespace(name, *fault.objects, labels=fault.labels)
    for name, fault in FAULTS.items():
        if fault.then:
            cluster.rolled_out(name, f"{fault.objects[0]['kind']}/web")
            cluster.kubectl(f"-n {name} {fault.then}")
    # This is what the node controller, which is off, reports of a node that has gone silent.
    cluster.rolled_out("node-down")
    silent = {
        "status": "Unknown",
        "reason": "NodeStatusUnknown",
        "message": "Kubelet stopped posting node status.",
    }
    cluster.patch("/api/v1/nodes/node-down/status", {"status": {"conditions": [{"type": "Ready"} | silent]}})
    for pod in cluster.pods("node-down"):
        path = f"/api/v1/namespaces/node-down/pods/{pod['metadata']['name']}/status"
        cluster.patch(path, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
