"""Plays Prometheus and Alertmanager for the example service: it keeps the error rate, and alerts on it."""

import importlib.util
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_urlsafe

import httpx

from nod.data import Json
from nod_demo.prometheus import Series

METRIC, THRESHOLD = "api_errors_ratio", 0.01
ALERT_NAME, NODE_ALERT = "HighErrorRate", "NodeFailing"
BAD_RELEASE, CANARIES, LONE_NODE = "v3", (1, 2), 7
# In seconds. A plan that undoes itself is over long before the alert would fire.
FIRES_AFTER, RESOLVES_AFTER, SCRAPE_EVERY = 180, 3, 0.25


class Monitor:
    def __init__(self, folder: Path) -> None:
        spec = importlib.util.spec_from_file_location("example_ops", folder / "ops.py")
        assert spec and spec.loader
        self.ops = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.ops)
        self.secret, self.webhook = token_urlsafe(), ""
        self.changes: list[tuple[float, float]] = []  # when the error rate changed, and to what
        self.firing_since: datetime | None = None
        self.labels = {"alertname": ALERT_NAME}  # of the alert that fires, or would fire next
        self.lock = threading.Lock()

    @contextmanager
    def watching(self, webhook: str) -> Iterator[None]:
        self.webhook, done = webhook, threading.Event()

        def watch() -> None:
            while not done.wait(SCRAPE_EVERY):
                with self.lock, suppress(httpx.HTTPError, TimeoutError):  # the next round tries again
                    self.scrape()
                    self.evaluate()

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def break_service(self, one_node: bool = False) -> None:
        """Ends any earlier incident, puts the bad release on the canaries, and sends the alert or says why not.

        One node alone has an alert of its own, for which the example has a runbook.
        """
        with self.lock:
            nodes = self.ops.service_health("api")["nodes"]
            bad = [int(node) for node, release in nodes.items() if release == BAD_RELEASE]
            stable = max(set(nodes.values()) - {BAD_RELEASE}, default="v1")
            try:
                self.release(bad, stable, and_skip=4 * FIRES_AFTER)
                self.evaluate()
                was_mended = not self.firing_since
                if was_mended:
                    of_node = {"alertname": NODE_ALERT, "node": str(LONE_NODE), "stable_release": stable}
                    self.labels = of_node if one_node else {"alertname": ALERT_NAME}
                self.release([LONE_NODE] if one_node else CANARIES, BAD_RELEASE, and_skip=FIRES_AFTER)
                self.evaluate()
            except httpx.HTTPError:
                raise RuntimeError("Nod did not take the alert") from None
            if not (was_mended and self.firing_since):
                raise RuntimeError("No new alert fired, because a plan is changing the api")

    def release(self, nodes: Iterable[int], release: str, and_skip: float) -> None:
        """Nobody wants to wait for an alert, so the history moves back as if that time had passed."""
        for node in nodes:
            self.ops._switch(node, release)
        self.scrape()
        self.changes = [(at - and_skip, errors) for at, errors in self.changes]

    def scrape(self) -> None:
        errors = self.ops.service_health("api")["errors"]
        if not self.changes or self.changes[-1][1] != errors:
            self.changes.append((time.time(), errors))

    def series(self) -> list[Series]:
        def value_at(moment: float) -> float | None:
            return next((errors for at, errors in reversed(self.changes) if at <= moment), None)

        return [Series(METRIC, value_at, {"job": "api"}, "The share of the api's requests that fail")]

    def evaluate(self) -> None:
        at, errors = self.changes[-1]
        failing, lasted = errors > THRESHOLD, time.time() - at
        if failing and not self.firing_since and lasted >= FIRES_AFTER:
            self.send("firing", now := datetime.now(UTC))
            self.firing_since = now
        elif self.firing_since and not failing and lasted >= RESOLVES_AFTER:
            self.send("resolved", self.firing_since)
            self.firing_since, self.labels = None, {"alertname": ALERT_NAME}

    def send(self, status: str, since: datetime) -> None:
        headers = {"Authorization": f"Bearer {self.secret}"}
        httpx.post(
            self.webhook, json=group(status, since, self.labels), headers=headers, trust_env=False
        ).raise_for_status()


def group(status: str, since: datetime, own: dict[str, str]) -> Json:
    """As Alertmanager's webhook writes it."""
    name, labels = own["alertname"], own | {"job": "api", "severity": "page"}
    notes = {"summary": f"Over {THRESHOLD:.0%} of the api's requests are failing."}
    return {
        "version": "4",
        "groupKey": f'{{}}:{{alertname="{name}"}}',
        "status": status,
        "receiver": "nod",
        "groupLabels": {"alertname": name},
        "commonLabels": labels,
        "commonAnnotations": notes,
        "alerts": [{"status": status, "labels": labels, "annotations": notes, "startsAt": since.isoformat()}],
    }
