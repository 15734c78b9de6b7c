"""Import both into a conftest.py. Each module gets a control plane of its own."""

import pytest

from tests.harness.kubernetes.control_plane import MISSING, WHY_SKIPPED, ControlPlane
from tests.harness.kubernetes.tools import KubernetesTools


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if MISSING:
        pytest.skip(WHY_SKIPPED)
    with ControlPlane(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def tools(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    return KubernetesTools()
