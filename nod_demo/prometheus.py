"""A stand-in for Prometheus's HTTP API. Of PromQL it knows only numbers and selectors, and refuses the rest."""

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from nod.data import Json
from nod_demo.http_server import HttpServer, Request, Response

MATCHER = r'\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*"([^"\\]*)"\s*(?:,|(?=\})|$)'
SELECTOR = re.compile(rf"(?P<name>[a-zA-Z_:][\w:]*)?\s*(?:\{{(?P<matchers>(?:{MATCHER})*)\}})?")
MAX_POINTS = 11_000
LONGEST_URL = 8192  # as behind nginx


@dataclass(frozen=True)
class Series:
    name: str
    value_at: Callable[[float], float | None]  # given Unix seconds; None where there is no sample
    labels: Mapping[str, str] = field(default_factory=dict)
    help: str = ""

    @property
    def metric(self) -> dict[str, str]:
        return {"__name__": self.name, **self.labels}


class BadData(Exception):
    pass


class PrometheusServer:
    """`series` is called for every request. With a token, each must carry it as a bearer token."""

    def __init__(self, series: Callable[[], Iterable[Series]], port: int = 0, token: str = "") -> None:
        self._series, self._token = series, token
        self._http = HttpServer(port, self._answer)
        self.url = self._http.url
        self.marks: Json = {}  # added to each successful answer, such as "warnings"

    def __enter__(self) -> Self:
        self._http.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.stop()

    def _answer(self, request: Request) -> Response:
        if len(request.full_path) > LONGEST_URL:
            return Response(414, "text/html", b"<h1>414 Request-URI Too Large</h1>")
        if self._token and request.headers.get("Authorization") != f"Bearer {self._token}":
            return Response(401, "text/plain", b"Unauthorized\n")
        try:
            data = self._data(request.path, request.values)
        except BadData as error:
            return as_json(400, {"status": "error", "errorType": "bad_data", "error": str(error)})
        if data is None:
            return Response(404, "text/plain", b"404 page not found\n")
        return as_json(200, {"status": "success", "data": data} | self.marks)

    def _data(self, path: str, given: Mapping[str, str]) -> object:
        match path:
            case "/api/v1/query":
                at = seconds(given, "time") if "time" in given else time.time()
                if re.fullmatch(r"\d+(\.\d+)?", query := given.get("query", "")):
                    return {"resultType": "scalar", "result": [at, query]}
                found = self._sampled(query, [at])
                vector = [{"metric": each["metric"], "value": each["values"][0]} for each in found]
                return {"resultType": "vector", "result": vector}
            case "/api/v1/query_range":
                return {"resultType": "matrix", "result": self._sampled(given.get("query", ""), steps(given))}
            case "/api/v1/series":
                return [each.metric for each in self._selected(given.get("match[]", ""))]
            case "/api/v1/label/__name__/values":
                return sorted({each.name for each in self._series()})
            case "/api/v1/metadata":
                return {
                    s.name: [{"type": "gauge", "help": s.help, "unit": ""}] for s in self._series() if s.help
                }
            case "/api/v1/status/buildinfo":
                return {"version": "stand-in"}
        return None

    def _selected(self, query: str) -> list[Series]:
        selector = SELECTOR.fullmatch(query.strip())
        if not selector or not (selector["name"] or selector["matchers"]):
            raise BadData('parse error: this stand-in knows only selectors, such as up{job="api"}')
        matchers = re.findall(MATCHER, selector["matchers"] or "")
        return [
            each
            for each in self._series()
            if selector["name"] in (None, each.name)
            and all(matches(each.metric.get(name, ""), *rest) for name, *rest in matchers)
        ]

    def _sampled(self, query: str, times: list[float]) -> list[Json]:
        return [
            {"metric": each.metric, "values": values}
            for each in self._selected(query)
            if (values := [[at, spelled(value)] for at in times if (value := each.value_at(at)) is not None])
        ]


def matches(value: str, operator: str, wanted: str) -> bool:
    try:
        same = bool(re.fullmatch(wanted, value)) if "~" in operator else value == wanted
    except re.error as error:
        raise BadData(f"parse error: error parsing regexp: {error}") from None
    return same != operator.startswith("!")


def seconds(given: Mapping[str, str], name: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", given.get(name, "")):
        raise BadData(f'invalid parameter "{name}": cannot parse {given.get(name, "")!r}')
    return float(given[name])


def steps(given: Mapping[str, str]) -> list[float]:
    start, end, step = (seconds(given, name) for name in ("start", "end", "step"))
    if end < start or not step:
        raise BadData("the end must not be before the start, and the step must be above zero")
    if (end - start) / step > MAX_POINTS:
        raise BadData(f"exceeded maximum resolution of {MAX_POINTS:,} points per timeseries")
    return [start + step * index for index in range(int((end - start) / step) + 1)]


def spelled(value: float) -> str:
    return "NaN" if math.isnan(value) else {math.inf: "+Inf", -math.inf: "-Inf"}.get(value, str(value))


def as_json(status: int, body: Json) -> Response:
    return Response(status, "application/json", json.dumps(body).encode())
