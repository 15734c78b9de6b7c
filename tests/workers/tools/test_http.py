import gzip
import json
import socket
import threading
import tomllib
import tracemalloc
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pydantic import ValidationError

from nod.config.schema import Config
from nod.config.tools import HttpConfig, ToolsConfig
from nod.errors import InvalidArguments, SetupError
from workers.checks.reading import read
from workers.registry import toolset_tools
from workers.tools.http import HttpTool
from workers.tools.tool import CannotCompute, Context, Result

CONTEXT = Context("c")
TEXT = {"type": "string"}
JSON = {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.respond(self)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


def reply(status, body=b"", headers=None):
    def respond(handler):
        handler.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    return respond


def trickle(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
    while not handler.server.ended.wait(0.02):
        handler.wfile.write(b"a")


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.respond, server.ended = [], reply(204), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.ended.set()
        server.shutdown()


def tool(url, **keys):
    return HttpTool("t", HttpConfig(description="d", url=url, **keys), 30, 1000)


def test_the_documented_tool_sends_what_it_shows(server, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/http-tools.md").read_text()
    example = page.split("```")[1].removeprefix("toml").replace("https://tickets.example.com", server.url)
    config = HttpConfig(**tomllib.loads(example)["tools"]["http"]["open_ticket"])
    for unusable in ("", "two\nlines"):
        monkeypatch.setenv("TICKETS_TOKEN", unusable)
        with pytest.raises(SetupError, match="TICKETS_TOKEN"):
            HttpTool("t", config, 30, 1000)
    monkeypatch.setenv("TICKETS_TOKEN", "made-up")
    ticket, arguments = HttpTool("t", config, 30, 1000), {"project": "ops", "title": 'é", "a": "{b}'}
    assert ticket.run(arguments, CONTEXT) == Result("ok", "HTTP 204 No Content.", empty=True)
    [request] = server.requests
    assert request.path == "/api/projects/ops/tickets?notify=true"
    assert json.loads(request.body) == {"title": '[Nod] é", "a": "{b}'}
    assert request.headers["Authorization"] == "Bearer made-up"
    assert ticket.render(arguments).splitlines() == [
        f"POST {server.url}{request.path}",
        "Accept: application/json",
        "Authorization: Bearer $TICKETS_TOKEN",
        "",
        request.body.decode(),
    ]
    assert '"labels": ["a"]' in ticket.render(arguments | {"labels": ["a"]})
    assert "made-up" not in ticket.definition.model_dump_json()


def test_arguments_are_encoded_for_their_place(server):
    params = {"x": TEXT, "tags": {"type": "array"}}
    search = tool(server.url + "/{x}?q={x}", query={"tag": "{tags}", "n": 1}, params=params)
    search.run({"x": "a/b?c#&", "tags": ["a b", "&"]}, CONTEXT)
    assert server.requests[0].path == "/a%2Fb%3Fc%23%26?q=a%2Fb%3Fc%23%26&tag=a%20b&tag=%26&n=1"


@pytest.mark.parametrize(
    "value", ["", ".", "..", "/", "a/../b", "..\\a", "%2e%2e", "..;", "a" * 70_000, 1], ids=range(10)
)
def test_arguments_stay_in_their_part_of_the_path(server, value):
    with pytest.raises(InvalidArguments):
        tool(server.url + "/items/{x}", params={"x": TEXT}).check({"x": value})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "http://localhost{x}/"}, "host and port"),
        ({"url": "{x}/a"}, "host and port"),
        ({"url": "localhost/a"}, "whole address"),
        ({"url": "http://a:b@localhost/{x}"}, "credentials"),
        ({"url": "http://localhost/{x"}, "unmatched"),
        ({"url": "http://localhost/"}, "never used"),
        ({"query": {"a": "{y}"}}, "not in params"),
        ({"method": "post", "body": {"a": ["{y}"]}}, "not in params"),
        ({"body": {}}, "sends no body"),
        ({"params": {"x": TEXT | {"optional": True}}}, "exactly one"),
        ({"headers": {"A": "a\nb"}}, "one line"),
        ({"headers": {"Authorization": "Bearer a"}}, "cards show"),
    ],
)
def test_faulty_templates_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        HttpConfig(**{"description": "d", "url": "http://localhost/{x}", "params": {"x": TEXT}} | keys)


@pytest.mark.parametrize(
    ("respond", "result"),
    [
        (reply(200, b"[1]", JSON), Result("ok", "[1]", structured=True)),
        (reply(200, gzip.compress(b"[1") + gzip.compress(b"]"), JSON | GZIP), Result("ok", "[1]", True)),
        (reply(200, b"[1", JSON), Result("ok", "[1")),
        (reply(200, b"\xe9", {"Content-Type": "text/plain; charset=latin-1"}), Result("ok", "é")),
        (reply(404, b"Gone"), Result("failed", "HTTP 404 Not Found.\nGone")),
        (
            reply(302, b"", {"Location": "/b"}),
            Result("failed", "HTTP 302 Found. Redirects are not followed.\n"),
        ),
    ],
)
def test_a_response_is_a_result(server, respond, result):
    server.respond = respond
    assert tool(server.url).run({}, CONTEXT) == result
    assert len(server.requests) == 1


def test_cookies_are_not_kept(server):
    server.respond, visit = reply(200, headers={"Set-Cookie": "a=b"}), tool(server.url)
    visit.run({}, CONTEXT)
    visit.run({}, CONTEXT)
    assert "Cookie" not in server.requests[1].headers


@pytest.mark.parametrize(
    "respond",
    [
        trickle,
        lambda _: None,
        reply(200, b"a", {"Content-Length": 9}),
        reply(200, gzip.compress(b"a")[:-4], GZIP),
    ],
)
def test_a_timeout_or_break_after_sending_is_unknown(server, respond):
    server.respond = respond
    assert tool(server.url, timeout="1s").run({}, CONTEXT).outcome == "unknown"


def test_a_stopped_request_is_abandoned(server):
    server.respond = trickle
    result = tool(server.url).run({}, Context("c", lambda: True))
    assert result.outcome == "unknown" and result.text.startswith("Stopped")


def test_a_failure_to_connect_is_a_failure():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert tool(f"http://127.0.0.1:{deaf.getsockname()[1]}").run({}, CONTEXT).outcome == "failed"


def test_a_huge_compressed_body_is_cut_in_flat_memory(server):
    server.respond = reply(200, gzip.compress(b"first" + b" " * 60_000_000 + b"last"), GZIP)
    tracemalloc.start()
    text = tool(server.url).run({}, CONTEXT).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.startswith("first") and text.endswith("last") and "60,000,009" in text
    assert peak < 20_000_000


@pytest.mark.parametrize("body", [b"", b"\r\n"])
@pytest.mark.parametrize("condition", ['result == "ok"', '!result.contains("error")'])
def test_a_check_cannot_tell_from_an_answer_with_no_text(server, body, condition):
    server.respond = reply(200, body)
    result = tool(server.url).run({}, CONTEXT)
    assert (read(condition, result).verdict, read("true", result).verdict) == ("unknown", "true")


@pytest.mark.parametrize("undo", ["address", "before"])
def test_an_answer_with_no_body_gives_no_undo_and_no_earlier_value(server, undo):
    table = {"tool": "t", "arguments": {"to": "{before}"}, "before": server.url}
    with pytest.raises(CannotCompute):
        tool(server.url, undo=table if undo == "before" else server.url).undo({})


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        *((status, "unknown") for status in (302, 303, 408, 499, 502, 504, 520, 524)),
        *((status, "failed") for status in (301, 307, 404, 429, 500, 501, 503)),
    ],
)
def test_a_change_fails_only_if_the_status_rules_out_an_effect(server, load, status, outcome):
    server.respond = reply(status)
    tools = load(
        http={name: {"description": "d", "method": name, "url": server.url} for name in ("GET", "POST")}
    )
    assert tools["POST"].run({}, CONTEXT).outcome == outcome
    assert tools["GET"].run({}, CONTEXT).outcome == "failed"
    config = Config.model_construct(tools=ToolsConfig(alertmanager={"url": server.url}))
    silence = toolset_tools(config)["alertmanager_silence"]
    assert silence.run({"matchers": ['a="b"'], "duration": "1h", "comment": "c"}, CONTEXT).outcome == outcome
