"""A call that meets an HTTP error is sent again only if it surely was not served."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from workers.tools.tool import Context, Result

NO_SESSION = {"code": -32000, "message": "Bad Request: No valid session ID provided"}


def reply(status=200, id=None, headers=None, **message):
    body = json.dumps({"jsonrpc": "2.0", "id": id, **message})
    return Response(body, status, headers, content_type="application/json")


class Server:
    def __init__(self):
        self.session, self.refusals, self.tries, self.served = 1, [], 0, []

    def answer(self, request):
        if request.method != "POST":
            return Response(status=405)
        id, method = request.json.get("id"), request.json["method"]
        if method == "initialize":
            about = {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "s", "version": "1"},
            }
            return reply(id=id, headers={"mcp-session-id": str(self.session)}, result=about)
        if request.headers.get("mcp-session-id") != str(self.session):
            return reply(400, error=NO_SESSION)
        if method == "tools/list":
            return reply(id=id, result={"tools": [{"name": "act", "inputSchema": {"type": "object"}}]})
        if method != "tools/call":
            return Response(status=202)
        self.tries, self.id = self.tries + 1, id
        if self.refusals:
            return self.refusals.pop(0)
        self.served.append(request.json["params"]["arguments"].get("n"))
        return reply(id=id, result={"content": [{"type": "text", "text": "done"}]})


@pytest.fixture
def server():
    server = Server()
    http = make_server("127.0.0.1", 0, Request.application(server.answer), threaded=True)
    server.url = f"http://127.0.0.1:{http.port}/mcp"
    threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    http.shutdown()


@pytest.mark.parametrize(
    "refusal", [Response(status=429, headers={"Retry-After": "0"}), Response(status=404)]
)
def test_what_was_not_served_is_tried_again(connect, server, refusal):
    server.refusals = [refusal] * 2
    assert connect(s={"url": server.url}).run("s__act", n=1) == Result("ok", "done")
    assert (server.tries, server.served) == (3, [1])


def test_calls_on_an_expired_session_are_each_served_once(connect, server):
    servers = connect(s={"url": server.url})
    server.session += 1
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda n: servers.run("s__act", n=n), range(8))) == {Result("ok", "done")}
    assert sorted(server.served) == list(range(8))


@pytest.mark.parametrize(
    ("refusal", "outcome"),
    [
        (Response(status=429, headers={"Retry-After": "3600"}), "failed"),
        (reply(400, error={"code": -32602, "message": "invalid session name"}), "failed"),
        *((Response("No.", status), "failed") for status in (400, 401, 403, 413)),
        *((Response("No.", status), "unknown") for status in (408, 500, 502, 503, 504)),
    ],
)
def test_any_other_error_ends_the_call_with_its_status(connect, server, refusal, outcome):
    server.refusals = [refusal]
    result = connect(s={"url": server.url}).run("s__act")
    assert (result.outcome, server.tries) == (outcome, 1) and f"HTTP {refusal.status_code}" in result.text


def test_trying_ends_after_the_stated_time(connect, server):
    server.refusals = [Response("Slow down.", 429)] * 100
    result = connect(s={"url": server.url, "retry_for": "0.3s"}).run("s__act")
    assert result.outcome == "failed" and "0.3s" in result.text and "HTTP 429: Slow down." in result.text


def test_a_call_stopped_between_tries_did_not_run(connect, server):
    server.refusals = [Response(status=429, headers={"Retry-After": "30"})]
    servers = connect(s={"url": server.url})
    stopped = Context("c", lambda: server.tries and not servers.connections["s"].calls)
    result = servers.tools["s__act"].run({}, stopped)
    assert (result.outcome, server.served) == ("failed", []) and result.text.startswith("Stopped")


def test_a_call_is_not_sent_again_during_a_freeze(connect, server):
    server.refusals = [Response(status=429)]
    result = connect(s={"url": server.url}).tools["s__act"].run({}, Context("c", frozen=lambda: True))
    assert (result.outcome, server.served) == ("failed", []) and "frozen" in result.text


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("half", [b"\\uD83D", b"\xf0\x9f"])
def test_half_an_emoji_does_not_cost_the_result(connect, server, kind, half):
    def answer(environ, start_response):
        whole = reply(id=server.id, result={"content": [{"type": "text", "text": "\N{GRINNING FACE} HALF"}]})
        body = whole.data.replace(b"HALF", half)
        body = b"data: " + body + b"\n\n" if "stream" in kind else body
        return Response((bytes([byte]) for byte in body), content_type=kind)(environ, start_response)

    server.refusals = [answer]
    assert connect(s={"url": server.url}).run("s__act") == Result("ok", "\N{GRINNING FACE} \ufffd")
