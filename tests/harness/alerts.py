"""Deliveries as their senders write them."""

import httpx

SECRET = "a-secret-for-pages"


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
