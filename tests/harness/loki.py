"""A strict stand-in for Loki's query API. Of LogQL it knows selectors, line filters and count_over_time."""

import json
import re
from datetime import datetime

from nod_demo.http_server import HttpServer, Response
from nod_demo.prometheus import MATCHER, as_json, matches

FILTER = r'\s*(\|=|!=|\|~|!~)\s*"([^"\\]*)"'
LOG_QUERY = re.compile(rf"\{{(?P<matchers>(?:{MATCHER})+)\}}(?P<filters>(?:{FILTER})*)")
COUNT = re.compile(r"count_over_time\((.*)\[(\d+)m\]\)")


class Refused(Exception):
    pass


class Loki:
    def __init__(self, tenant):
        self.tenant, self.marks = tenant, {}
        self.lines = []  # Unix seconds, labels and text, oldest first
        self.http = HttpServer(0, self.answer)
        self.url = self.http.url

    def answer(self, request):
        if len(request.full_path) > 8192:
            return Response(414, "text/html", b"Request-URI Too Large")
        if request.headers.get("X-Scope-OrgID") != self.tenant:
            return Response(401, "text/plain", b"no org id\n")
        if request.path == "/loki/api/v1/labels":
            return as_json(200, {"status": "success"})
        if request.path != "/loki/api/v1/query_range":
            return Response(404, "text/plain", b"404 page not found\n")
        try:
            return as_json(200, {"status": "success", "data": self.data(request.values)} | self.marks)
        except Refused as refusal:
            return Response(400, "text/plain", str(refusal).encode())

    def data(self, given):
        start, end, limit = seconds(given["start"]), seconds(given["end"]), int(given.get("limit", 100))
        if limit > 5000:
            raise Refused(f"max entries limit per query exceeded, limit > max_entries_limit ({limit} > 5000)")
        if end - start > 721 * 3600:
            raise Refused("the query time range exceeds the limit")
        if counted := COUNT.fullmatch(given["query"]):
            found, span = self.selected(counted[1]), int(counted[2]) * 60
            steps = range(int(start), int(end) + 1, int(given["step"]))
            counts = [(step, sum(step - span < at <= step for at, _, _ in found)) for step in steps]
            values = [[at, str(count)] for at, count in counts if count]
            return {"resultType": "matrix", "result": [{"metric": {}, "values": values}] if values else []}
        found = [each for each in self.selected(given["query"]) if start <= each[0] < end]
        streams = {}
        for at, labels, text in (found if given.get("direction") == "forward" else found[::-1])[:limit]:
            stream = streams.setdefault(json.dumps(labels), {"stream": labels, "values": []})
            stream["values"].append([str(int(at * 1e9)), text])
        return {"resultType": "streams", "result": list(streams.values())}

    def selected(self, query):
        if not (parts := LOG_QUERY.fullmatch(re.sub(r"#.*", "", query).strip())):
            raise Refused("parse error at line 1, col 1: syntax error")
        matchers, filters = re.findall(MATCHER, parts["matchers"]), re.findall(FILTER, parts["filters"])
        return [
            (at, labels, text)
            for at, labels, text in self.lines
            if all(matches(labels.get(name, ""), *rest) for name, *rest in matchers)
            and all(
                bool(re.search(x if "~" in op else re.escape(x), text)) == (op[0] == "|") for op, x in filters
            )
        ]


def seconds(written):
    if written.isdecimal():  # so milliseconds mean 1970
        return int(written) / (1 if len(written) <= 10 else 1e9)
    return datetime.fromisoformat(written).timestamp()
