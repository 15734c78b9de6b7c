"""The GitOps example, against a played GitHub that refuses what the real one does."""

import base64
import json
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from workers.registry import load_tools
from workers.tools.tool import Context, Provenance

WEB = "manifests/web.yaml"
FILES = {
    WEB: "password: swordfish\nimage: shop/web:2.0\nport: 80\nhostPort: 80\n",
    ".github/workflows/ci.yml": "on: push",
}
FIX = {"path": WEB, "old": "web:2.0", "new": "web:1.0", "title": "Roll web back"}


def blob(text):
    return sha1(text.encode()).hexdigest()


class GitHub(BaseHTTPRequestHandler):
    def answer(self, path, body):
        branches, pulls = self.server.branches, self.server.pulls
        match self.command, *path.split("/", 1):
            case "GET", "git", "ref/heads/main":
                return 200, {"object": {"sha": "c0ffee"}}
            case "GET", "git", "trees/c0ffee?recursive=1":
                return 200, {"truncated": False, "tree": [{"path": each, "type": "blob"} for each in FILES]}
            case "GET", "contents", name:
                text = FILES[name.removesuffix("?ref=c0ffee")]
                return 200, {"sha": blob(text), "content": base64.encodebytes(text.encode()).decode()}
            case "POST", "git", "refs" if body["sha"] == "c0ffee" and body["ref"] not in branches:
                branches[body["ref"]] = dict(FILES)
                return 201, {}
            case "PUT", "contents", name if body["message"]:
                files = branches[f"refs/heads/{body['branch']}"]
                if body["sha"] != blob(files[name]):
                    return 409, {"message": "The blob does not match"}
                files[name] = base64.b64decode(body["content"]).decode()
                return 200, {}
            case "POST", "pulls" if (
                body["base"] == "main" and branches[f"refs/heads/{body['head']}"] != FILES
            ):
                pulls.append(body)
                return 201, {"html_url": "https://github.example/pull/1"}
        return 422, {"message": "Validation Failed"}

    def serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        known = self.headers["Authorization"] == "Bearer a-github-token"
        status, answer = (
            self.answer(self.path.removeprefix("/repos/shop/deploy/"), body) if known else (401, {})
        )
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PUT = serve

    def log_message(self, *_):
        pass


@pytest.fixture
def github(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.branches, server.pulls = {}, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GITHUB_TOKEN", "a-github-token")
        monkeypatch.setenv("GITOPS_REPOSITORY", "shop/deploy")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_it_shows_a_small_diff_and_opens_one_pull_request(example, github):
    propose = load_tools(example("gitops"))["propose_change"]
    assert propose.preview(FIX).text.endswith("@@\n-image: shop/web:2.0\n+image: shop/web:1.0")
    assert not github.branches
    context = Context("", provenance=Provenance(call_id="one"))
    assert propose.run(FIX, context).text == "https://github.example/pull/1"
    assert github.branches == {"refs/heads/nod/one": FILES | {WEB: FILES[WEB].replace("2.0", "1.0")}}
    assert propose.run(FIX, context).outcome == "failed" and len(github.pulls) == 1


@pytest.mark.parametrize(
    ("wrong", "said"),
    [({"old": "80"}, "2 times"), ({"path": ".github/workflows/ci.yml", "old": "push"}, "not one of")],
)
def test_it_refuses_an_unclear_edit_and_any_other_file(example, github, wrong, said):
    result = load_tools(example("gitops"))["propose_change"].run(FIX | wrong, Context(""))
    assert result.outcome == "failed" and said in result.text and not github.branches
