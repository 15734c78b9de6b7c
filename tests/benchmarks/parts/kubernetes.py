"""One call to a fault's cause, against kubernetes-mcp-server, on a real control plane."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from tests.benchmarks.figures import figure
from tests.benchmarks.places import CACHE
from tests.harness.kubernetes.control_plane import MISSING, WHY_SKIPPED, ControlPlane
from tests.harness.kubernetes.faults import FAULTS, cause_all, shows
from tests.harness.kubernetes.manifests import PASSWORD
from tests.harness.kubernetes.tools import KubernetesTools
from tests.harness.processes import until

PEER, VERSION = "kubernetes-mcp-server", "0.0.67"


def measure(model, quick):
    assert not MISSING, WHY_SKIPPED
    program = installed_peer()
    with tempfile.TemporaryDirectory() as folder, ControlPlane(Path(folder)) as cluster:
        cause_all(cluster)
        # The autoscaler reports last, on its own timer.
        until(lambda: "FailedGetResourceMetric" in cluster.kubectl("-n autoscaler-metrics get events"), 90)
        with patch.dict(os.environ, KUBECONFIG=str(cluster.kubeconfig)), running(program, cluster) as ask:
            tools = KubernetesTools()
            ours = {name: tools.run("diagnose", namespace=name).text for name in FAULTS}
            theirs = {name: investigate(ask, cluster, name) for name in FAULTS}
            their_tools = [
                [each[key] for key in ("name", "description", "inputSchema")]
                for each in ask("tools/list")["tools"]
            ]
    our_tools = [list(tool.definition.spec.model_dump().values()) for tool in tools.all.values()]
    both = [name for name in FAULTS if shows(name, ours[name]) and shows(name, "".join(theirs[name]))]
    sizes = {name: (len(ours[name]) / 4, len("".join(theirs[name])) / 4) for name in both}
    means = [mean(side) for side in zip(*sizes.values(), strict=True)]
    sides = ({name: [text] for name, text in ours.items()}, theirs)

    def row(title, value):
        return [title, *(f"{round(value(side), 1):g}" for side in sides)]

    return {
        "table": [
            ["", "Nod", f"{PEER} {VERSION}"],
            row(
                "Faults whose cause was shown",
                lambda side: sum(shows(n, "".join(t)) for n, t in side.items()),
            ),
            row("Calls to the cause, mean", lambda side: mean(len(side[name]) for name in both)),
            ["Tokens to the cause, mean", *(f"{each:,.0f}" for each in means)],
            row(
                "Faults in which a password was shown",
                lambda side: sum(PASSWORD in "".join(t) for t in side.values()),
            ),
            [
                "Tokens of the definitions",
                f"{tokens(our_tools):,.0f}",
                f"{tokens(their_tools):,.0f}, for its reads",
            ],
        ],
        "figures": [
            figure(
                "Faults whose cause one call shows",
                sum(shows(*each) for each in ours.items()),
                "",
                "at least",
                len(FAULTS),
            ),
            figure("Tokens to the cause, against the peer", means[0] / means[1], "times", "at most", 0.25),
            figure(
                "The same, for the fault where Nod does worst", max(a / b for a, b in sizes.values()), "times"
            ),
            figure(
                f"The definitions of all {len(our_tools)} tools", tokens(our_tools), "tokens", "at most", 1400
            ),
        ],
    }


def tokens(tools):
    named = [dict(zip(("name", "description", "input_schema"), each, strict=True)) for each in tools]
    return len(json.dumps(named, separators=(",", ":"))) / 4


def installed_peer():
    folder = CACHE / f"{PEER}-{VERSION}"
    if not (program := folder / "node_modules/.bin" / PEER).exists():
        assert shutil.which("npm"), f"npm is needed to install {PEER}"
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, f"{PEER}@{VERSION}"], check=True)
    return program


@contextmanager
def running(program, cluster):
    argv = [
        program,
        "--read-only",
        "--cluster-provider=kubeconfig",
        "--disable-multi-cluster",
        f"--kubeconfig={cluster.kubeconfig}",
    ]
    with subprocess.Popen(
        argv, env=cluster.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=peer.stdin, flush=True)

        def ask(method, **params):
            send(id=1, method=method, params=params)
            return next(each for each in map(json.loads, peer.stdout) if "id" in each)["result"]

        try:
            ask(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={},
                clientInfo={"name": "bench", "version": "1"},
            )
            send(method="notifications/initialized")
            yield ask
        finally:
            peer.terminate()


def investigate(ask, cluster, fault):
    """The peer's answers, up to the one that completes the cause."""
    answers = []
    for tool, arguments in steps(cluster, fault):
        answer = ask("tools/call", name=tool, arguments=arguments)
        answers.append("".join(part["text"] for part in answer["content"]))
        assert not answer.get("isError"), (tool, arguments, answers[-1])
        if shows(fault, "".join(answers)):
            break
    return answers


def steps(cluster, fault):
    """What an engineer would ask, and then, with no search, the very objects that hold the fault."""
    here = {"namespace": fault}
    yield "pods_list_in_namespace", here
    for pod in cluster.pods(fault):
        if not any(
            each["type"] == "Ready" and each["status"] == "True"
            for each in pod["status"].get("conditions", [])
        ):
            yield "pods_get", (named := here | {"name": pod["metadata"]["name"]})
            for each in (
                *pod["status"].get("initContainerStatuses", []),
                *pod["status"].get("containerStatuses", []),
            ):
                if each.get("lastState") or "terminated" in each["state"]:
                    yield (
                        "pods_log",
                        named | {"container": each["name"], "previous": bool(each.get("lastState"))},
                    )
            break
    yield "events_list", here
    for each in reversed(FAULTS[fault].objects):
        yield (
            "resources_get",
            here | {"apiVersion": each["apiVersion"], "kind": each["kind"], "name": each["metadata"]["name"]},
        )
    yield "resources_get", {"apiVersion": "v1", "kind": "Node", "name": "node-down"}
