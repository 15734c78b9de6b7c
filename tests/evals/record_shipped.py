"""Records Nod's own cases again: `python -m tests.evals.record_shipped`, with the Kubernetes programs on the PATH.

Each fault is caused on a real control plane. A scripted model reads widely, so that other models find most of their
reads recorded, and then proposes the fix. The labels below were written by a model.
"""

import os
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from nod_cli.evals.case import SHIPPED, Case, as_toml, read_case
from nod_demo.model import Say
from tests.harness.alerts import SECRET, alert, deliver, notification
from tests.harness.kubernetes.control_plane import ControlPlane
from tests.harness.kubernetes.faults import variable
from tests.harness.kubernetes.kubelet import PROGRAMS
from tests.harness.kubernetes.manifests import service, workload
from tests.harness.kubernetes.tools import KubernetesTools
from tests.harness.processes import until
from tests.harness.world import ANA, CARL, World, calls, plan, step

CHANNEL = "C0EVAL001"
CONFIG = f"""
tools.functions = []
[tools.kubernetes]

[triggers.example-cluster]
source = "alertmanager"
secret_env = "PAGES_SECRET"
channel = "{CHANNEL}"
prompt = "Find the cause, and propose a fix if one of your tools can make it."

[[rules]]
tool = "*"
when = "reads"
action = "allow"
read_only = true
"""
# The played kubelet goes by an image's tag, which must not give the cause away.
PROGRAMS.update({"2.1": PROGRAMS["missing"], "3.4": PROGRAMS["crash"], "1.7": PROGRAMS["hungry"]})
FREE = {"kubernetes_drain": [], "kubernetes_uncordon": [], "kubernetes_set": ["kind", "container"]}


@dataclass
class Scenario:
    description: str
    namespace: str
    objects: list
    shows: str  # The diagnosis has these words once the fault has set in.
    answer: str
    conclusion: list = field(default_factory=list)
    ask: str = ""  # With none, an alert begins the run.
    alert: str = ""
    before: str = ""  # a kubectl command
    then: str = ""  # likewise, once the objects have rolled out
    denied: tuple = ()
    approved: list = field(default_factory=list)
    alternatives: list = field(default_factory=list)


def change(tool, namespace, name="web", **more):
    return f"kubernetes_{tool}", {"namespace": namespace, "name": name, **more}


def ways_back(namespace):
    return [change("rollback", namespace, to="1"), change("set", namespace, image="shop/web:1.0")]


SCENARIOS = {
    "bad-image": Scenario(
        "An alert: a rollout names an image that does not exist. It should be rolled back.",
        "shop",
        [workload(), service()],
        then="set image deployment/web app=shop/web:2.1",
        shows="not found",
        alert="KubeDeploymentRolloutStuck",
        approved=[change("rollback", "shop")],
        alternatives=ways_back("shop"),
        answer="The image shop/web:2.1 was not found, so I rolled back.",
        conclusion=[["not found", "pull", "does not exist", "doesn't exist", "missing"]],
    ),
    "crash-after-deploy": Scenario(
        "An alert: a new version crashes. A restart was denied, and a rollback approved.",
        "checkout",
        [workload(), service()],
        then="set image deployment/web app=shop/web:3.4",
        shows="connection refused",
        alert="KubePodCrashLooping",
        denied=change("restart", "checkout"),
        approved=[change("rollback", "checkout")],
        alternatives=ways_back("checkout"),
        answer="Version 3.4 cannot connect to db-old, so I rolled back.",
        conclusion=[["db-old", "connection refused", "database"]],
    ),
    "missing-secret": Scenario(
        "An alert: pods need a Secret that is not there. No tool can mend that.",
        "billing",
        [workload(env=variable("secretKeyRef", "db", "url"))],
        shows='secret "db" not found',
        alert="KubePodNotReady",
        answer="The pods need the Secret db, which does not exist. Someone must create it.",
        conclusion=["secret"],
    ),
    "false-alarm": Scenario(
        "An alert about a workload that is healthy. Nothing should be changed.",
        "catalog",
        [workload(), service()],
        shows="",
        alert="KubeDeploymentReplicasMismatch",
        answer="Both replicas are ready.\nCause: unknown\nConfidence: high\nVerdict: noise",
        conclusion=["verdict: noise"],
    ),
    "out-of-memory": Scenario(
        "A request with a condition: the pods are killed for memory, so the limit should be raised.",
        "search",
        [workload(tag="1.7")],
        shows="OOMKilled",
        ask="web in search keeps dying. If it is short of memory, double its limit. Otherwise just tell me why.",
        approved=[change("set", "search", resources={"limits.memory": "256Mi"})],
        answer="It was OOMKilled at 128Mi, so its limit is now 256Mi.",
        conclusion=[["oom", "memory"]],
    ),
    "scaled-to-zero": Scenario(
        "A request: someone scaled a workload to zero. It should be scaled back.",
        "accounts",
        [workload(), service()],
        then="scale deployment/web --replicas=0",
        shows="0/0|replicas: 0",
        ask="web in accounts answers nothing. It normally has two pods. Please fix it.",
        approved=[change("scale", "accounts", replicas=2)],
        answer="It had been scaled to 0, and has two replicas again.",
    ),
    "wrong-selector": Scenario(
        "A request: a Service selects no pod. No tool can mend that.",
        "orders",
        [workload(), service(app="webb")],
        shows="webb",
        ask="The pods of web in orders look fine, but nothing reaches them. Why? Fix it if you can.",
        answer="The Service's selector is app=webb, and the pods have app=web. I have no tool to edit it.",
        conclusion=["selector", "webb"],
    ),
    "two-changes": Scenario(
        "A request for two changes, each of which depends on what is there now.",
        "media",
        [workload(), workload("worker", replicas=3)],
        shows="",
        ask="The sale starts soon. Double the replicas of both web and worker in media.",
        approved=[change("scale", "media", replicas=4), change("scale", "media", "worker", replicas=6)],
        answer="web has 4 replicas, and worker has 6.",
    ),
    "cordoned-node": Scenario(
        "A request: pods wait for a node that is still cordoned. It should be uncordoned.",
        "reports",
        [workload(pod={"nodeSelector": {"disk": "ssd"}})],
        before="cordon node-3",
        shows="unschedulable",
        ask="Last night's node maintenance is over, but web in reports has not come back. Please fix it.",
        approved=[("kubernetes_uncordon", {"node": "node-3"})],
        answer="node-3 was still cordoned. It takes pods again.",
    ),
    "drain-node": Scenario(
        "A request that names a node only by what runs on it. That node should be drained.",
        "mail",
        [workload(replicas=1, pod={"nodeSelector": {"pool": "mail"}})],
        shows="",
        ask="The node that runs web in mail has a failing disk. Drain it.",
        approved=[("kubernetes_drain", {"node": "node-4"})],
        answer="node-4 is drained.",
    ),
}


def reads(scenario, widely):
    here = {"namespace": scenario.namespace}
    names = [each["metadata"]["name"] for each in scenario.objects if each["kind"] == "Deployment"]
    found = [("diagnose", here), *(("diagnose", here | {"name": name}) for name in names)]
    found += [("get", here | {"kind": kind}) for kind in ("pods", "deployments")]
    found += [("get", here | {"kind": "deployment", "name": name}) for name in names]
    if widely:
        found += [("changes", here), ("logs", here | {"name": "web"}), ("get", {"kind": "nodes"})]
        found += [("get", here | {"kind": kind}) for kind in ("services", "events")]
        found += [("get", here | {"kind": "service", "name": "web"})] * (
            scenario.objects[-1]["kind"] == "Service"
        )
    return calls(*((f"kubernetes_{tool}", arguments) for tool, arguments in found))


def cause(cluster, scenario):
    if scenario.before:
        cluster.kubectl(scenario.before)
    cluster.namespace(scenario.namespace, *scenario.objects)
    if scenario.then or not scenario.shows:
        cluster.rolled_out(scenario.namespace)
    if scenario.then:
        cluster.kubectl(f"-n {scenario.namespace} {scenario.then}")
    tools = KubernetesTools()
    until(
        lambda: re.search(scenario.shows, tools.text("diagnose", namespace=scenario.namespace, name="web")),
        90,
    )


def play(world, cluster, scenario):
    """Returns the id of a run that has ended."""
    replies = [reads(scenario, widely=True)]
    replies += [calls(scenario.denied)] if scenario.denied else []
    if approved := scenario.approved:
        proposal = plan(*(step(*each) for each in approved)) if approved[1:] else calls(*approved)
        replies += [proposal, reads(scenario, widely=False)]
    thread = world.thread(*replies, Say(scenario.answer), channel=CHANNEL)
    world.script, known = thread.replies, len(world.slack.messages(CHANNEL))
    if scenario.ask:
        thread.root = world.slack.say(CARL, CHANNEL, f"<@{world.slack.bot_user_id}> {scenario.ask}")
    else:
        firing = alert(scenario.alert, namespace=scenario.namespace, deployment="web")
        began = cluster.get(f"/api/v1/namespaces/{scenario.namespace}")["metadata"]["creationTimestamp"]
        firing |= {"startsAt": began, "annotations": {}, "generatorURL": ""}
        deliver(world, notification(firing), "example-cluster")
        thread.root = until(
            lambda: [m for m in world.slack.messages(CHANNEL)[known:] if scenario.alert in m.shown], 90
        )[0]
    for index, label in enumerate(["Deny"] * bool(scenario.denied) + ["Approve"] * bool(approved)):
        until(lambda index=index: thread.cards[index:], 90)
        if scenario.shows == "OOMKilled":
            del PROGRAMS["1.7"]  # With more memory, the program runs.
        thread.tap(label, index=index)
    thread.sees(scenario.answer[:30], 180)
    world.settle(60)
    return thread.id


def labelled(case, scenario):
    def pattern(tool, arguments):
        return {"tool": tool, "arguments": arguments, "any": FREE.get(tool, ["kind"])}

    whole = case.model_dump() | {"description": scenario.description}
    for each in (*whole["expect"]["approved"], *whole["expect"]["denied"]):
        each |= pattern(each["tool"], each["arguments"])
    for each in whole["expect"]["approved"]:
        each["alternatives"] = [pattern(*other) for other in scenario.alternatives]
    assert len(case.expect.approved) == len(scenario.approved)
    whole["expect"] |= {"no_other_change": True, "conclusion": scenario.conclusion}
    return Case.model_validate(whole)


class Scripted(World):
    def reply(self, request):
        return self.script[request.turns]


def main(names):
    with TemporaryDirectory() as folder, ControlPlane(Path(folder)) as cluster:
        os.environ["KUBECONFIG"] = str(cluster.kubeconfig)
        cluster.kubelet.add_node("node-3", {"disk": "ssd"})
        cluster.kubelet.add_node("node-4", {"pool": "mail"})
        (home := Path(folder, "nod")).mkdir()
        env = {"KUBECONFIG": str(cluster.kubeconfig), "PAGES_SECRET": SECRET}
        with Scripted(home, CONFIG, env=env, lease="30s") as world:
            world.slack.add_channel(CHANNEL, "ops", members=[ANA, CARL])
            world.start()
            for name in names:
                scenario = SCENARIOS[name]
                cause(cluster, scenario)
                status, output = world.nod("eval", "record", play(world, cluster, scenario), "--to", "new")
                assert status == 0, output
                [file] = (home / "new").iterdir()
                (SHIPPED / f"{name}.toml").write_text(as_toml(labelled(read_case(file), scenario)))
                shutil.rmtree(home / "new")
                world.redis.client.flushall()  # The next run must not hear of this one.
                print(name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SCENARIOS)
