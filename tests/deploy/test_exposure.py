"""The recipes for reaching Nod from elsewhere, each checked with its own program."""

import grp
import os
import pwd
import re
import shutil
import socket
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from tests.harness.clients import CHANNEL, CONFIG, ENV, Clients
from tests.harness.processes import Process, free_port, until
from tests.harness.world import World

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
TRIGGER = (
    f'[triggers.hook]\nsource = "webhook"\nsecret_env = "HOOK"\nchannel = "{CHANNEL}"\nprompt = "Look."\n'
)
CERTIFY = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=nod -addext subjectAltName=IP:127.0.0.1"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflow():
    [workflow] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    checked = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def nginx_config(folder, port, bot):
    subprocess.run(
        [*CERTIFY.split(), "-keyout", "privkey.pem", "-out", "fullchain.pem"], cwd=folder, check=True
    )
    site = (ROOT / "deploy/nginx/nod.conf").read_text().replace("/etc/ssl/nod", str(folder))
    site = site.replace("127.0.0.1:3000", bot.url.removeprefix("http://")).replace(
        "443", f"127.0.0.1:{port}", 1
    )
    paths = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    user = f"{pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name}"
    head = f"user {user}; daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}"
    (folder / "nginx.conf").write_text(f"{head} http {{ access_log off; {paths}\n{site} }}")
    return folder / "nginx.conf"


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_nginx_exposes_only_the_api_and_the_triggers(tmp_path):
    port, certificate = free_port(), tmp_path / "fullchain.pem"

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def status(method, path):
        connection = HTTPSConnection(
            "127.0.0.1", port, context=ssl.create_default_context(cafile=certificate)
        )
        connection.request(method, path)
        with connection.getresponse() as response:
            return response.status

    with (
        World(tmp_path, CONFIG + TRIGGER, env=ENV | {"HOOK": "another-long-secret"}) as world,
        Clients(world.start(), tmp_path) as clients,
    ):
        config = nginx_config(tmp_path, port, world.bots[0])
        nginx = Process(["nginx", "-e", "stderr", "-c", config], tmp_path / "nginx.log")
        clients.started.append(nginx)
        until(lambda: listening() or not nginx.alive)
        assert nginx.alive, nginx.output
        assert [status("POST", path) for path in ("/v1/calls", "/triggers/hook")] == [401, 401]
        for path in ("/", "/metrics", "/healthz", "/slack/events", "/v1/../metrics", "/v1/%2e%2e/metrics"):
            assert status("GET", path) == 404, path

        words, url = ("gate", "--name", "free", "--", "echo", "ran"), f"https://127.0.0.1:{port}"
        assert clients.run(*words, NOD_URL=url, SSL_CERT_FILE=str(certificate)).stdout == "ran\n"
        untrusted = clients.run(*words, NOD_URL=url)
        assert (untrusted.returncode, untrusted.stdout, "certificate" in untrusted.stderr) == (69, "", True)
