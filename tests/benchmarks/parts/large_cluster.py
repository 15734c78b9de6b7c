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
from tests.harness.kubernetes.crowd import REPLICAS, fill
from tests.harness.kubernetes.tools import KubernetesTools


def measure(model, quick):
    assert not MISSING, WHY_SKIPPED
    workloads, nodes = 25 if quick else 250, [f"node-{number}" for number in range(50)]
    with (
        tempfile.TemporaryDirectory() as folder,
        ControlPlane(Path(folder), nodes, controllers=False) as cluster,
    ):
        fill(cluster, workloads)
        argv = [sys.executable, "-m", __name__]
        runs = [
            json.loads(subprocess.check_output(argv, env=cluster.env, cwd=ROOT, timeout=120))
            for _ in range(3)
        ]
    seconds, grown, texts = zip(*runs, strict=True)
    assert all(f"({workloads * REPLICAS:,} pods)" in text and "OOMKilled" in text for text in texts), texts
    return {
        "figures": [
            figure(f"A diagnosis of {workloads * REPLICAS:,} pods", median(seconds), "s", "at most", 5),
            figure("The memory that it adds, the client's import included", max(grown), "MB", "at most", 100),
            figure("Its result", max(map(len, texts)) / 4, "tokens", "at most", 1500),
        ]
    }


if __name__ == "__main__":  # a process of its own, so that its peak is the diagnosis's
    before, tools, began = megabytes("self"), KubernetesTools(), time.monotonic()
    result = tools.run("diagnose")
    assert (result.outcome, result.incomplete) == ("ok", ""), result.text
    print(json.dumps([time.monotonic() - began, megabytes("self", "VmHWM") - before, result.text]))
