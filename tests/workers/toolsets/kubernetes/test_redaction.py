import json
import random
import string

import pytest

from workers.toolsets.kubernetes.diffs import differences
from workers.toolsets.kubernetes.redaction import redacted, scrubbed, secrets_of

WORD = "swordfish"  # only its label gives it away


def env(name, value):
    return {"env": [{"name": name, "value": value}]}


def places(secret):
    """Nothing here says that the value is a secret."""
    return [
        env("SETTING", secret),
        env("UPSTREAM", f"https://hooks.example.com/services/{secret}"),
        {"args": ["serve", secret, "--fast"]},
        {"args": [f"--setting={secret}"]},
        {"command": ["sh", "-c", f"exec serve '{secret}'"]},
        {"metadata": {"annotations": {"example.com/setting": secret}}},
        {"data": {"app.ini": f"[main]\nsetting = {secret}\n"}},
    ]


@pytest.mark.parametrize(
    "item",
    [
        env("DB_PASSWORD", WORD),
        env("apiKey", WORD),
        env("DATABASE_URL", f"postgres://shop:{WORD}@db:5432/shop"),
        env("DATABASE_URL", f"postgres://shop:{WORD}/x@db:5432/shop"),
        env("DATABASE", f"shop:{WORD}@tcp(db:3306)/shop"),
        env("DATABASE", f"Server=db;Password={WORD};"),
        env("JAVA_OPTS", f"-Xmx512m -Ddb.password={WORD}"),
        env("SETTINGS", json.dumps({"db": {"password": WORD}})),
        {"args": ["--password", WORD]},
        {"args": ["--db.password", WORD]},
        {"spec": {"extraArgs": ["--password", WORD]}},
        {"args": [f"--token={WORD}"]},
        {"args": ["redis-cli", "-a", WORD]},
        {"args": ["mysql", f"-p{WORD}"]},
        {"command": ["sh", "-c", f'serve --secret "blue {WORD}" --fast']},
        {"command": ["sh", "-c", f"curl -H 'Authorization: Bearer {WORD}' db"]},
        {"command": ["sh", "-c", f"curl -u shop:{WORD} db"]},
        {"httpHeaders": [{"name": "X-Api-Key", "value": WORD}]},
        {"metadata": {"annotations": {"example.com/token": WORD}}},
        {"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": WORD}}},
        {"data": {"key": WORD}},
        {"data": {"app.yaml": f"db:\n  password: |\n    {WORD}\n  host: db"}},
        {"data": {"app.yaml": f"env:\n- name: TOKEN\n  value: {WORD}"}},
        {"binaryData": {"store": WORD}},
        {"spec": {"adminPassword": WORD}},
        {"spec": {"credentials": {"user": "shop", "value": WORD}}},
        {"spec": {"url": f"amqp://shop:{WORD}@queue"}},
    ],
    ids=str,
)
def test_a_labelled_secret_is_hidden(item):
    assert WORD not in json.dumps(redacted(item))


@pytest.mark.parametrize(
    "use",
    [
        {"args": ["--password=$(DB)"]},
        {"args": ["--db.password", "$(DB)"]},
        {"args": ["redis-cli", "-a", "$(DB)"]},
        {"args": ["--password", WORD]},
        {"command": ["sh", "-c", 'serve --token "${DB}" --fast']},
        {"command": ["sh", "-c", "mysql -p$DB"]},
        {"command": ["sh", "-c", "curl -u shop:$DB db"]},
        {"livenessProbe": {"exec": {"command": ["sh", "-c", "redis-cli -a $DB ping"]}}},
        {"lifecycle": {"preStop": {"exec": {"command": ["leave", "--token", WORD]}}}},
        env("URL", "postgres://shop:$(DB)@db/shop"),
        env("CONNECTION", f"Server=db;Password={WORD};Pooling=true"),
        env("OPTS", f"-Xmx1g -Ddb.password={WORD}"),
        env("PGPASSWORD", "$(DB)"),
    ],
    ids=str,
)
def test_a_harmless_name_hides_nothing_that_is_used_as_a_secret(use):
    settings = [{"name": "DB", "value": WORD}, {"name": "MODE", "value": "standby"}, *use.get("env", [])]
    spec = {"containers": [use | {"env": settings}]}
    shown = json.dumps(redacted(spec)) + scrubbed(f"login with {WORD} failed", secrets_of(spec))
    assert WORD not in shown and "standby" in shown


def test_a_generated_secret_is_hidden_without_a_label():
    chance = random.Random(1)
    for alphabet in (string.ascii_letters + string.digits, "0123456789abcdef", string.ascii_letters + "+/"):
        for _ in range(50):
            secret = "".join(chance.choices(alphabet, k=chance.randint(16, 40)))
            for item in places(secret):
                assert secret[4:14] not in json.dumps(redacted(item)), item


@pytest.mark.parametrize(
    "item",
    [
        env("LOG_LEVEL", "debug"),
        env("DB_HOST", "shop.c9akciq32.eu-west-1.rds.example.com:5432"),
        env("JAVA_OPTS", "-Xmx512m"),
        env("UPSTREAM", "http://orders.shop.svc:8080/api/v2"),
        {"env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db-7f9c2", "key": "token"}}}]},
        {"envFrom": [{"secretRef": {"name": "db"}}], "imagePullSecrets": [{"name": "registry"}]},
        {"volumes": [{"name": "tls", "secret": {"secretName": "web-tls"}}]},
        {"tolerations": [{"key": "gpu", "value": "true"}], "topologyKey": "zone"},
        env("HOST", "orders") | {"args": ["--upstream=$(HOST)"]},
        {"env": ["staging", {"value": 1}], "args": 3},
        {"args": ["--port", "8080", "--timeout=30s", "/etc/app.yaml"]},
        {"annotations": {"kubectl.kubernetes.io/restartedAt": "2026-01-02T03:04:05Z"}},
    ],
    ids=str,
)
def test_an_ordinary_setting_is_shown(item):
    assert redacted(item) == item


def test_prose_keeps_its_cause_and_loses_its_secrets():
    spec = {"containers": [env("DB_PASSWORD", WORD) | {"args": ["--token", "opensesame"]}]}
    log = f'FATAL password authentication failed for "shop" with {WORD}, opensesame and api_key=abc at db://u:pw@db'
    assert scrubbed(log, secrets_of(spec)) == (
        'FATAL password authentication failed for "shop" with [secret], [secret] and api_key=[secret] '
        "at db://[secret]@db"
    )


def test_a_diff_says_that_a_secret_changed_and_shows_neither_value():
    before, after = ({"containers": [{"name": "app"} | env("TOKEN", each)]} for each in ("one", "two"))
    assert differences(before, after) == ["containers[app].env[TOKEN].value: a hidden part differs"]
    assert differences(before, before) == []


def test_a_log_keeps_its_json_and_its_other_lines():
    assert json.loads(scrubbed('{"token":"abc","msg":"denied"}')) == {"token": "[secret]", "msg": "denied"}
    assert "FATAL" in scrubbed('Value: "cut short\nFATAL out of disk\nINFO "bye"')
