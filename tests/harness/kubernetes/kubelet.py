"""A played kubelet. It runs nothing: it reports on pods, and serves their logs, as a real one would.

An image's tag says how the program behaves, by PROGRAMS. References to ConfigMaps and Secrets are looked up.
"""

import json
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx

SERVING = [f"INFO GET /orders/{number} 200 in {number % 40 + 3}ms" for number in range(1000, 1040)]
NOT_FOUND = 'rpc error: code = NotFound desc = failed to resolve reference "{image}": not found'
DENIED = 'failed to resolve reference "{image}": pull access denied: authorization failed: 401 Unauthorized'
NO_PROGRAM = (
    'failed to create containerd task: exec: "/app/serve": stat /app/serve: no such file or directory'
)
PROGRAMS = {
    "missing": {"pull": NOT_FOUND},
    "private": {"pull": DENIED},
    "crash": {"exit": (1, "Error"), "log": ["FATAL cannot connect to db-old:5432: connection refused"]},
    "leaky": {"exit": (1, "Error"), "log": ["FATAL login as shop with {password} was refused"]},
    "migrate": {"exit": (3, "Error"), "log": ['ERROR migration 42 failed: column "sku" already exists']},
    "hungry": {"exit": (137, "OOMKilled")},
    "no-program": {"exit": (128, "StartError"), "message": NO_PROGRAM},
    "deadlock": {"exit": (137, "Error"), "warning": "Liveness probe failed: context deadline exceeded"},
    "unready": {"warning": "Readiness probe failed: HTTP probe failed with statuscode: 503"},
    "fills-disk": {"evicted": "The node was low on resource: ephemeral-storage."},
    "no-network": {"sandbox": "Failed to create pod sandbox: failed to assign an IP address to container"},
}


def now(seconds_ago=0):
    return (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%SZ")


def program_of(container):
    return PROGRAMS.get(container["image"].rpartition(":")[2], {})


class Kubelet:
    def __init__(self, cluster):
        self.cluster, self.reported, self.ended = cluster, set(), False
        self.logs = {}  # lines by namespace, in place of the program's own

    def __enter__(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
        self.server.kubelet = self
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.cluster.authority, self.cluster.authority.with_suffix(".key"))
        self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended = True
        self.server.shutdown()
        self.server.server_close()

    def add_node(self, name, labels=None, taints=()):
        room = {"cpu": "64", "memory": "256Gi", "pods": "1000"}
        status = {
            "capacity": room,
            "allocatable": room,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.server.server_port}},
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        }
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})}
        self.cluster.create("", {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})
        self.cluster.patch(f"/api/v1/nodes/{name}", {"spec": {"taints": list(taints)}})

    def watch(self):
        query = {"watch": "true", "fieldSelector": "spec.nodeName!="}
        while not self.ended:
            with (
                suppress(httpx.HTTPError, RuntimeError),  # the latter once the client is closed
                self.cluster.http.stream("GET", "/api/v1/pods", params=query, timeout=None) as changes,
            ):
                for change in map(json.loads, changes.iter_lines()):
                    if change["type"] in ("ADDED", "MODIFIED"):
                        with suppress(AssertionError):  # the pod has gone meanwhile
                            self.sync(change["object"])

    def sync(self, pod):
        meta = pod["metadata"]
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        if "deletionTimestamp" in meta:
            if meta.get("deletionGracePeriodSeconds") and pod["status"]["phase"] == "Running":
                with suppress(AssertionError):  # A namespace that is being deleted takes no event.
                    self.warn(pod, "Killing", "Stopping container app", "Normal")
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
            self.cluster.http.request("DELETE", path, json=options)
        elif meta["uid"] not in self.reported:
            self.reported.add(meta["uid"])
            self.cluster.patch(
                f"{path}/status", {"metadata": {"uid": meta["uid"]}, "status": self.status(pod)}
            )

    def status(self, pod):
        spec, program = pod["spec"], program_of(pod["spec"]["containers"][0])
        if "evicted" in program:
            return {"phase": "Failed", "reason": "Evicted", "message": program["evicted"]}
        held = "sandbox" in program and self.warn(pod, "FailedCreatePodSandBox", program["sandbox"])
        for volume in spec.get("volumes", []):
            names = {"configmap": volume.get("configMap", {}).get("name")}
            for kind, name in (names | {"secret": volume.get("secret", {}).get("secretName")}).items():
                if name and not self.find(pod, kind, name):
                    why = (
                        f'MountVolume.SetUp failed for volume "{volume["name"]}" : {kind} "{name}" not found'
                    )
                    held = self.warn(pod, "FailedMount", why)
        inits = [self.container(pod, each, init=True) for each in spec.get("initContainers", [])]
        wait = (
            "ContainerCreating" if held else "" if all(each["ready"] for each in inits) else "PodInitializing"
        )
        mains = [self.container(pod, each, wait=wait) for each in spec["containers"]]
        ready = {"status": str(all(each["ready"] for each in mains)), "lastTransitionTime": now()}
        began = all("running" in each["state"] or each["restartCount"] for each in mains)
        failed = any("terminated" in each["state"] for each in mains)
        return {
            "phase": "Failed" if failed else "Running" if began else "Pending",
            "podIP": "10.244.0.7",
            "podIPs": [{"ip": "10.244.0.7"}],
            "startTime": now(),
            "conditions": [{"type": kind} | ready for kind in ("Ready", "ContainersReady")],
            "initContainerStatuses": inits,
            "containerStatuses": mains,
        }

    def container(self, pod, container, init=False, wait=""):
        program, name, image = program_of(container), container["name"], container["image"]
        status = {"name": name, "image": image, "imageID": "", "ready": False, "restartCount": 0}

        def waiting(reason, message=""):
            return status | {"state": {"waiting": {"reason": reason, "message": message}}}

        if wait:
            return waiting(wait)
        if "pull" in program:
            self.warn(pod, "Failed", f'Failed to pull image "{image}": {program["pull"].format(image=image)}')
            self.warn(pod, "Failed", "Error: ImagePullBackOff")
            return waiting("ImagePullBackOff", f'Back-off pulling image "{image}"')
        if lacking := self.lacking(pod, container):
            self.warn(pod, "Failed", f"Error: {lacking}")
            return waiting("CreateContainerConfigError", lacking)
        if "warning" in program:
            self.warn(pod, "Unhealthy", program["warning"])
        if "exit" in program:
            code, reason = program["exit"]
            ended = {"exitCode": code, "reason": reason, "message": program.get("message", "")}
            ended = {"terminated": ended | {"startedAt": now(20), "finishedAt": now(5)}}
            if pod["spec"]["restartPolicy"] == "Never":
                return status | {"state": ended}
            where = f"{pod['metadata']['name']}_{pod['metadata']['namespace']}({pod['metadata']['uid']})"
            self.warn(pod, "BackOff", f"Back-off restarting failed container {name} in pod {where}")
            why = f"back-off 1m20s restarting failed container={name} pod={where}"
            return waiting("CrashLoopBackOff", why) | {"restartCount": 4, "lastState": ended}
        state = (
            {"terminated": {"exitCode": 0, "reason": "Completed"}}
            if init
            else {"running": {"startedAt": now()}}
        )
        return status | {"ready": "warning" not in program, "state": state}

    def lacking(self, pod, container):
        for variable in container.get("env", []):
            for field, kind in (("configMapKeyRef", "ConfigMap"), ("secretKeyRef", "Secret")):
                if wanted := variable.get("valueFrom", {}).get(field):
                    if not (found := self.find(pod, kind.lower(), wanted["name"])):
                        return f'{kind.lower()} "{wanted["name"]}" not found'
                    if wanted["key"] not in found.get("data", {}):
                        where = f"{pod['metadata']['namespace']}/{wanted['name']}"
                        return f"couldn't find key {wanted['key']} in {kind} {where}"
        return ""

    def find(self, pod, kind, name):
        return self.cluster.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/{kind}s/{name}")

    def warn(self, pod, reason, message, kind="Warning"):
        about = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{about['name']}."},
            "involvedObject": about | {"kind": "Pod", "apiVersion": "v1"},
            "source": {"component": "kubelet"},
            "type": kind,
            "reason": reason,
            "message": message,
            "count": 4,
            "firstTimestamp": now(60),
            "lastTimestamp": now(),
        }
        self.cluster.create(about["namespace"], event)
        return True

    def log(self, namespace, name, container, previous):
        """A status and the lines. As on a real node, a container that waits to restart shows its last run."""
        pod = self.cluster.get(f"/api/v1/namespaces/{namespace}/pods/{name}")
        specs = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
        statuses = pod["status"].get("containerStatuses", []) + pod["status"].get("initContainerStatuses", [])
        spec = next(each for each in specs if each["name"] == container)
        status = next((each for each in statuses if each["name"] == container), {"state": {"waiting": {}}})
        if previous and not status.get("lastState"):
            return 400, [f'previous terminated container "{container}" in pod "{name}" not found']
        if "waiting" in status["state"] and not status.get("lastState"):
            return 400, [f'container "{container}" in pod "{name}" is waiting to start']
        password = next((each["value"] for each in spec.get("env", []) if each["name"] == "DB_PASSWORD"), "")
        own = [line.format(password=password) for line in program_of(spec).get("log", [])]
        return 200, self.logs.get(namespace) or ["INFO starting", *SERVING, *own]


class Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(address.query).items()}
        status, lines = self.server.kubelet.log(*address.path.split("/")[2:], query.get("previous") == "true")
        if status == 200 and query.get("timestamps") == "true":
            lines = [
                f"{now((len(lines) - at) / 100)[:-1]}.000000000Z {line}" for at, line in enumerate(lines)
            ]
        body = "".join(f"{line}\n" for line in lines[-int(query.get("tailLines", len(lines))) :]).encode()
        body = body[: int(query.get("limitBytes", len(body)))]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
