"""What must hold in the deployment files, beyond their syntax."""

import configparser
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from nod.config.schema import WorkersConfig
from nod.store.connection import TIMEOUT
from nod.store.server import unsuitable
from tests.harness.processes import RedisServer

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
LONGEST_STOP = WorkersConfig().grace + TIMEOUT
SERVICES = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
each_side = pytest.mark.parametrize("side", ["bot", "worker"])


def pod(name):
    return next(yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()))["spec"]["template"][
        "spec"
    ]


def unit(side, section="Service"):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(DEPLOY / f"systemd/nod-{side}.service")
    return parser[section]


def test_the_image_is_not_root_and_gets_what_it_copies():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE) == ["10001"]
    copied = {
        name for line in re.findall(r"^COPY (\w.*) \S+$", dockerfile, re.MULTILINE) for name in line.split()
    }
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert copied >= {
        project["project"]["readme"],
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
    }


@each_side
def test_there_is_time_to_hand_over(side):
    assert int(SERVICES[side]["stop_grace_period"].removesuffix("s")) > LONGEST_STOP
    assert pod(side)["terminationGracePeriodSeconds"] > LONGEST_STOP
    assert int(unit(side)["TimeoutStopSec"]) > LONGEST_STOP


def test_systemd_lets_tools_finish():
    assert unit("worker")["KillMode"] == "mixed"


@each_side
def test_each_side_has_its_own_secrets(side):
    assert SERVICES[side]["env_file"] == f"{side}.env"
    assert pod(side)["containers"][0]["envFrom"] == [{"secretRef": {"name": f"nod-{side}"}}]
    assert unit(side)["EnvironmentFile"] == f"/etc/nod/{side}.env"


@each_side
def test_each_side_finds_the_runbooks_beside_its_config(side):
    assert "./config:/etc/nod:ro" in SERVICES[side]["volumes"]
    mounts = {each["mountPath"]: each["name"] for each in pod(side)["containers"][0]["volumeMounts"]}
    [volume] = (each for each in pod(side)["volumes"] if each["name"] == mounts["/etc/nod/runbooks"])
    made = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["configMapGenerator"]
    assert volume["configMap"]["name"] in [each["name"] for each in made]


@each_side
def test_an_outage_of_redis_restarts_no_pod(side):
    (container,) = pod(side)["containers"]
    assert container["readinessProbe"]["httpGet"]["path"] == {"bot": "/readyz", "worker": "/healthz"}[side]
    assert "tcpSocket" in container["livenessProbe"]
    assert "tcpSocket" in container["startupProbe"]


def test_redis_is_durable(tmp_path):
    _, *options, password_option, _ = SERVICES["redis"]["command"]
    assert pod("redis")["containers"][0]["args"][1:-1] == [*options, password_option]
    assert password_option == "--requirepass"
    server = RedisServer(tmp_path, "--appendonly", "no", *options)
    try:
        assert not unsuitable(server.client.info())
        assert (
            server.client.config_get("append*").items()
            >= {"appendonly": "yes", "appendfsync": "always"}.items()
        )
    finally:
        server.process.kill()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(tmp_path):
    for path in (DEPLOY / "systemd").iterdir():
        (tmp_path / path.name).write_text(path.read_text().replace("/opt/nod/bin/nod", sys.executable))
    argv = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    checked = subprocess.run(argv, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert "nod-" not in checked.stderr


def test_the_schedules_archive_to_a_folder_that_lasts():
    job, claim = yaml.safe_load_all((DEPLOY / "kubernetes/archive.yaml").read_text())
    spec = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    (container,), (volume,) = spec["containers"], spec["volumes"]
    assert container["args"][:4] == ["audit", "archive", "--to", container["volumeMounts"][0]["mountPath"]]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert f"audit archive --to %S/{unit('archive')['StateDirectory']} " in unit("archive")["ExecStart"]
    name, mount = SERVICES["archive"]["volumes"][0].split(":")
    assert SERVICES["archive"]["command"][:4] == ["audit", "archive", "--to", f"{mount}/audit"]
    assert name not in {each.partition(":")[0] for each in SERVICES["worker"]["volumes"]}  # tools run there


def test_the_bots_dynamic_user_has_a_home():
    assert f"HOME=%S/{unit('bot')['StateDirectory']}" in unit("bot")["Environment"].split()


def test_an_archive_that_is_made_up_at_boot_waits_for_redis():
    assert unit("archive", "Unit")["After"] == unit("worker", "Unit")["After"]


def test_compose_gives_the_bots_port_to_the_proxy_alone():
    [upstream] = re.findall(r"server (127\S+);", (DEPLOY / "nginx/nod.conf").read_text())
    published = {name: service["ports"] for name, service in SERVICES.items() if "ports" in service}
    assert published == {"bot": [f"{upstream}:3000"]}
