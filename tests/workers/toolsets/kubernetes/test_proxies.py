"""What a proxy before the API server says is no answer of the cluster's."""

import json

import pytest

from nod.config.tools import KubernetesConfig
from nod_demo.http_server import HttpServer, Response
from workers.tools.tool import Context
from workers.toolsets.kubernetes import kinds
from workers.toolsets.kubernetes.cluster import Cluster, Refused


def test_only_the_api_servers_own_404_means_that_an_object_is_gone(tmp_path, monkeypatch):
    bodies = [
        b"404 page not found",
        json.dumps({"kind": "Status", "reason": "NotFound", "message": "No."}).encode(),
    ]
    (server := HttpServer(0, lambda _: Response(404, "application/json", bodies.pop()))).start()
    config = {
        "current-context": "a",
        "clusters": [{"name": "a", "cluster": {"server": server.url}}],
        "users": [{"name": "a", "user": {"token": "not-a-real-token"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    try:
        cluster = Cluster(KubernetesConfig(namespaces=["shop"]), "a", Context("c"))
        assert cluster.find(kinds.POD, "shop", "web") is None
        with pytest.raises(Refused, match="404"):
            cluster.find(kinds.POD, "shop", "web")
    finally:
        server.stop()
