"""The monitoring tools, against the stand-in and against the real servers."""

import json
import math
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import httpx
import pytest
from pydantic import ValidationError

from nod.config.load import explain
from nod.config.schema import Config
from nod.conversation.values import Person
from nod.errors import InvalidArguments
from nod_demo.http_server import HttpServer, Response
from nod_demo.prometheus import PrometheusServer, Series
from tests.harness.processes import Process, free_port, until
from workers.checks.reading import read
from workers.tools.tool import Context, Provenance
from workers.toolsets import graph, series

END = 1_772_366_400  # 2026-03-01 12:00 UTC
HOUR = {"window": "1h", "end": "2026-03-01T13:00"}
SERIES = [
    Series("errors_ratio", lambda at: 0.5 if at >= END - 900 else 0.01, {"job": "api"}, "Failed requests"),
    Series("holes", lambda at: None if at < END - 1800 else math.inf if at == END else 1),
    Series("nothing", lambda at: math.nan),
    *(Series("load", lambda at, n=n: n, {"pod": f"$\\bad{{$-{n}"}) for n in range(60)),
]
UNUSED = {"url": "http://127.0.0.1:1"}  # never called


def answer(tool, context=None, **arguments):
    tool.check(arguments)
    result = tool.run(arguments, context or Context("c"))
    assert result.outcome == "ok", result.text
    told = json.loads(result.text) if result.structured else result.text
    assert not result.structured or told.get("note", "") == result.incomplete
    return told


@pytest.fixture
def server():
    with PrometheusServer(lambda: SERIES, token="open-sesame") as server:
        yield server


@pytest.fixture
def tools(load, server, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame")
    headers = {"Authorization": {"env": "TOKEN", "prefix": "Bearer"}}
    return load(prometheus={"url": server.url + "/", "headers": headers, "timezone": "europe/berlin"})


def test_only_one_series_has_a_value(tools):
    query = tools["prometheus_query"]
    assert answer(query, query='errors_ratio{job="api"}')["value"] == 0.5
    assert answer(query, query="errors_ratio", at="2026-03-01T11:00:00Z")["value"] == 0.01
    assert answer(query, query="nothing")["value"] == "NaN"
    many, none = answer(query, query="load"), answer(query, query="absent")
    assert (many["count"], len(many["series"]), none["count"]) == (60, 50, 0)
    assert "value" not in many | none and "No series" in none["note"]


def test_a_range_is_summarised(tools):
    [errors] = answer(tools["prometheus_range"], query="errors_ratio", **HOUR)["series"]
    assert errors["largest_change"] == {"at": "2026-03-01T12:45:00+01:00", "from": 0.01, "to": 0.5}
    assert (errors["trend"][:8], errors["trend"][9:]) == ([0.01] * 8, [0.5] * 3)
    [holes] = answer(tools["prometheus_range"], query="holes", **HOUR)["series"]
    assert (holes["missing_points"], holes["nan_or_inf_points"], holes["max"]) == (120, 1, 1)


@pytest.mark.parametrize("afterwards", [None, math.nan])
@pytest.mark.parametrize("condition", ["s.last < 0.1", "s.last > 0.1"])
@pytest.mark.parametrize("silent", [15, 600])
def test_a_check_cannot_tell_from_the_last_value_of_a_series_that_has_ended(
    load, afterwards, condition, silent
):
    with PrometheusServer(
        lambda: [Series("errors", lambda at: afterwards if at > END - silent else 0)]
    ) as server:
        tool = load(prometheus={"url": server.url})["prometheus_range"]
        result = tool.run({"query": "errors", "end": "2026-03-01T12:00Z"}, Context("c"))
    assert (read(f"result.series.all(s, {condition})", result).verdict == "unknown") == (silent == 600)
    assert read("result.series.all(s, s.max == 0)", result).verdict == "true"


def outage(at):
    return 0 if END - 3 * 86400 - 2700 < at < END - 3 * 86400 - 900 else 1


def test_a_short_outage_shows_in_a_long_window_or_the_answer_says_that_it_may_not(load):
    with PrometheusServer(lambda: [Series("up", outage)]) as server:
        tools = load(prometheus={"url": server.url})
        for tool in (tools["prometheus_range"], tools["prometheus_graph"]):
            week = answer(tool, query="up", window="7d", end="2026-03-01T11:52Z")
            assert week["series"][0]["min"] == 0 and "note" not in week
        year = answer(tools["prometheus_range"], query="up", window="52w", end="2026-03-01T12:00Z")
        assert "anything shorter may be missed" in year["note"]


@pytest.mark.parametrize("peak", [1, 0.9])
def test_an_outage_does_not_hide_behind_the_series_that_are_shown(load, peak):
    healthy = [Series("up", lambda _: 1, {"pod": f"a{number}"}) for number in range(25)]
    down = Series("up", lambda at: peak * (not END - 900 < at < END - 600), {"pod": "z"})
    with PrometheusServer(lambda: [*healthy, down]) as server:
        tool = load(prometheus={"url": server.url})["prometheus_range"]
        found = answer(tool, query="up", end="2026-03-01T12:00Z")
    shown = found["series"][0] if peak == 1 else found["lowest_of_the_rest"]
    assert (shown["labels"]["pod"], shown["min"]) == ("z", 0)


READS = {
    "prometheus_query": {"query": "errors_ratio"},
    "prometheus_range": {"query": "errors_ratio"},
    "prometheus_graph": {"query": "errors_ratio"},
    "prometheus_metrics": {},
    "prometheus_labels": {"metric": "errors_ratio"},
}


@pytest.mark.parametrize("name", READS)
def test_a_partial_answer_says_so_and_an_error_is_no_empty_answer(tools, server, name):
    assert "note" not in answer(tools[name], **READS[name])
    for server.marks in ({"warnings": ["a store is down"]}, {"isPartial": True}):
        assert "partial" in answer(tools[name], **READS[name])["note"]
    server.marks = {"status": "error", "error": "too busy", "data": {"resultType": "vector", "result": []}}
    result = tools[name].run(READS[name], Context("c"))
    assert result.outcome == "failed" and "too busy" in result.text


@pytest.mark.parametrize("query", ["absent", "nothing", "load"])
def test_no_data_and_a_cut_list_are_incomplete(tools, query):
    for name in ("prometheus_query", "prometheus_range"):
        assert tools[name].run({"query": query}, Context("c")).incomplete


@pytest.mark.parametrize("at", ["inf", "nan", 1e308, None])
def test_an_impossible_time_is_a_failure_or_no_data(tools, server, at):
    server.marks = {"data": {"resultType": "matrix", "result": [{"metric": {}, "values": [[at, "1"]]}]}}
    result = tools["prometheus_range"].run({"query": "up"}, Context("c"))
    assert result.outcome == "failed" or result.incomplete


def test_a_long_query_is_posted(tools):
    query = 'errors_ratio{job=~"api' + "|/" * 3000 + '"}'
    assert answer(tools["prometheus_query"], query=query)["value"] == 0.5
    assert answer(tools["prometheus_range"], query=query)["count"] == 1
    assert answer(tools["prometheus_labels"], metric=query)["series"] == 1


def test_named_servers(load):
    with (
        PrometheusServer(lambda: [Series("http.load", lambda at: 1)]) as eu,
        PrometheusServer(list) as us,
    ):
        labels = load(prometheus={"eu": {"url": eu.url}, "us": {"url": us.url}})["prometheus_labels"]
        assert [answer(labels, server=name, metric="http.load")["series"] for name in ("eu", "us")] == [1, 0]
        assert labels.traits.reads
        for server in ({}, {"server": "asia"}):
            with pytest.raises(InvalidArguments, match="server"):
                labels.check({"metric": "up"} | server)
        assert answer(load(prometheus={"eu": {"url": eu.url}})["prometheus_labels"], metric="http.load")[
            "series"
        ]


@pytest.fixture
def alertmanager(load):
    requests, body = [], []
    http = HttpServer(
        0, lambda request: requests.append(request) or Response(200, "application/json", body[0])
    )
    http.start()
    yield load(alertmanager={"url": http.url}), requests, body
    http.stop()


@pytest.mark.parametrize("written", ['service.name="shop"', '"service.name" = shop', '{service.name="shop"}'])
def test_a_label_name_with_a_dot(alertmanager, written):
    tools, requests, body = alertmanager
    body.append(b"[]")
    assert answer(tools["alertmanager_alerts"], matchers=[written]) == {"count": 0, "alerts": []}
    assert requests[0].args.getlist("filter") == ['"service.name"="shop"']


def test_an_unusable_answer_is_no_empty_list_and_no_proof_that_nothing_changed(alertmanager):
    tools, _, body = alertmanager
    body.append(b"{}")
    assert tools["alertmanager_alerts"].run({}, Context("c")).outcome == "failed"
    silence = {"matchers": ["a=b"], "duration": "1h"}
    assert tools["alertmanager_silence"].run(silence, Context("c")).outcome == "unknown"


def test_a_graph_draws_the_highest_series_or_nothing(tools):
    result = tools["prometheus_graph"].run({"query": "load"}, Context("c"))
    told = json.loads(result.text)
    assert [each["max"] for each in told["series"]] == list(range(59, 51, -1)) and told["count"] == 60
    assert [file.for_model for file in result.files] == [True]
    for query in ("nothing", "absent"):
        empty = tools["prometheus_graph"].run({"query": query}, Context("c"))
        assert not empty.files and "None was posted" in empty.text


@pytest.mark.parametrize("size", [0, 5e-324, 1.7e308])
@pytest.mark.parametrize("window", ["1s", "52w"])
def test_extremes_are_drawn_or_refused_in_words(load, size, window):
    with PrometheusServer(lambda: [Series("x", lambda at: size * math.sin(at))]) as server:
        told = answer(load(prometheus={"url": server.url})["prometheus_graph"], query="x", window=window)
    assert ("too large to draw" if size > 1 else "graph.png") in told["graph"]


def test_gaps_and_lone_points():
    samples = series.Series({}, [(0, 1), (20, 2), (30, 3), (40, math.inf)])
    values = graph.with_gaps(samples, series.Window(0, 10, 4, UTC))
    assert [math.isnan(value) for value in values] == [False, True, False, False, True]
    assert graph.isolated(values) == [True, False, False, False, False]


def test_finding_names(tools):
    found = answer(tools["prometheus_metrics"], search="Ratio ERR")
    assert found["metrics"] == ["errors_ratio (gauge): Failed requests"]
    assert answer(tools["prometheus_labels"], metric="errors_ratio")["labels"]["job"]["values"] == ["api"]


def test_refusals_name_their_cause(tools, load, server):
    assert "parse error" in tools["prometheus_query"].run({"query": "up{"}, Context("c")).text
    without = load(prometheus={"url": server.url})["prometheus_query"].run({"query": "up"}, Context("c"))
    assert without.outcome == "failed" and "HTTP 401" in without.text


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("prometheus_graph", {"query": "up", "window": "soon"}),
        ("prometheus_range", {"query": "up", "end": "yesterday"}),
        ("alertmanager_silence", {"matchers": [], "duration": "1h"}),
        ("alertmanager_silence", {"matchers": ['a="b", c="d"'], "duration": "1h"}),
        ("alertmanager_silence", {"matchers": ["a=b"], "duration": "0m"}),
        ("alertmanager_unsilence", {"id": "../status"}),
    ],
)
def test_bad_arguments_get_no_card(load, tool, arguments):
    with pytest.raises(InvalidArguments):
        load(prometheus=UNUSED, alertmanager=UNUSED)[tool].check(arguments)


def test_an_operators_tool_keeps_its_name(load):
    tools = load("def prometheus_query():\n    return 'mine'", prometheus=UNUSED)
    assert answer(tools["prometheus_query"]) == "mine" and "prometheus_graph" in tools
    assert not tools["prometheus_query"].traits.reads


def test_only_the_tools_that_change_nothing_are_reads(load):
    tools = load(prometheus=UNUSED, alertmanager=UNUSED)
    changes = [name for name, tool in tools.items() if not tool.traits.reads]
    assert changes == ["alertmanager_silence", "alertmanager_unsilence"]


def test_neither_side_loads_the_plotting_library_at_start():
    program = "import sys, workers.serve, bot.serve; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
def real(tmp_path):
    started = []

    def start(program, config, *flags):
        address = f"127.0.0.1:{free_port()}"
        (tmp_path / "server.yml").write_text(config.replace("ADDRESS", address))
        argv = [program, "--config.file=server.yml", f"--web.listen-address={address}", *flags]
        started.append(Process(argv, tmp_path / "server.log", cwd=tmp_path))

        def ready():
            with suppress(httpx.TransportError):
                return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

        until(ready, 60)
        return f"http://{address}"

    yield start
    for process in started:
        process.kill()


@pytest.mark.slow
def test_a_real_prometheus(real, load):
    config = (
        "scrape_configs: [{job_name: self, scrape_interval: 1s, static_configs: [{targets: ['ADDRESS']}]}]"
    )
    tools = load(prometheus={"url": real("prometheus", config, "--storage.tsdb.path=data")})
    query = tools["prometheus_query"]
    assert query.toolset.version()[0].isdigit()
    until(lambda: answer(query, query="count_over_time(up[1m])").get("value", 0) >= 3, 60)
    assert answer(query, query="1/0")["value"] == "+Inf"
    assert "parse error" in query.run({"query": "sum("}, Context("c")).text
    assert "prometheus_range" in query.run({"query": "up[1m]"}, Context("c")).text
    assert "(gauge)" in answer(tools["prometheus_metrics"], search="go_goroutines")["metrics"][0]
    assert answer(tools["prometheus_labels"], metric="up")["labels"]["job"]["values"] == ["self"]
    [up] = answer(tools["prometheus_range"], query="up", window="1m")["series"]
    assert up["last"] == 1 and up["missing_points"]
    assert "graph.png" in answer(tools["prometheus_graph"], query="up", window="1m")["graph"]


@pytest.mark.slow
def test_a_real_prometheus_shows_a_short_outage_in_a_week(real, load, tmp_path):
    samples = "".join(f"up {outage(at)} {at}\n" for at in range(END - 7 * 86400, END, 60))
    (tmp_path / "up.txt").write_text(samples + "# EOF\n")
    fill = [
        "promtool",
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=200h",
        "up.txt",
        "data",
    ]
    subprocess.run(fill, cwd=tmp_path, check=True, capture_output=True)
    url = real("prometheus", "{}", "--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y")
    tool = load(prometheus={"url": url})["prometheus_range"]
    for query in ("up", 'up{job!~"x' + "|/" * 3000 + '"}'):
        assert answer(tool, query=query, window="7d", end="2026-03-01T11:52Z")["series"][0]["min"] == 0


@pytest.mark.slow
def test_a_real_native_histogram_is_not_missing(real, load):
    def part(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    # In protobuf, the only format that carries one: a count of 7, all in the zero bucket.
    histogram = b"\x08\x07\x31" + struct.pack("<d", 0.001) + b"\x38\x07"
    family = part(1, b"latency") + b"\x18\x04" + part(4, part(7, histogram))
    kind = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
    target = HttpServer(0, lambda _: Response(200, kind, bytes([len(family)]) + family))
    target.start()
    job = f"{{job_name: a, scrape_interval: 1s, static_configs: [{{targets: ['{target.url[7:]}']}}]}}"
    url = real("prometheus", f"scrape_configs: [{job}]", "--enable-feature=native-histograms")
    tool = load(prometheus={"url": url})["prometheus_range"]
    try:
        until(lambda: answer(tool, query="latency", window="1m")["count"], 60)
    finally:
        target.stop()
    told = answer(tool, query="latency", window="1m")
    assert told["series"][0]["last"] == 7 and "histogram_quantile" in told["note"]


@pytest.mark.slow
def test_a_real_alertmanager(real, load):
    program = shutil.which("prometheus-alertmanager") or "alertmanager"
    config = "{route: {receiver: nobody}, receivers: [{name: nobody}]}"
    url = real(program, config, "--storage.path=data", "--cluster.listen-address=")
    firing = [{"labels": {"alertname": "Down", "pod": pod}} for pod in ("api-1", "db-1")]
    httpx.post(f"{url}/api/v2/alerts", json=firing, trust_env=False).raise_for_status()
    tools = load(alertmanager={"url": url})
    alerts, silences, silence, unsilence = tools.values()
    assert alerts.toolset.version()[0].isdigit() and answer(alerts)["count"] == 2

    wanted = {"matchers": [" alertname = \u201cDown\u201d", r"pod=~api-\d"], "duration": "1H30m"}
    assert silence.preview(wanted).text.splitlines()[1:] == ["alertname=Down, pod=api-1"]
    ana, carl = Person(id="U0ANA0001", name="Ana"), Person(id="U0CARL001", name="Carl")
    behind = Provenance(requesters=(carl,), approvers=(ana,))
    id = answer(silence, Context("c", provenance=behind), **wanted)["id"]
    [made] = answer(silences)["silences"]
    assert made["created_by"] == "Ana (U0ANA0001), through Nod"
    assert round((datetime.fromisoformat(made["until"]) - datetime.now(UTC)).total_seconds() / 600) == 9
    assert [each["silenced_by"] for each in answer(alerts, matchers=["pod!=db-1"])["alerts"]] == [[id]]

    assert 'alertname="Down"' in unsilence.preview({"id": id}).text
    answer(unsilence, id=id)
    assert answer(silences)["count"] == 0
    assert silence.run({"matchers": ["pod=~.*"], "duration": "1h"}, Context("c")).outcome == "failed"


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ({}, "tools.prometheus.url: missing. Add it."),
        ({"eu": {}}, "tools.prometheus.eu.url: missing. Add it."),
        (UNUSED | {"eu": UNUSED}, "tools.prometheus: to use several servers"),
        (UNUSED["url"], "tools.prometheus: write a table of keys"),
    ],
)
def test_a_mistake_in_either_form_of_the_table_is_explained_once(load, table, advice):
    with pytest.raises(ValidationError) as refusal:
        load(prometheus=table)
    [line] = explain(refusal.value, Config)
    assert line.startswith(advice)


@pytest.mark.parametrize("page", ["<!DOCTYPE html><title>Sign in</title>", '{"error": "Sign in"}', ""])
def test_a_login_page_is_no_answer(load, page):
    http = HttpServer(0, lambda _: Response(200, "text/html", page.encode()))
    http.start()
    try:
        tools = load(**{name: {"url": http.url} for name in ("prometheus", "alertmanager", "loki")})
        others = {"alertmanager_alerts": {}, "alertmanager_silences": {}, "loki_query": {"query": "{}"}}
        for name, arguments in (READS | others).items():
            assert tools[name].run(arguments, Context("c")).outcome == "failed", name
    finally:
        http.stop()
