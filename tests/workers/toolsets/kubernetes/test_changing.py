"""The change tools, on a real control plane, with no more rights than the shipped roles give."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from nod.config.conditions import ConditionFailed, holds
from nod.errors import InvalidArguments
from tests.harness.kubernetes.manifests import PASSWORD, autoscaler, budget, manifest, template, workload
from tests.harness.kubernetes.tools import KubernetesTools
from tests.harness.processes import until
from workers.tools.tool import CannotCompute, Context

pytestmark = pytest.mark.slow
RBAC = Path(__file__).parents[4] / "deploy/kubernetes/rbac"


@pytest.fixture(scope="module")
def limited(cluster):
    cluster.namespace("nod")
    cluster.kubectl(f"apply -f {RBAC}/reads.yaml -f {RBAC}/drains.yaml")
    return cluster.write_kubeconfig(
        "nod", {"token": cluster.kubectl("-n nod create token nod-worker").strip()}
    )


@pytest.fixture
def tools(limited, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(limited))
    return KubernetesTools(drain_timeout="6s")


@pytest.fixture
def shop(cluster):
    """Makes a namespace with these objects, and returns the arguments that name its workload."""

    def shop(*objects):
        name = f"shop-{len(cluster.get('/api/v1/namespaces')['items'])}"
        cluster.namespace(name, *objects)
        cluster.kubectl(f"apply -n {name} -f {RBAC}/changes.yaml")
        cluster.rolled_out(name, f"{objects[0]['kind']}/web")
        return {"namespace": name, "name": "web"}

    return shop


def passes(tools, check):
    """True, False, or None if it cannot tell."""
    result = json.loads(tools.all[check["tool"]].run(check["arguments"], Context("")).text)
    with suppress(ConditionFailed):
        return holds(check["until"], {"result": result}, "result")


def approve(tools, tool, arguments):
    """Runs it as a tap does, and waits for its check, which must have been false. Returns its undo."""
    tool = tools.all.get(tool) or tools[tool]
    preview, check, undo = tool.preview(arguments), tool.own_check(arguments), tool.undo(arguments)
    assert preview.ok and PASSWORD not in f"{preview}{check}{undo}", preview.text
    assert passes(tools, check) is False
    result = tool.run(arguments, Context("", shown=preview))
    assert result.outcome == "ok", result.text
    until(lambda: passes(tools, check), 60)
    return undo


def images(cluster, web):
    return sorted(pod["spec"]["containers"][0]["image"] for pod in cluster.pods(web["namespace"]))


def kubectl(cluster, web, words, *more):
    return cluster.kubectl(f"-n {web['namespace']} {words}", *more)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_rollback_looks_past_a_restart_and_waits_for_every_pod(cluster, tools, shop, kind):
    web = shop(workload(kind=kind))
    kubectl(cluster, web, f"set image {kind}/web app=shop/web:crash")
    until(lambda: "CrashLoopBackOff" in tools.text("diagnose", **web))
    assert tools["restart"].undo(web) is None
    tools.text("restart", **web)
    until(lambda: "revision 3" in (text := tools.text("diagnose", **web)) and "CrashLoopBackOff" in text)
    assert (
        "back to revision 1\ncontainers[app].image: shop/web:crash → shop/web:1.0"
        in tools["rollback"].preview(web).text
    )
    undo = approve(tools, "rollback", web)
    until(lambda: images(cluster, web) == ["shop/web:1.0"] * 2)
    assert kubectl(cluster, web, f"get {kind}/web -o jsonpath={{..env[1].value}}") == PASSWORD
    assert tools.all[undo["tool"]].run(undo["arguments"], Context("")).outcome == "ok"
    until(lambda: "shop/web:crash" in images(cluster, web))


def test_each_undo_puts_back_just_what_was_there(cluster, tools, shop):
    web = shop(workload())
    before = kubectl(cluster, web, "get deployment/web -o jsonpath={.spec}")
    for tool, arguments in (
        ("set", {"image": "shop/web:2.0", "resources": {"limits.memory": "1024Mi", "limits.cpu": "1"}}),
        ("scale", {"replicas": 0}),
        ("scale", {"replicas": 3}),
    ):
        undo = approve(tools, tool, web | arguments)
        assert kubectl(cluster, web, "get deployment/web -o jsonpath={.spec}") != before
        approve(tools, undo["tool"], undo["arguments"])
        assert kubectl(cluster, web, "get deployment/web -o jsonpath={.spec}") == before


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_a_check_fails_on_failing_pods_and_cannot_tell_of_slow_ones(cluster, tools, shop, kind):
    for tag, verdict in (("crash", False), ("unready", None)):
        arguments = (web := shop(workload(kind=kind))) | {"image": f"shop/web:{tag}"}
        check = tools["set"].own_check(arguments)
        tools.text("set", **arguments)
        until(lambda web=web, tag=tag: f"app (shop/web:{tag})" in tools.text("diagnose", **web))
        assert passes(tools, check) is verdict
    until(lambda: passes(KubernetesTools(rollout_timeout="2s"), check) is False)


def test_a_colleagues_release_does_not_verify_the_values_that_it_replaced(cluster, tools, shop):
    web = shop(workload())
    for arguments, colleague in (
        ({"image": "shop/web:crash"}, "set image deployment/web app=shop/web:3.0"),
        ({"resources": {"limits.memory": "1024Mi"}}, "set resources deployment/web --limits=memory=2Gi"),
        ({"resources": {"limits.memory": "none"}}, "set resources deployment/web --limits=memory=3Gi"),
    ):
        check = tools["set"].own_check(web | arguments)
        tools.text("set", **web, **arguments)
        kubectl(cluster, web, colleague)
        cluster.rolled_out(web["namespace"])
        assert passes(tools, check) is False


def test_a_check_holds_after_an_earlier_step_has_set_something_else(cluster, tools, shop):
    web = shop(workload())
    check = tools["set"].own_check(second := web | {"resources": {"limits.cpu": "1"}})
    approve(tools, "set", web | {"resources": {"limits.memory": "1Gi"}})
    assert passes(tools, check) is False
    tools.text("set", **second)
    until(lambda: passes(tools, check), 60)


def test_an_undo_and_a_check_stay_with_their_context(tools, shop):
    arguments = shop(workload()) | {"replicas": 3}
    elsewhere = KubernetesTools(contexts=["production"])
    for call in (tools["scale"].undo(arguments), tools["scale"].own_check(arguments)):
        tools.all[call["tool"]].check(call["arguments"])
        with pytest.raises(InvalidArguments, match="context"):
            elsewhere.all[call["tool"]].check(call["arguments"])


def test_a_restart_replaces_every_pod(cluster, tools, shop):
    web = shop(workload())
    before = {pod["metadata"]["uid"] for pod in cluster.pods(web["namespace"])}
    assert tools["restart"].preview(web) == tools["restart"].preview(web)
    approve(tools, "restart", web)
    until(lambda: not before & {pod["metadata"]["uid"] for pod in cluster.pods(web["namespace"])})


def test_a_preview_changes_nothing_and_says_what_cannot_be_done(cluster, tools, shop):
    web = shop(workload(), workload(kind="StatefulSet"))
    one = web | {"kind": "Deployment"}
    for tool, arguments, said in (
        ("restart", web, "both a Deployment and a StatefulSet"),
        ("rollback", one, "no earlier revision"),
        ("set", one | {"resources": {"limits.memory": "1Mi"}}, "must be less than or equal"),
        ("set", one | {"image": "shop/web:1.0"}, "has those values already"),
        ("set", one | {"image": "x", "container": "ap"}, "one of its containers: app"),
    ):
        assert not (preview := tools[tool].preview(arguments)).ok and said in preview.text
        with pytest.raises(CannotCompute, match=said):
            tools[tool].own_check(arguments)
    assert tools["scale"].preview(one | {"replicas": 5}).ok and tools["set"].preview(one | {"image": "x"}).ok
    assert kubectl(cluster, web, "get deployment/web -o jsonpath={.metadata.generation}") == "1"
    kubectl(cluster, web, "rollout pause deployment/web")
    assert "paused" in tools.refusal("restart", **one)


def test_a_colleagues_change_is_never_overwritten(cluster, tools, shop):
    web = shop(workload())
    for tool, arguments, colleague in (
        ("set", web | {"image": "shop/web:2.0"}, "set env deployment/web DB_PASSWORD=first"),
        ("rollback", web, "set env deployment/web DB_PASSWORD=second"),
        ("scale", web | {"replicas": 5}, "scale deployment/web --replicas=3"),
    ):
        shown, undo = tools[tool].preview(arguments), tools[tool].undo(arguments)
        kubectl(cluster, web, colleague)
        cluster.rolled_out(web["namespace"])
        theirs = kubectl(cluster, web, "get deployment/web -o jsonpath={.spec}")
        late = tools[tool].run(arguments, Context("", shown=shown))
        assert late.outcome == "failed" and "no longer as the card showed" in late.text
        assert "Nothing was changed" in tools.all[undo["tool"]].run(undo["arguments"], Context("")).text
        assert kubectl(cluster, web, "get deployment/web -o jsonpath={.spec}") == theirs


class Relay(BaseHTTPRequestHandler):
    """Passes requests on to the API server, and calls `server.on_write` around the real write."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}

        def forward():
            return self.server.cluster.http.request(self.command, self.path, content=body, headers=headers)

        writes = self.command != "GET" and "dryRun" not in self.path
        if not (answer := self.server.on_write(forward) if writes else forward()):
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response(answer.status_code)
        self.end_headers()
        self.wfile.write(answer.content)

    do_GET = do_PATCH = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(cluster, monkeypatch, request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.cluster = cluster
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig(request.node.name, {}, server=address)))
        yield server
        server.shutdown()


def test_a_change_in_the_last_instant_is_not_overwritten_either(cluster, shop, relay):
    web = shop(workload())
    for tool, arguments, colleague in (
        ("set", {"image": "shop/web:2.0"}, "set image deployment/web app=shop/web:3.0"),
        ("scale", {"replicas": 5}, "scale deployment/web --replicas=0"),
        ("scale", {"replicas": 5}, "scale deployment/web --replicas=1"),
    ):
        relay.on_write = lambda forward, words=colleague: kubectl(cluster, web, words) and forward()
        assert "someone else has just changed" in KubernetesTools().refusal(tool, **web, **arguments)
    assert (
        kubectl(cluster, web, "get deployment/web -o", "jsonpath={.spec.replicas} {..image}")
        == "1 shop/web:3.0"
    )


def test_a_write_whose_answer_is_lost_is_not_repeated(shop, relay):
    web, sent = shop(workload()), []
    relay.on_write = lambda forward: sent.append(forward().status_code)
    assert KubernetesTools().run("restart", **web).outcome == "unknown"
    assert sent == [200]


def test_the_card_names_whoever_may_revert_it(cluster, tools, shop):
    web = shop(workload(), autoscaler())

    def card():
        return tools["scale"].preview(web | {"replicas": 4}).text

    kubectl(
        cluster, web, "annotate deployment/web argocd.argoproj.io/tracking-id=shop:apps/Deployment:other/web"
    )
    kubectl(cluster, web, "label deployment/web app.kubernetes.io/instance=shop")
    assert card().splitlines()[1:] == ["The autoscaler web sets its replicas (2 to 5), and may revert this."]
    tracking = f"argocd.argoproj.io/tracking-id=shop:apps/Deployment:{web['namespace']}/web"
    kubectl(cluster, web, f"annotate --overwrite deployment/web {tracking} meta.helm.sh/release-name=store")
    kubectl(cluster, web, "label deployment/web kustomize.toolkit.fluxcd.io/name=apps")
    for said in (
        "Argo CD manages it (application shop)",
        "Flux manages it (apps)",
        "Helm manages it (release store)",
    ):
        assert said in card() and said in tools["restart"].preview(web).text


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_second_rollback_does_not_bring_back_what_the_first_removed(cluster, tools, shop, kind):
    web = shop(workload(kind=kind))
    time.sleep(1)  # Kubernetes keeps whole seconds.
    kubectl(cluster, web, f"set image {kind}/web app=shop/web:2.0")
    cluster.rolled_out(web["namespace"], f"{kind}/web")
    approve(tools, "rollback", web)
    approve(tools, "restart", web)
    again = tools["rollback"].run(web, Context(""))
    assert again.outcome == "failed" and "gone back from revision 2 already" in again.text
    assert "shop/web:1.0 → shop/web:2.0" in tools["rollback"].preview(web | {"to": "2"}).text


def test_an_undo_fails_if_a_budget_keeps_the_broken_pod_of_a_stateful_set(cluster, tools, shop):
    web = shop(workload(kind="StatefulSet", replicas=1), budget(minAvailable=1))
    change = web | {"image": "shop/web:crash"}
    undo = tools["set"].undo(change)["arguments"]
    tools.text("set", **change)
    until(lambda: "also evicts web-0" in tools["set"].preview(undo).text)
    until(lambda: kubectl(cluster, web, "get pdb web -o jsonpath={.status.currentHealthy}") == "0")
    until(lambda: cluster.pods(web["namespace"])[0]["status"]["phase"] == "Running")
    said = tools.refusal("set", **undo)
    assert "was changed" in said and "web-0" in said and "disruption budget" in said
    assert images(cluster, web) == ["shop/web:crash"]
    kubectl(cluster, web, "delete pdb web")  # it would block a later drain


@pytest.mark.parametrize(
    "strategy", [{"rollingUpdate": {"partition": 2}}, {"type": "OnDelete", "rollingUpdate": None}]
)
def test_a_change_that_replaces_no_pod_passes_no_check(cluster, tools, shop, strategy):
    web = shop(workload(kind="StatefulSet"))
    change = web | {"image": "shop/web:2.0"}
    earlier = tools["set"].own_check(change)
    kubectl(cluster, web, "patch statefulset/web -p", json.dumps({"spec": {"updateStrategy": strategy}}))
    for tool, arguments in (("set", change), ("restart", web), ("rollback", web)):
        assert tools[tool].own_check(arguments) is None
        assert "No pod was replaced" in tools.text(tool, **arguments)
        until(lambda: json.loads(tools.text("get", kind="StatefulSet", **web))["rollout"]["observed"])
        assert not passes(tools, earlier)


def test_changes_to_one_object_share_a_lock(tools):
    web = {"namespace": "shop", "name": "web"}
    same = tools["scale"].locks(web | {"replicas": 1, "kind": "Deployment", "context": "staging"})
    assert tools["rollback"].locks(web) == same != tools["rollback"].locks(web | {"name": "db"})
    assert same and not tools["logs"].locks(web)


def on_own_node(cluster, shop, name, *objects, **pod):
    """A workload whose pods are all on a new node, and would move to the others."""
    cluster.kubelet.add_node(name)
    cluster.kubectl("cordon node-1 node-2")
    try:
        return shop(workload(pod=pod), *objects), {"node": name}
    finally:
        cluster.kubectl("uncordon node-1 node-2")


def test_a_drain_waits_for_a_budget_and_its_undo_uncordons(cluster, tools, shop):
    web, node = on_own_node(cluster, shop, "old", budget(minAvailable=1), workload("agent", kind="DaemonSet"))
    until(lambda: "Evicts 2 pod(s) of Deployment" in tools["drain"].preview(node).text)
    assert "agent" not in tools["drain"].preview(node).text
    undo = approve(tools, "drain", node)
    assert [
        pod["metadata"]["labels"]["app"]
        for pod in cluster.pods(web["namespace"])
        if pod["spec"].get("nodeName") == "old"
    ] == ["agent"]
    assert tools["drain"].undo(node) is None  # it was cordoned before, so it should stay so
    again = approve(tools, undo["tool"], undo["arguments"])
    approve(tools, again["tool"], again["arguments"])


@pytest.mark.parametrize("halt", ["frozen", "uncordoned"])
def test_a_drain_that_waits_evicts_no_more_once_people_halt_it(cluster, tools, shop, halt):
    web, node = on_own_node(
        cluster, shop, halt, budget(minAvailable=1), nodeSelector={"kubernetes.io/hostname": halt}
    )
    until(lambda: "It waits as" in tools["drain"].preview(node).text)
    before, freeze = {pod["metadata"]["name"] for pod in cluster.pods(web["namespace"])}, threading.Event()

    def left():
        return before & {pod["metadata"]["name"] for pod in cluster.pods(web["namespace"])}

    with ThreadPoolExecutor() as pool:
        draining = pool.submit(tools["drain"].run, node, Context("", frozen=freeze.is_set))
        until(lambda: len(left()) == 1)
        freeze.set() if halt == "frozen" else cluster.kubectl(f"uncordon {halt}")
        kubectl(cluster, web, "delete pdb web")
        result = draining.result()
    assert len(left()) == 1
    assert (result.outcome, result.partial) == ("failed", halt == "frozen")
    assert "1 of 2 pods evicted" in result.text
    assert ("stays cordoned" in result.text) == (halt == "frozen")


def test_a_drain_says_what_blocks_it(cluster, tools, shop):
    web, node = on_own_node(
        cluster, shop, "only", budget(minAvailable=2), nodeSelector={"kubernetes.io/hostname": "only"}
    )
    until(lambda: "needs 2 healthy pods of 2" in tools["drain"].preview(node).text)
    assert "nothing was changed" in tools.refusal("drain", **node)
    assert "outside tools.kubernetes.namespaces" in KubernetesTools(namespaces=["other"]).refusal(
        "drain", **node
    )
    cluster.create(
        web["namespace"],
        manifest("v1", "Pod", "bare", spec=template("bare", pod={"nodeName": "only"})["spec"]),
    )
    kubectl(cluster, web, "patch pdb web -p", '{"spec": {"minAvailable": 1}}')
    assert "bare has no controller" in tools.refusal("drain", **node)
    assert not cluster.get("/api/v1/nodes/only")["spec"].get("unschedulable")

    until(lambda: tools["drain"].preview(node | {"force": True}).ok)
    said = tools.refusal("drain", **node, force=True)  # the first pod's replacement has nowhere to go
    assert "stays cordoned, with 2 of 3 pods evicted" in said and "disruption budget web needs 1" in said
    assert sum(pod["spec"].get("nodeName") == "only" for pod in cluster.pods(web["namespace"])) == 1


def drained(tools, node):
    check = tools["drain"].own_check(node)
    tools.text("drain", **node)
    return check


def test_a_drain_fails_while_its_pods_have_nowhere_to_run(cluster, tools, shop):
    web, node = on_own_node(cluster, shop, "full", nodeSelector={"kubernetes.io/hostname": "full"})
    check = drained(tools, node)
    assert not passes(tools, check)
    until(lambda: passes(tools, check) is False)
    kubectl(cluster, web, "scale deployment/web --replicas=0")
    until(lambda: passes(tools, check))


def test_a_drain_cannot_tell_while_its_pods_do_not_start_elsewhere(cluster, tools, shop):
    settings = {"valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode"}}, "name": "MODE"}
    cluster.kubelet.add_node("last")
    cluster.kubectl("cordon -l kubernetes.io/hostname!=last")
    web = shop(workload(env=[settings]), manifest("v1", "ConfigMap", "settings", data={"mode": "on"}))
    cluster.kubectl("uncordon node-1 node-2")
    kubectl(cluster, web, "delete configmap settings")
    assert passes(tools, drained(tools, {"node": "last"})) is None


def test_a_workload_that_was_broken_before_does_not_fail_a_drain(cluster, tools, shop):
    web, node = on_own_node(cluster, shop, "mixed")
    pinned = {"nodeSelector": {"kubernetes.io/hostname": "mixed"}}
    cluster.create(web["namespace"], workload("broken", "crash", pod=pinned))
    until(lambda: kubectl(cluster, web, "get pods").count("CrashLoopBackOff") == 2)
    approve(tools, "drain", node)
