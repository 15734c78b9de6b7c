"""The alert rules, as Prometheus reads them."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from nod.runtime.metrics import Installation
from nod.store.connection import Store
from nod_cli.doctor.storage import _room
from tests.harness.processes import RedisServer

FILE = Path(__file__).parents[2] / "deploy/prometheus/alerts.yml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(FILE.read_text())["groups"][0]["rules"]}
# For each alert: a series, its healthy values, and those that must fire it.
CASES = {
    "NodDown": ('up{job="nod"}', "1x300", "0x300"),
    "NodSideMissing": ('nod_processes{side="bot"}', "1x300", "0x300"),
    "NodBehind": ('nod_queue_delay_seconds{side="bot"}', "2x300", "90x300"),
    "NodRedisNearlyFull": ("nod_redis_memory_bytes", "70x300", "85x300"),
    "NodOutcomeUnknown": ('nod_calls_total{outcome="unknown"}', "4x300", "4x295 5x5"),
    "NodConversationSetAside": ("nod_set_aside_conversations", "0x300", "1x300"),
    "NodModelFailing": ('nod_model_errors_total{cause="final"}', "0x295 1x5", "0+1x300"),
    "NodLeftFrozen": ("nod_frozen", "0x200 1x100", "1x300"),
}


def test_the_rules_use_metrics_that_nod_serves_and_doctor_warns_likewise(tmp_path):
    server = RedisServer(tmp_path)
    try:
        served = {
            each.name for metric in Installation(Store(server.url)).collect() for each in metric.samples
        }
        assert set(re.findall(r"\bnod_\w+", FILE.read_text())) <= served
        assert list(_room(server.client.info())) == []
        server.client.config_set("maxmemory", int(server.client.info()["used_memory"] * 1.1))
        assert "nod audit archive" in str(list(_room(server.client.info())))
    finally:
        server.process.kill()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")
def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    def case(alert, series, values, fires):
        given = {series: values, "nod_redis_memory_limit_bytes": "100x300"}
        count = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": each} for name, each in given.items()],
            "promql_expr_test": [
                {"expr": count, "eval_time": "5h", "exp_samples": [{"labels": "{}", "value": fires}]}
            ],
        }

    tests = [case(name, CASES[name][0], each, n) for name in RULES for n, each in enumerate(CASES[name][1:])]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": tests}))
    for words in (["check", "rules", FILE], ["test", "rules", tmp_path / "cases.yml"]):
        done = subprocess.run(["promtool", *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
