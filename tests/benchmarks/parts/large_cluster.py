"""One diagnosis of a cluster with 5,000 pods."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.figures import figure
from tests.benchmarks.machine import megabytes
from tests.benchmarks.places import ROOT
from tests.harness.kubernetes.control_plane import MISSING, WHY_SKIPPED, ControlPlane
from tests.harness.kubernetes.manifests import service, workload
from tests.harness.kubernetes.tools import KubernetesTools

REPLICAS, FAULTY = 20, ("crash", "hungry", "missing", "unready", "deadlock")


def measure(model, quick):
    assert not MISSING, WHY_SKIPPED
    workloads, nodes = 25 if quick else 250, [f"node-{number}" for number in range(50)]
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder), nodes) as cluster:
        for number in range(workloads):
            namespace, name = f"team-{number // 10}", f"app-{number}"
            tag = FAULTY[number // 10 % len(FAULTY)] if number % 10 == 0 else "1.0"
            objects = (
                workload(name, tag, replicas=REPLICAS, pod={"nodeName": nodes[number % 50]}),
                service(name, name),
            )
            (cluster.create if number % 10 else cluster.namespace)(namespace, *objects)
        healthy, deadline = (
            sum(number % 10 > 0 for number in range(workloads)) * REPLICAS,
            time.monotonic() + 1800,
        )
        while len(cluster.kubelet.reported) < workloads * REPLICAS or available(cluster) < healthy:
            assert time.monotonic() < deadline, "the pods did not start"
            time.sleep(5)
        argv = [sys.executable, "-m", __name__]
        runs = [json.loads(subprocess.check_output(argv, env=cluster.env, cwd=ROOT)) for _ in range(3)]
    seconds, grown, texts = zip(*runs, strict=True)
    assert all(f"({workloads * REPLICAS:,} pods)" in text and "OOMKilled" in text for text in texts), texts
    return {
        "figures": [
            figure(f"A diagnosis of {workloads * REPLICAS:,} pods", median(seconds), "s", "at most", 5),
            figure("The memory that it adds, the client's import included", max(grown), "MB", "at most", 100),
            figure("Its result", max(map(len, texts)) / 4, "tokens", "at most", 1500),
        ]
    }


def available(cluster):
    return sum(
        each["status"].get("availableReplicas", 0)
        for each in cluster.get("/apis/apps/v1/deployments")["items"]
    )


if __name__ == "__main__":  # a process of its own, so that its peak is the diagnosis's
    before, tools, began = megabytes("self"), KubernetesTools(), time.monotonic()
    result = tools.run("diagnose")
    assert (result.outcome, result.incomplete) == ("ok", ""), result.text
    print(json.dumps([time.monotonic() - began, megabytes("self", "VmHWM") - before, result.text]))
