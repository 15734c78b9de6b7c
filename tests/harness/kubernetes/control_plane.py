"""A real Kubernetes control plane on loopback: etcd, the API server, the controllers and the scheduler."""

import json
import os
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.harness.kubernetes.kubelet import Kubelet
from tests.harness.processes import Process, free_port, until

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")
MISSING = [program for program in PROGRAMS if not shutil.which(program)]
WHY_SKIPPED = f"needs {', '.join(MISSING)}, which ./run test --all installs with micromamba"
ADMIN_TOKEN = "admin-token"


class ControlPlane:
    """Only the kubelet is played. `kubeconfig` has an administrator's contexts, staging and production.

    Without controllers, nothing reacts to an object: the caller writes pods and statuses itself.
    """

    def __init__(self, folder, nodes=("node-1", "node-2"), controllers=True):
        self.folder, self.nodes, self.controllers, self.exits = folder, nodes, controllers, ExitStack()
        self.port = free_port()
        self.url, self.authority = f"https://127.0.0.1:{self.port}", folder / "certs/apiserver.crt"
        self.kubeconfig = self.write_kubeconfig("admin", {"token": ADMIN_TOKEN})
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}

    def __enter__(self):
        with ExitStack() as self.exits:
            self.start()
            self.exits = self.exits.pop_all()
        return self

    def __exit__(self, *_):
        self.exits.close()

    def start(self):
        store, peer = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        (self.folder / "key.pem").write_bytes(pem)
        (self.folder / "tokens").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        self.launch(
            f"etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer} "
            f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer} --unsafe-no-fsync"
        )
        self.launch(
            f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={self.port} "
            "--cert-dir=certs --advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--token-auth-file=tokens --authorization-mode=RBAC --service-account-issuer=test "
            "--service-account-key-file=key.pem --service-account-signing-key-file=key.pem "
            "--service-cluster-ip-range=10.96.0.0/16 --kubelet-preferred-address-types=InternalIP"
        )
        until(self.answers, 120)
        self.http = self.exits.enter_context(self.client())
        self.kubelet = self.exits.enter_context(Kubelet(self))
        for node in self.nodes:
            self.kubelet.add_node(node)
        if self.controllers:
            self.start_controllers()

    def start_controllers(self):
        shared = f"--kubeconfig={self.kubeconfig} --leader-elect=false --secure-port=0"
        shared += " --kube-api-qps=500 --kube-api-burst=500"
        self.launch(f"kube-controller-manager {shared} --controllers=*,-node-lifecycle-controller")
        self.launch(f"kube-scheduler {shared}")
        threading.Thread(target=self.kubelet.watch, daemon=True).start()
        until(lambda: self.get("/api/v1/namespaces/default/serviceaccounts/default"), 120)

    def launch(self, command):
        argv = command.split()
        self.exits.callback(Process(argv, self.folder / f"{argv[0]}.log", cwd=self.folder, env=self.env).kill)

    def client(self):
        return httpx.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=self.authority),
            headers={"Authorization": f"Bearer {ADMIN_TOKEN}"},
            trust_env=False,
            timeout=60,
        )

    def answers(self):
        with suppress(OSError, httpx.HTTPError), self.client() as http:
            return http.get("/readyz").is_success

    def write_kubeconfig(self, name, user, **cluster):
        server = {"server": self.url, "certificate-authority": str(self.authority)} | cluster
        contexts = ("staging", "production")
        config = {
            "current-context": "staging",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": each, "context": {"cluster": "test", "user": name}} for each in contexts],
        }
        (file := self.folder / f"{name}.kubeconfig").write_text(json.dumps(config))
        return file

    def kubectl(self, *words, input=None):
        """The first word may hold several, which spaces separate."""
        argv = ["kubectl", *words[0].split(), *words[1:]]
        done = subprocess.run(argv, env=self.env, input=input, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, path, **query):
        answer = self.http.get(path, params=query)
        return None if answer.status_code == 404 else answer.raise_for_status().json()

    def patch(self, path, change):
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        answer = self.http.patch(path, content=json.dumps(change), headers=headers)
        assert answer.is_success, answer.text

    def create(self, namespace, *objects):
        for each in objects:
            version, kind = each["apiVersion"], each["kind"].lower()
            plural = kind[:-1] + "ies" if kind.endswith("y") else kind + ("es" if kind.endswith("s") else "s")
            root = f"/apis/{version}" if "/" in version else "/api/v1"
            answer = self.http.post(f"{root}{namespace and '/namespaces/'}{namespace}/{plural}", json=each)
            assert answer.is_success, answer.text

    def namespace(self, name, *objects, labels=None):
        metadata = {"name": name, "labels": labels or {}}
        self.create("", {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        until(lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts/default"), 60)
        self.create(name, *objects)
        return name

    def pods(self, namespace):
        return self.get(f"/api/v1/namespaces/{namespace}/pods")["items"]

    def rolled_out(self, namespace, workload="deployment/web"):
        self.kubectl(f"-n {namespace} rollout status {workload} --timeout=90s")
