"""The Kubernetes example against a real API server. It has no nodes, so the test reports pods as ready."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.examples.conftest import EXAMPLES
from tests.harness.processes import Process, free_port, until
from tests.harness.world import World, plan, report, step

MISSING = [program for program in ("kube-apiserver", "kubectl", "etcd") if not shutil.which(program)]
WEB = {"context": "staging", "namespace": "default", "name": "web"}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        bool(MISSING), reason=f"needs {', '.join(MISSING)}, which ./run test --all installs with micromamba"
    ),
]


@pytest.fixture
def cluster(tmp_path):
    """The variables that lead kubectl to it."""
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key = ec.generate_private_key(ec.SECP256R1())
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    (tmp_path / "key.pem").write_bytes(pem)
    (tmp_path / "tokens").write_text("test-token,tester,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "certs/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": "test-token"}}],
        "contexts": [{"name": "staging", "context": {"cluster": "test", "user": "test"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    commands = (
        f"etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer} "
        f"--initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port} --cert-dir=certs "
        "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens "
        "--authorization-mode=RBAC --service-account-issuer=test --service-account-key-file=key.pem "
        "--service-account-signing-key-file=key.pem",
    )
    with ExitStack() as exits:
        for argv in map(str.split, commands):
            exits.callback(Process(argv, tmp_path / f"{argv[0]}.log", cwd=tmp_path, env=env).kill)
        until(lambda: kubectl(env, "get namespace default", check=False), 60)
        yield env


def kubectl(env, words, check=True):
    argv = ["kubectl", "--context=staging", *words.split()]
    return subprocess.run(argv, env=env, capture_output=True, text=True, check=check, timeout=30).stdout


def scale_and_check(to, back, within):
    check = {"until": f"result.readyReplicas == {to}", "within": within, "every": "1s"}
    return plan(
        step("scale", WEB | {"replicas": to}, undo=("scale", WEB | {"replicas": back})),
        step("get_deployment_status", WEB) | check,
    )


def test_a_plan_scales_and_is_undone_when_its_pods_never_get_ready(cluster, tmp_path):
    def replicas():
        return int(kubectl(cluster, "get deployment web --output=jsonpath={.spec.replicas}"))

    kubectl(cluster, "create deployment web --image=web --replicas=3")
    example = (EXAMPLES / "kubernetes/nod.toml").read_text()
    with World(tmp_path, example[example.index("[tools.") :], env=cluster, lease="15s") as world:
        good = world.start().ask(scale_and_check(5, 3, "60s"), report)
        good.card()
        assert replicas() == 3
        good.tap()
        until(lambda: replicas() == 5)
        ready = '{"status":{"replicas":5,"readyReplicas":5}}'
        kubectl(cluster, f"patch deployment web --subresource=status --type=merge --patch={ready}")
        good.sees("The plan succeeded")

        bad = world.ask(scale_and_check(8, 5, "4s"), report)
        bad.tap()
        until(lambda: replicas() == 8)
        bad.sees("The plan failed. Its undos ran.")
        assert replicas() == 5
        assert [each["locks"] for each in bad.audit if each.get("locks")] == [["staging/default"]]
