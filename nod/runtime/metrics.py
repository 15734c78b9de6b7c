"""/metrics. The figures are the whole installation's, kept in Redis, so every process serves the same."""

from collections.abc import Iterable, Iterator
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from nod.runtime.web import text
from nod.store import keys
from nod.store.journal import Store

# A field of the totals is a counter's name and its labels' values, with spaces between.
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
        yield from self.counters()
        yield from self.gauges()

    def counters(self) -> Iterator[Metric]:
        totals = {
            field.decode(): float(value)
            for field, value in self.store.command("HGETALL", keys.TOTALS).items()
        }
        for name, (meaning, labels, always) in COUNTERS.items():
            counter = CounterMetricFamily(f"nod_{name}", meaning, labels=labels)
            for field, value in ({f"{name} {label}": 0.0 for label in always} | totals).items():
                if field.startswith(f"{name} "):
                    counter.add_metric(field.split()[1:], value)
            yield counter

    def gauges(self) -> Iterator[Metric]:
        command = self.store.command
        seconds, microseconds = command("TIME")
        now = seconds + microseconds / 1e6

        def age_of_first(key: str) -> float:
            first = command("ZRANGE", key, 0, 0)
            return max(now - float(command("ZSCORE", key, first[0]) or now), 0) if first else 0

        yield GaugeMetricFamily(
            "nod_waiting_approvals",
            "Cards whose call has not started or ended.",
            command("ZCARD", keys.WAITING),
        )
        yield GaugeMetricFamily(
            "nod_oldest_approval_age_seconds", "Age of the oldest of them.", age_of_first(keys.WAITING)
        )
        yield GaugeMetricFamily("nod_frozen", "Whether the freeze is on.", command("EXISTS", keys.FREEZE))
        delay = GaugeMetricFamily(
            "nod_queue_delay_seconds", "How long the oldest due conversation has waited.", labels=["side"]
        )
        processes = GaugeMetricFamily("nod_processes", "Live processes.", labels=["side"])
        for side in keys.SIDES:
            delay.add_metric([side], age_of_first(keys.due(side)))
            processes.add_metric([side], self.store.live_processes(side))
        yield from (delay, processes)


def metrics(store: Store) -> WSGIApplication:
    registry = CollectorRegistry()
    registry.register(Installation(store))
    ProcessCollector(registry=registry)
    figures: WSGIApplication = make_wsgi_app(registry)

    def application(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            return figures(request, respond)
        except RedisError:
            return text(respond, "503 Service Unavailable", "Redis is unreachable")

    return application
