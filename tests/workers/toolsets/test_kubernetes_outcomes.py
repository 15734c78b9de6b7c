"""What a proxy in front of the API server answers may leave a write's outcome unknown."""

from types import SimpleNamespace

import httpx
import pytest

from nod.config.tools import KubernetesConfig
from workers.tools.tool import Context
from workers.toolsets.kubernetes.cluster import Cluster, Refused


@pytest.mark.parametrize(
    ("status", "dry_run", "outcome"),
    [(408, False, "unknown"), (500, False, "unknown"), (408, True, "failed"), (409, False, "failed")],
)
def test_a_write_fails_only_if_it_surely_had_no_effect(status, dry_run, outcome):
    cluster = Cluster(KubernetesConfig(), "", Context("c"))
    transport = httpx.MockTransport(lambda request: httpx.Response(status))
    with httpx.Client(base_url="http://127.0.0.1", transport=transport) as http:
        cluster.credentials = SimpleNamespace(http=http, server_name="")
        with pytest.raises(Refused) as raised:
            cluster.write("PATCH", "/a", [], dry_run=dry_run)
    assert raised.value.result.outcome == outcome
