"""/v1: a client asks Nod to run a tool, or for leave to run one of its own. A worker judges either."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from typing import Annotated, Any, Literal, TypeVar
from wsgiref.types import WSGIApplication

import structlog
from pydantic import Field, StrictBool
from werkzeug import Request, Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import (
    BadRequest,
    Conflict,
    NotFound,
    RequestEntityTooLarge,
    ServiceUnavailable,
    TooManyRequests,
    Unauthorized,
)
from werkzeug.routing import Map, Rule

from bot.api.http import json_of, reply, route, same, secret_in, token_of
from nod.config.schema import Config
from nod.config.values import Word
from nod.conversation import events as e
from nod.conversation.client_calls import CLAIM_LASTS
from nod.conversation.values import Client, Invocation, Place
from nod.data import Data, Json, spelled
from nod.errors import SetupError, StoreUnavailable
from nod.masking import mask
from nod.store import clients, journal, locks
from nod.store.clients import ClientCallStatus
from nod.store.commit import commit
from nod.store.connection import Store, new_id
from nod.terminal import without_escapes

log = structlog.get_logger()
B = TypeVar("B", bound=Data)

ROUTES = Map(
    [
        Rule("/v1/calls", methods=["POST"], endpoint="create"),
        Rule("/v1/calls/<id>", methods=["GET"], endpoint="read"),
        Rule("/v1/calls/<id>", methods=["DELETE"], endpoint="withdraw"),
        Rule("/v1/calls/<id>/start", methods=["POST"], endpoint="start"),
        Rule("/v1/calls/<id>/finish", methods=["POST"], endpoint="finish"),
        Rule("/v1/tools", methods=["GET"], endpoint="tools"),
        Rule("/v1/openapi.json", methods=["GET"], endpoint="description"),
    ],
    merge_slashes=False,
)
UNDER_WAY = ("waiting", "approved", "running")
WAITERS, PATIENCE = 3, 1.0  # so few of the server's threads wait for a worker, and so briefly


class NewCall(Data):
    tool: str = Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")
    arguments: Json = Field(default_factory=dict)
    reason: str | None = Field(default=None, max_length=2000)
    preview: str | None = Field(default=None, max_length=100_000)
    run_by: Annotated[Literal["nod", "client"], Word] = "nod"


class Start(Data):
    nonce: str = Field(min_length=1, max_length=200)


class Finish(Data):
    ok: StrictBool
    result: Any = ""
    handed_over: StrictBool = False


def client_routes(config: Config, store: Store) -> dict[str, WSGIApplication]:
    return {"/v1/": route(Calls(config, store).serve)} if config.clients else {}


def tokens_of(config: Config) -> dict[str, str]:
    """Each client's name, by its token."""
    names: dict[str, str] = {}
    for name, client in config.clients.items():
        if (other := names.setdefault(secret_in(client.secret_env, f"clients.{name}"), name)) != name:
            raise SetupError(f"clients.{other} and clients.{name} have the same token. Give each its own.")
    return names


class Calls:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store, self.names = config, store, tokens_of(config)
        self.waiters = threading.Semaphore(WAITERS)

    def serve(self, request: Request) -> Response:
        given = token_of(request)
        if not (name := next((name for token, name in self.names.items() if same(given, token)), "")):
            log.warning("a client's request with a wrong token")
            raise Unauthorized("The token is missing or wrong.", www_authenticate=WWWAuthenticate("bearer"))
        endpoint, values = ROUTES.bind("").match(request.path, request.method)
        response: Response = getattr(self, endpoint)(name, request, **values)
        # With no length, the server closes the connection, so that clients which wait do not use them all up.
        response.automatically_set_content_length = False
        del response.headers["Content-Length"]
        return response

    def create(self, name: str, request: Request) -> Response:
        body, client = parsed(NewCall, request), self.config.clients[name]
        largest = self.config.limits.arguments
        if len(json.dumps(body.arguments, ensure_ascii=False).encode()) > largest:
            raise RequestEntityTooLarge(
                f"The arguments are larger than {largest:,} bytes (limits.arguments)."
            )
        patience = withdraw_after(request)
        key = request.headers.get("Idempotency-Key", "").strip()
        id = digest([name, key])[:24] if key else new_id()
        called = e.Called(
            client=Client(
                name=name,
                run_by=body.run_by,
                reason=body.reason or "",
                preview=without_escapes(body.preview or "").replace("\r\n", "\n"),
            ),
            place=Place(channel=client.channel),
            call=Invocation(
                tool=f"{name}.{body.tool}" if body.run_by == "client" else body.tool, arguments=body.arguments
            ),
            finish_within=client.finish_within,
            digest=digest(body.model_dump()),
        )
        if not clients.status_of(self.store, id):
            if clients.calls_this_minute(self.store, name, now := time.time()) > client.calls_per_minute:
                raise TooManyRequests(
                    f"More than {client.calls_per_minute} calls in a minute (clients.{name}.calls_per_minute).",
                    retry_after=int(60 - now % 60) + 1,
                )
            self.post(id, None, called, clients.awaited(id, patience) if patience else ())
        if self.find(name, id).digest != called.digest:
            raise Conflict("That Idempotency-Key was used for a different call.")
        pending = ("waiting",) if body.run_by == "client" else UNDER_WAY
        return answer(202, id, self.soon(name, id, lambda call: call.asked or call.status not in pending))

    def read(self, name: str, _: Request, id: str) -> Response:
        return answer(200, id, self.find(name, id))

    def start(self, name: str, request: Request, id: str) -> Response:
        """A claim lapses unless it is repeated, so that no call starts for a client that has gone."""
        nonce = parsed(Start, request).nonce
        while (call := self.find(name, id)).run_by == "client" and call.status == "approved":
            if call.nonce not in ("", nonce) or time.time() < call.claimed_at + CLAIM_LASTS / 3:
                break
            if self.post(id, call, e.Claimed(nonce=nonce)):
                call = self.soon(name, id, lambda call: call.status != "approved" and not call.unreplicated)
                break
        if call.run_by != "client":
            return conflict(id, call, "Nod runs this call itself.")
        if call.nonce not in ("", nonce):
            return conflict(id, call, "This call belongs to another nonce.")
        if call.started and not call.unreplicated:
            while call.start_is_unheard:  # Until this is stored, Nod may conclude that the call never ran.
                commit(self.store, [], [clients.unchanged(id, call)], clients.told_to_start(id))
                call = self.find(name, id)
            return answer(200, id, call)
        if call.status in ("approved", "running"):
            return answer(202, id, call.model_copy(update={"status": "approved"}))
        return conflict(id, call, f"The call cannot start: its status is {call.status}.")

    def finish(self, name: str, request: Request, id: str) -> Response:
        body = parsed(Finish, request)
        text, limit = (
            mask("" if body.result is None else spelled(body.result)),
            self.config.tools.output_limit,
        )
        cut = f"\n[Cut from {len(text):,} characters.]" if len(text) > limit else ""
        report = e.Reported(client=name, ok=body.ok, text=text[:limit] + cut, handed_over=body.handed_over)
        while (call := self.find(name, id)).run_by == "client" and call.started and not call.reported:
            self.post(id, call, report, self.ended_late(id) if call.status == "unknown" else ())
        if not call.reported:
            return conflict(id, call, "Only a call that the client has started can be finished.")
        if call.status != report.outcome:
            return conflict(id, call, "The call was finished already, with another outcome.")
        return answer(200, id, call)

    def ended_late(self, id: str) -> list[list[str]]:
        """Its locks were kept only because it might still be running."""
        calls = journal.read(self.store, id).state.calls.values()
        freed = (locks.freed(lock, id) for call in calls for lock in call.locks)
        return [clients.reported_late(id), *freed]

    def withdraw(self, name: str, _: Request, id: str) -> Response:
        while (call := self.find(name, id)).withdrawable:
            self.post(id, call, e.Withdrawn(client=name))
        if call.status != "withdrawn":
            return conflict(id, call, f"The call cannot be withdrawn: its status is {call.status}.")
        return answer(200, id, call)

    def tools(self, name: str, _: Request) -> Response:
        client = self.config.clients[name]
        specs = clients.published_tools(self.store, name) if client.tools else []
        if specs is None:
            raise ServiceUnavailable("No worker has listed this client's tools yet.", retry_after=1)
        return reply(200, tools=[spec.model_dump() for spec in specs if client.lists(spec.name)])

    def description(self, _name: str, _: Request) -> Response:
        return Response((files(__package__) / "openapi.json").read_bytes(), mimetype="application/json")

    def find(self, name: str, id: str) -> ClientCallStatus:
        call = clients.status_of(self.store, id)
        if not call or call.client != name:
            raise NotFound("This client has no call with that id.")
        if call.withdraw_after and call.withdrawable:
            with suppress(StoreUnavailable):  # A full Redis can still be read.
                clients.still_awaited(self.store, id, call.withdraw_after)
        if call.status in UNDER_WAY and journal.why_quarantined(self.store, id):
            return call.model_copy(update={"waits_for": "operator"})  # It does not even expire meanwhile.
        return call

    def post(
        self,
        id: str,
        known: ClientCallStatus | None,
        event: e.ClientEvent,
        commands: Iterable[list[str]] = (),
    ) -> bool:
        """Returns False if the call has changed since it was read."""
        return not commit(self.store, [(id, event)], [clients.unchanged(id, known)], commands).failed

    def soon(self, name: str, id: str, decided: Callable[[ClientCallStatus], bool]) -> ClientCallStatus:
        """Saves the client a poll, if a thread can be spared."""
        if not self.waiters.acquire(blocking=False):
            return self.find(name, id)
        try:
            began = time.monotonic()
            while not decided(call := self.find(name, id)) and (spent := time.monotonic() - began) < PATIENCE:
                time.sleep(max(0.004, spent / 8))
            return call
        finally:
            self.waiters.release()


def withdraw_after(request: Request) -> int:
    written = request.headers.get("Withdraw-After", "").strip()
    if written and not (re.fullmatch(r"[0-9]{1,5}", written) and int(written) >= 2):
        raise BadRequest("Withdraw-After must be a number of seconds, from 2 to 99999.")
    return int(written or 0)


def parsed(kind: type[B], request: Request) -> B:
    body = json_of(request)
    try:
        json.dumps(body, ensure_ascii=False).encode()
    except UnicodeEncodeError:  # it could not be stored or shown as it was sent
        raise BadRequest("The body holds half of a surrogate pair, which is not text.") from None
    return kind.model_validate(body)


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def answer(status: int, id: str, call: ClientCallStatus, **more: object) -> Response:
    shown = call.model_dump(include={"status", "result", "link"}, exclude_none=True)
    if call.waits_for and call.status in UNDER_WAY:
        shown["waits_for"] = call.waits_for
    shown |= call.model_dump(include={"late", "abandoned"}, exclude_defaults=True)
    response = reply(status, id=id, **shown, **more)
    if call.status in UNDER_WAY:
        response.headers["Retry-After"] = "2" if call.status == "waiting" and call.link else "1"
    return response


def conflict(id: str, call: ClientCallStatus, message: str) -> Response:
    return answer(409, id, call, error={"code": "conflict", "message": message})
