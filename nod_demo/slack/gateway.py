"""From an HTTP request to a Web API call and back, with any injected fault on the way."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import parse_qsl

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from nod_demo.http_server import Request, Response
from nod_demo.slack import posting, web_api
from nod_demo.slack.display import Json
from nod_demo.slack.faults import ApiError, DropReply, Error, Fail, Fault, MalformedRequest, Throttle
from nod_demo.slack.workspace import Workspace

ROUTES = Map(
    [
        Rule("/api/<method>", endpoint="_call"),
        Rule("/response/<path:key>", endpoint="_respond"),
        Rule("/upload/<file_id>", endpoint="_receive", methods=["POST"]),
        Rule("/files-pri/<path:file_id>", endpoint="_serve"),
    ],
    merge_slashes=False,
).bind("")


class Gateway(Workspace):
    intercept: Callable[[str, Json], Fault | None] | None = None
    after: Callable[[str, Json], None] | None = None
    fallback: Callable[[Request], Response] | None = None

    def answer(self, request: Request) -> Response | None:
        try:
            endpoint, parts = ROUTES.match(request.path, request.method)
        except HTTPException:
            return self.fallback(request) if self.fallback else Response(404, "text/plain", b"Not found")
        response: Response | None = getattr(self, endpoint)(request, *parts.values())
        return response

    def _receive(self, request: Request, file_id: str) -> Response | None:
        """A file's bytes. To `intercept`, this is the method "upload_url"."""
        self.calls.append(("upload_url", args := {"file_id": file_id}))
        intercept = self.intercept
        fault = intercept("upload_url", args) if intercept else None
        if fault and not isinstance(fault, DropReply):
            return Response(fault.status if isinstance(fault, Fail) else 500, "text/plain", b"Upload failed")
        with self.lock:
            if file_id not in self.uploads:
                return Response(404, "text/plain", b"Not found")
            self.uploads[file_id].content = request.body
        return None if fault else Response(200, "text/plain", f"OK - {len(request.body)}".encode())

    def _serve(self, request: Request, file_id: str) -> Response | None:
        """A private file. To `intercept`, this is the method "url_private"."""
        self.calls.append(("url_private", args := {"file_id": file_id}))
        intercept = self.intercept
        match fault := intercept("url_private", args) if intercept else None:
            case DropReply():
                return None
            case Fail() | Error() | Throttle():
                return Response(fault.status if isinstance(fault, Fail) else 500, "text/plain", b"Failed")
        if (
            request.headers.get("Authorization") != f"Bearer {self.bot_token}"
            or "files:read" not in self.scopes
        ):
            # Slack gives its login page a success status.
            return Response(200, "text/html; charset=utf-8", b"<!DOCTYPE html><title>Sign in</title>")
        if not (file := self.files.get(file_id)):
            return Response(404, "text/plain", b"Not found")
        return Response(200, file.mimetype, file.content, {"Content-Disposition": "attachment"})

    def _respond(self, request: Request, key: str) -> Response | None:
        return self._call(request, "response_url", key)

    def _call(self, request: Request, method: str, response_key: str | None = None) -> Response | None:
        try:
            args = _arguments(request)
        except (TypeError, ValueError) as error:
            self.rejected.append(f"{method}: invalid_json: {error}")
            return _json({"ok": False, "error": "invalid_json"})
        token = args.pop("token", "") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        self.calls.append((method, args))

        intercept = self.intercept
        match fault := intercept(method, args) if intercept else None:
            case Throttle(seconds):
                wait = {"Retry-After": str(math.ceil(seconds))}
                return _json({"ok": False, "error": "ratelimited"}, 429, wait)
            case Fail(status):
                return _json({"ok": False, "error": "internal_error"}, status)
            case Error(code):
                return _json({"ok": False, "error": code})

        result = self._perform(method, response_key, token, args)
        if result["ok"] and (after := self.after):
            after(method, args)
        if isinstance(fault, DropReply):
            return None
        if response_key is not None:
            return _json(result, 200 if result["ok"] else 404)
        return _json(result, 200, {"x-oauth-scopes": ",".join(sorted(self.scopes))})

    def _perform(self, method: str, response_key: str | None, token: str, args: Json) -> Json:
        try:
            with self.lock:
                if response_key is not None:
                    return {"ok": True} | posting.respond(self, response_key, args)
                return {"ok": True} | web_api.call(self, method, token, args)
        except ApiError as refusal:
            if isinstance(refusal, MalformedRequest):
                self.reject(method, refusal)
            return {"ok": False, "error": refusal.code} | refusal.details

    def reject(self, what: str, error: MalformedRequest) -> None:
        self.rejected.append(f"{what}: {error.code}: {error.reason}")


def _arguments(request: Request) -> Json:
    args: Json = dict(parse_qsl(request.query_string.decode()))
    if request.body and request.mimetype == "application/json":
        args |= json.loads(request.body)
    else:
        args |= parse_qsl(request.body.decode(), keep_blank_values=True)
    for name in ("blocks", "attachments", "files", "message", "metadata", "view"):
        if isinstance(args.get(name), str):
            # Left as a string, it is refused by the method under Slack's own error code.
            with suppress(ValueError):
                args[name] = json.loads(args[name])
    return {name: value for name, value in args.items() if value is not None}


def _json(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(status, "application/json; charset=utf-8", json.dumps(body).encode(), headers)
