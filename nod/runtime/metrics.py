"""/metrics. The figures are the whole installation's, kept in Redis, so every process serves the same."""

from collections.abc import Iterable, Iterator
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nod.errors import StoreUnavailable
from nod.runtime.web import text
from nod.store.connection import Store
from nod.store.server import figures

COUNTERS = {
    "loop_seconds": (
        "Time that finished requests spent in each loop.",
        ["loop"],
        ["model", "tools", "people"],
    ),
    "tokens": ("Tokens used.", ["kind"], ["input", "output"]),
    "calls": ("Tool calls, by how they ended.", ["outcome"], ["ok", "failed", "unknown"]),
    "model_errors": ("Model replies that could not be used.", ["cause"], ["transient", "final"]),
    "slack_errors": ("Failed calls of Slack's Web API.", ["method", "kind"], []),
}


class Installation(Collector):
    def __init__(self, store: Store) -> None:
        self.store = store

    def collect(self) -> Iterator[Metric]:
        now = figures(self.store.impatient)
        for name, (meaning, labels, always) in COUNTERS.items():
            counter = CounterMetricFamily(f"nod_{name}", meaning, labels=labels)
            for field, value in ({f"{name} {label}": 0.0 for label in always} | now.totals).items():
                if field.startswith(f"{name} "):
                    counter.add_metric(field.split()[1:], value)
            yield counter

        for name, meaning, value in (
            ("waiting_approvals", "Cards whose call has not started or ended.", now.waiting),
            ("oldest_approval_age_seconds", "Age of the oldest of them.", now.oldest_waiting),
            ("abandoned_threads", "Functions that timed out and still run.", now.abandoned),
            ("frozen", "Whether the freeze is on.", now.frozen),
            ("set_aside_conversations", "Conversations that wait for an operator.", now.set_aside),
            ("redis_memory_bytes", "Memory that Redis uses.", now.memory[0]),
            ("redis_memory_limit_bytes", "Its maxmemory, or else its machine's memory.", now.memory[1]),
            ("audit_records", "Audit records that are in Redis, not yet archived.", now.audit_records),
        ):
            yield GaugeMetricFamily(f"nod_{name}", meaning, value)
        for name, meaning, by_side in (
            ("queue_delay_seconds", "How long the oldest due conversation has waited.", now.queue_delay),
            ("processes", "Live processes.", now.processes),
        ):
            gauge = GaugeMetricFamily(f"nod_{name}", meaning, labels=["side"])
            for side, amount in by_side.items():
                gauge.add_metric([side], amount)
            yield gauge


def metrics(store: Store) -> WSGIApplication:
    registry = CollectorRegistry()
    registry.register(Installation(store))
    ProcessCollector(registry=registry)
    page: WSGIApplication = make_wsgi_app(registry)

    def application(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            return page(request, respond)
        except StoreUnavailable:
            return text(respond, "503 Service Unavailable", "Redis is unreachable")

    return application
