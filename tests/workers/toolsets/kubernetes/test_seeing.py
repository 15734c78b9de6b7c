"""The read tools, on a real control plane."""

import json
import re

import pytest

from tests.harness.kubernetes.faults import FAULTS, cause_all, shows
from tests.harness.kubernetes.manifests import PASSWORD, manifest, service, workload
from tests.harness.kubernetes.tools import KubernetesTools
from tests.harness.processes import until
from workers.toolsets.kubernetes import cluster as requests

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def faults(cluster):
    cause_all(cluster)


@pytest.mark.parametrize("fault", FAULTS)
def test_one_call_shows_the_cause(tools, fault):
    until(lambda: shows(fault, tools.text("diagnose", namespace=fault)), 60)
    assert shows(fault, text := tools.text("diagnose", namespace=fault, name="web"))
    assert len(text) < 1000 and PASSWORD not in text


def test_the_whole_cluster_fits_and_counts_what_it_leaves_out(tools):
    text = tools.text("diagnose")
    assert text.splitlines()[1].startswith("Node node-down: Ready=Unknown")
    assert len(text) < 6000 and re.search(r"\d+ more are not explained here", text)


def test_a_healthy_workload_is_told_from_what_it_depends_on_and_from_its_neighbours(cluster, tools):
    cluster.namespace("chain", workload(), service(), workload("reports", "hungry"))
    cluster.rolled_out("chain")
    text = tools.text("diagnose", namespace="chain", name="web")
    assert "nothing unhealthy in web" in text and "OOMKilled" not in text
    assert "Also unhealthy in chain: Deployment chain/reports" in text
    cluster.create("chain", workload("db", "crash"), service("db", "db"))  # web has DB_HOST=db
    until(lambda: "2 pods like db-" in tools.text("diagnose", namespace="chain", name="web"))


def test_a_dependency_is_followed_only_into_a_permitted_namespace(cluster, tools):
    cluster.namespace("back", workload("pg", "hungry"), service("pg", "pg"), workload(tag="migrate"))
    hosts = {
        "STORE": "postgres://pg.back:80/shop",
        "QUEUE": "queue.back.svc.cluster.local",
        "SITE": "example.com",
    }
    cluster.namespace(
        "front", workload(env=[{"name": name, "value": value} for name, value in hosts.items()])
    )
    cluster.rolled_out("front")
    web = {"namespace": "front", "name": "web"}
    text = until(lambda: "OOMKilled" in (found := tools.text("diagnose", **web)) and found)
    assert "Service back/queue: a setting names it, but it does not exist" in text
    assert "back/web" not in text and "Could not read" not in text
    text = KubernetesTools(namespaces=["front"]).text("diagnose", **web)
    assert "Cannot tell" in text and "outside tools.kubernetes.namespaces" in text and "OOMKilled" not in text


def test_a_mistyped_name_is_not_healthy(tools):
    assert "Its workloads: web" in tools.refusal("diagnose", namespace="quota", name="wbe")
    assert "Check the namespace" in tools.refusal("diagnose", namespace="qouta")
    assert "no namespace qouta" in tools.refusal("changes", namespace="qouta")
    assert "no namespace qouta" in tools.refusal("get", kind="pods", namespace="qouta")
    assert "Did you mean pods?" in tools.refusal("get", kind="podz")


def test_changes_show_the_deletions_that_leave_a_trace(cluster, tools):
    held = manifest("v1", "ConfigMap", "held")
    held["metadata"]["finalizers"] = ["example.com/backup"]
    cluster.rolled_out(cluster.namespace("removals", workload(), workload("cart"), held))
    cluster.rolled_out("removals", "deployment/cart")
    cluster.kubectl("-n removals scale deployment/web --replicas=0")
    cluster.kubectl("-n removals delete deployment/cart configmap/held --wait=false")
    until(lambda: not cluster.pods("removals"), 60)
    text = tools.text("changes", namespace="removals")
    assert re.findall(r"(\S+) was probably deleted", text) == ["removals/cart"]
    assert "removals/held deleted, and waits for example.com/backup" in text and "cannot be complete" in text


def test_changes_come_with_diffs_and_no_secret(cluster, tools):
    cluster.namespace("edits", workload(), manifest("v1", "ConfigMap", "site", data={"mode": "a"}))
    for command in (
        "set env deployment/web DB_PASSWORD=swordfish LOG_LEVEL=debug",
        "rollout restart deployment/web",
    ):
        cluster.rolled_out("edits")
        cluster.kubectl(f"-n edits {command}")
    cluster.rolled_out("edits")
    until(lambda: "Found no change" in tools.text("changes", namespace="edits", window="1s"))
    cluster.kubectl("-n edits patch configmap site -p", '{"data": {"mode": "b"}}')
    text = tools.text("changes", namespace="edits")
    assert (
        "env[LOG_LEVEL].value: info → debug" in text
        and "env[DB_PASSWORD].value: a hidden part differs" in text
    )
    assert "revision 3 by kubectl-rollout: restarted" in text
    assert "ConfigMap edits/site edited by kubectl-patch, which has set data.mode" in text
    assert "swordfish" not in text and PASSWORD not in text
    assert "Revision 1 → 2" in tools.text("diagnose", namespace="edits", name="web")

    cluster.kubectl("-n edits rollout undo deployment/web --to-revision=1")
    text = until(
        lambda: "back to an earlier" in (found := tools.text("changes", namespace="edits")) and found
    )
    times = {number: time for time, number in re.findall(r"(\S+ \S+) \(.*, revision (\d)", text)}
    assert times["4"] > times["3"]  # though its ReplicaSet is the oldest


def test_no_read_shows_a_secret(cluster, tools):
    cluster.namespace("leaks", manifest("v1", "Secret", "db", stringData={"password": PASSWORD}))
    cluster.kubectl("-n leaks apply -f -", input=json.dumps(workload(tag="leaky")))
    until(lambda: "login as shop with [secret]" in tools.text("diagnose", namespace="leaks"))
    texts = [tools.text("logs", namespace="leaks", name="web")]
    for kind in ("deploy", "rs", "Pod"):
        texts.append(listed := tools.text("get", kind=kind, namespace="leaks"))
        texts.append(tools.text("get", kind=kind, namespace="leaks", name=listed.splitlines()[2].split()[0]))
    assert PASSWORD not in "".join(texts) and '"DB_PASSWORD", "value": "[secret]"' in texts[-1]
    for kind in ("secrets", " Secret", "secrets."):
        for named in ({}, {"name": "db"}):
            assert tools.refusal("get", kind=kind, namespace="leaks", **named) == "Nod never reads Secrets."


def test_a_custom_kind_comes_in_pages(cluster, tools, monkeypatch):
    monkeypatch.setattr(requests, "PAGE", 7)
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    columns = [
        {"name": name, "type": "string", "jsonPath": f".spec.{name.lower()}"} for name in ("Size", "Password")
    ]
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": schema,
        "additionalPrinterColumns": columns,
    }
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Queue", "plural": "queues"},
        "versions": [version],
    }
    cluster.create(
        "", manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "queues.example.com", spec=spec)
    )
    until(lambda: tools.run("get", kind="queue").text == "No queues match.")
    settings = {"size": "big", "password": PASSWORD}
    cluster.namespace(
        "queues", *(manifest("example.com/v1", "Queue", f"q{n:02}", spec=settings) for n in range(60))
    )
    first, second = (tools.run("get", kind="queues.example.com", page=page) for page in (1, 2))
    assert first.incomplete and "go on with page 2" in first.text and not second.incomplete
    assert re.findall(r"queues \| q(\d+) \| big \| \[secret\]", first.text + second.text) == [
        f"{n:02}" for n in range(60)
    ]
    assert PASSWORD not in tools.text("get", kind="Queue", namespace="queues", name="q00")
    assert "(2 pods)" in tools.text("diagnose", namespace="crash-loop") and "unhealthy" in tools.text(
        "diagnose"
    )


def test_one_fatal_line_among_thousands_is_found(cluster, tools):
    lines = [f"INFO served order {number}" for number in range(3000)]
    cluster.kubelet.logs["noisy"] = [*lines[:100], "FATAL the disk is full", *lines[100:]]
    cluster.rolled_out(cluster.namespace("noisy", workload(replicas=6)))
    result = tools.run("logs", namespace="noisy", name="web")
    assert "FATAL the disk is full" in result.text and len(result.text) < 1000
    assert "Only 5 of 6 pods" in result.incomplete
    assert "served" not in tools.text("logs", namespace="noisy", name="web", search="Disk")
    assert "It has app" in tools.refusal("logs", namespace="noisy", name="web", container="ap")
    assert "has started" in tools.refusal("logs", namespace="registry-login", name="web")
