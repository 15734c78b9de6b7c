"""Fills a cluster that has no controllers, by writing what they and the kubelets would have written."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tests.harness.kubernetes.kubelet import now
from tests.harness.kubernetes.manifests import manifest, service, workload

REPLICAS, PER_NAMESPACE = 20, 10
FAULTY = ("crash", "hungry", "missing", "unready", "deadlock")
HASH, CONTROLLER = "5d6885d89", "kube-controller-manager"
SECONDS_FOR_EACH = 3  # workload, which is many times what a quiet machine needs


def fill(cluster, workloads):
    """The first Deployment of each namespace is faulty."""
    deadline = time.monotonic() + 30 + workloads * SECONDS_FOR_EACH
    for number in range(0, workloads, PER_NAMESPACE):
        cluster.create("", manifest("v1", "Namespace", namespace := f"team-{number // PER_NAMESPACE}"))
        cluster.create(namespace, manifest("v1", "ServiceAccount", "default"))
    with ThreadPoolExecutor(3) as pool:  # an error cancels those that have not begun
        list(pool.map(partial(deploy, cluster, deadline), range(workloads)))


def deploy(cluster, deadline, number):
    assert time.monotonic() < deadline, f"the API server is too slow: it took only {number * REPLICAS} pods"
    team, place = divmod(number, PER_NAMESPACE)
    namespace, name, ready = f"team-{team}", f"app-{number}", REPLICAS if place else 0
    apps, pods = (f"{root}/namespaces/{namespace}" for root in ("/apis/apps/v1", "/api/v1"))
    counts = {
        "observedGeneration": 1,
        "replicas": REPLICAS,
        "readyReplicas": ready,
        "availableReplicas": ready,
    }
    cluster.create(namespace, service(name, name))

    wanted = workload(name, "1.0" if place else FAULTY[team % len(FAULTY)], replicas=REPLICAS)
    deployment = write(cluster, "POST", f"{apps}/deployments", wanted, "kubectl")
    report(cluster, f"{apps}/deployments", deployment, counts | {"updatedReplicas": REPLICAS}, CONTROLLER)

    template = wanted["spec"]["template"]
    labels = template["metadata"]["labels"] | {"pod-template-hash": HASH}
    template["metadata"]["labels"] = labels
    wanted["kind"], wanted["metadata"] = "ReplicaSet", owned_by(deployment, labels, name=f"{name}-{HASH}")
    wanted["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "1"}
    replica_set = write(cluster, "POST", f"{apps}/replicasets", wanted, CONTROLLER)
    report(cluster, f"{apps}/replicasets", replica_set, counts, CONTROLLER)

    for replica in range(REPLICAS):
        node = cluster.nodes[(number * REPLICAS + replica) % len(cluster.nodes)]
        metadata = owned_by(replica_set, labels, generateName=f"{name}-{HASH}-")
        wanted = {"metadata": metadata, "spec": template["spec"] | {"nodeName": node}}
        pod = write(cluster, "POST", f"{pods}/pods", wanted, CONTROLLER)
        report(cluster, f"{pods}/pods", pod, full_status(cluster, pod), "kubelet")


def owned_by(owner, labels, **naming):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return naming | {"labels": labels, "ownerReferences": [reference]}


def full_status(cluster, pod):
    """Adds what a real kubelet reports and no diagnosis needs, so that the pod has its real size."""
    status = (
        pod["status"] | cluster.kubelet.status(pod) | {"hostIP": "10.0.0.4", "hostIPs": [{"ip": "10.0.0.4"}]}
    )
    status["conditions"] += [
        {"type": kind, "status": "True", "lastTransitionTime": now()}
        for kind in ("PodReadyToStartContainers", "Initialized", "PodScheduled")
    ]
    for each, spec in zip(status["containerStatuses"], pod["spec"]["containers"], strict=True):
        each |= {
            "containerID": f"containerd://{'c' * 64}",
            "imageID": f"{spec['image']}@sha256:{'d' * 64}",
            "started": "running" in each["state"],
            "resources": spec["resources"],
            "allocatedResources": spec["resources"]["requests"],
            "volumeMounts": [
                {key: mount[key] for key in ("name", "mountPath")} for mount in spec["volumeMounts"]
            ],
        }
    return status


def report(cluster, collection, item, status, manager):
    write(
        cluster, "PUT", f"{collection}/{item['metadata']['name']}/status", item | {"status": status}, manager
    )


def write(cluster, method, path, item, manager):
    answer = cluster.http.request(method, path, json=item, params={"fieldManager": manager})
    assert answer.is_success, answer.text
    return answer.json()
