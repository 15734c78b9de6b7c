"""Deliveries as their senders write them."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx

SECRET = "a-secret-for-pages"
EXPRESSION = 'rate(errors{job="api"}[5m]) > 0.1'


def group(name, *members, status="firing", started="2026-01-01T00:00:00Z", **labels):
    """Alertmanager's webhook. `name` may be a thread's tag, by which the model finds its script."""
    common = {"alertname": name, "severity": "page"} | labels
    return {
        "version": "4",
        "groupKey": f'{{}}:{{alertname="{name}"}}',
        "truncatedAlerts": 0,
        "status": status,
        "receiver": "nod",
        "groupLabels": {"alertname": name},
        "commonLabels": {key: value for key, value in common.items() if value},
        "commonAnnotations": {"summary": "Errors are up <!channel>"},
        "externalURL": "http://127.0.0.1:9093",
        "alerts": [
            {
                "status": status,
                "labels": common | {"instance": each},
                "annotations": {},
                "startsAt": started,
                "fingerprint": each,
            }
            for each in members or ["one"]
        ],
    }


def deliver(world, body=None, trigger="pages", secret=SECRET, headers=None, **options):
    headers = ({"Authorization": f"Bearer {secret}"} if secret else {}) | (headers or {})
    url = f"{world.bots[-1].url}/triggers/{trigger}"
    return httpx.post(url, json=body, headers=headers, trust_env=False, timeout=20, **options)


def alert(name, at=0, **labels):
    """One firing alert, which began `at` seconds into the year."""
    return {
        "status": "firing",
        "labels": {"alertname": name, "severity": "page"} | labels,
        "annotations": {"runbook_url": "https://wiki.example/runbook"},
        "startsAt": (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=at)).isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.example/graph?" + urlencode({"g0.expr": EXPRESSION, "g0.tab": 1}),
    }


def notification(*alerts, key=None, url=None, **fields):
    """Alertmanager's webhook for these alerts. By default their group is named by the first."""
    labels = [each["labels"] for each in alerts]
    return {
        "groupKey": key or labels[0]["alertname"],
        "status": "firing" if any(each["status"] == "firing" for each in alerts) else "resolved",
        "commonLabels": {k: v for k, v in labels[0].items() if all(each.get(k) == v for each in labels)},
        "externalURL": url or "http://alertmanager.example",
        "alerts": list(alerts),
    } | fields
