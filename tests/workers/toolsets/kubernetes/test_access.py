"""Credentials, RBAC and the configured namespaces, on a real control plane."""

import json
import socket
import sys
from pathlib import Path

import pytest
from kubernetes.config import incluster_config

from nod_cli.doctor.tools import check_toolsets
from tests.harness.kubernetes.control_plane import ADMIN_TOKEN
from tests.harness.kubernetes.manifests import manifest, service, workload
from tests.harness.kubernetes.tools import KubernetesTools
from tests.harness.processes import until

pytestmark = pytest.mark.slow
RBAC = Path(__file__).parents[4] / "deploy/kubernetes/rbac"


@pytest.fixture(scope="module", autouse=True)
def shops(cluster):
    for name in ("shop-eu", "shop-us", "bank"):
        cluster.namespace(name, workload(tag="crash"), service())
    until(
        lambda: (
            all(pod["status"].get("containerStatuses") for pod in cluster.pods("bank"))
            and cluster.pods("bank")
        )
    )


@pytest.fixture
def signed_in(cluster, monkeypatch, request):
    def signed_in(user, **section):
        monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig(request.node.name, user)))
        return KubernetesTools(**section)

    return signed_in


def token_of(cluster, namespace, name):
    return cluster.kubectl(f"-n {namespace} create token {name}").strip()


def doctor(tools):
    return "\n".join(f"{each.level}: {each.text}" for each in check_toolsets(tools.config))


def test_the_shipped_roles_suffice_and_the_doctor_names_what_is_missing(cluster, signed_in):
    cluster.namespace("nod")
    cluster.kubectl(f"apply -f {RBAC}/reads.yaml")
    tools = signed_in({"token": token_of(cluster, "nod", "nod-worker")}, namespaces=["shop-*"])
    until(lambda: "Nod may read" in doctor(tools))
    for tool, arguments in (
        ("diagnose", {}),
        ("changes", {}),
        ("logs", {"namespace": "shop-eu", "name": "web"}),
    ):
        result = tools.run(tool, **arguments)
        assert (result.outcome, result.incomplete) == ("ok", ""), result.text
    assert "failure" not in doctor(tools) and "lacks: patch nodes" in doctor(tools)

    cluster.kubectl(f"apply -n shop-eu -f {RBAC}/changes.yaml")
    until(lambda: "create pods/eviction in shop-us. deploy/kubernetes/rbac/changes.yaml" in doctor(tools))


def test_what_cannot_be_read_is_said_and_is_never_an_empty_list(cluster, signed_in):
    cluster.kubectl("-n bank create role some --verb=get,list --resource=deployments,services")
    cluster.kubectl("-n bank create rolebinding some --role=some --serviceaccount=bank:default")
    tools = signed_in({"token": token_of(cluster, "bank", "default")}, namespaces=["bank"])
    result = until(lambda: (found := tools.run("diagnose", namespace="bank")).outcome == "ok" and found)
    assert "Could not read pods, statefulsets" in result.incomplete and result.incomplete in result.text
    assert "0/2 available" in result.text and "Service" not in result.text
    assert "forbidden" in tools.refusal("get", kind="pods")
    assert "failure: Kubernetes (staging): To read, Nod lacks: get pods, list pods, get events" in doctor(
        tools
    )
    assert "get pods/log in bank" in doctor(tools) and "list deployments" not in doctor(tools)


def test_other_namespaces_stay_out_of_sight(signed_in):
    tools = signed_in({"token": ADMIN_TOKEN}, namespaces=["shop-*"])
    for tool, arguments in (
        ("diagnose", {}),
        ("changes", {}),
        ("get", {"kind": "pods"}),
        ("get", {"kind": "ns"}),
    ):
        text = tools.text(tool, **arguments)
        assert "shop-eu" in text and "shop-us" in text and "bank" not in text
    for tool, arguments in (
        ("diagnose", {}),
        ("changes", {}),
        ("get", {"kind": "pods"}),
        ("logs", {"name": "web"}),
    ):
        assert "outside tools.kubernetes.namespaces" in tools.refusal(tool, namespace="bank", **arguments)
    assert "outside" in tools.refusal("get", kind="ns", name="bank")


def plugin(code):
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-c", code],
        }
    }


def test_a_credential_plugin_signs_in(signed_in):
    answer = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": ADMIN_TOKEN},
    }
    assert "bank" in signed_in(plugin(f"print({json.dumps(answer)!r})")).text("get", kind="ns")


def test_a_plugin_that_fails_is_named(signed_in):
    assert "gave no credentials" in signed_in(plugin("exit(1)")).refusal("diagnose")


def test_a_plugin_that_hangs_is_given_up(signed_in):
    assert "did not answer in 1 s" in signed_in(plugin("import time; time.sleep(4)"), timeout="1s").refusal(
        "diagnose"
    )


def test_a_wrong_token_is_no_healthy_cluster(signed_in):
    assert "401" in signed_in({"token": "wrong"}).refusal("diagnose")


def test_with_no_kubeconfig_it_uses_the_cluster_that_it_runs_in(cluster, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(ADMIN_TOKEN)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.authority))
    assert "bank" in KubernetesTools().text("get", kind="ns", context="in-cluster")


def test_a_custom_resource_is_diagnosed_or_named_as_unread(cluster, tools, signed_in):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Permit", "plural": "permits"},
        "versions": [version | {"subresources": {"status": {}}}],
    }
    cluster.create(
        "", manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "permits.example.com", spec=spec)
    )
    until(lambda: tools.run("get", kind="permit").text == "No permits match.")
    conditions = {
        "expired": [{"type": "Ready", "status": "False", "reason": "Refused", "message": "token=swordfish"}],
        "settled": [{"type": "Ready", "status": "True"}, {"type": "Progressing", "status": "False"}],
        "odd": ["Ready", {"type": []}],
    }
    cluster.namespace("permits", *(manifest("example.com/v1", "Permit", name) for name in conditions))
    for name, each in conditions.items():
        path = f"/apis/example.com/v1/namespaces/permits/permits/{name}"
        item = cluster.get(path) | {"status": {"conditions": each}}
        cluster.http.put(f"{path}/status", json=item).raise_for_status()
    for about in ({}, {"name": "expired"}):
        heading, finding = tools.text("diagnose", namespace="permits", **about).splitlines()
        assert heading.startswith("1 unhealthy")
        assert finding == "Permit permits/expired: Ready=False Refused: token=[secret]"
    assert "nothing unhealthy in settled" in tools.text("diagnose", namespace="permits", name="settled")

    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        webhook = {"clientConfig": address, "conversionReviewVersions": ["v1"]}
        change = {
            "versions": [*spec["versions"], spec["versions"][0] | {"name": "v2", "storage": False}],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        }
        cluster.patch(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/permits.example.com", {"spec": change}
        )
        hurried = KubernetesTools(timeout="8s")
        text = until(lambda: "not read" in (found := hurried.text("diagnose")) and found, 30)
        assert "permits (try kubernetes_get)" in text and "Could not read" not in text

    limited = signed_in({"token": token_of(cluster, "permits", "default")})
    assert "not read: permits (forbidden)" in limited.refusal("diagnose", namespace="permits")
