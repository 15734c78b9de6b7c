"""What the routes share: secrets, JSON bodies within limits, and one shape for errors."""

import hmac
import json
import os
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

import structlog
from pydantic import ValidationError
from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, HTTPException, RequestEntityTooLarge, ServiceUnavailable

from nod.conversation.events import NewerFormat
from nod.data import MAX_DEPTH, parse_json, too_deep
from nod.errors import SetupError, StoreUnavailable

log = structlog.get_logger()

MAX_BODY = 1_000_000


def secret_in(variable: str, owner: str) -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise SetupError(
            f"{variable} is not set, and {owner} needs it. Put it in .env or the bot's environment."
        )
    return value


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def token_of(request: Request) -> str:
    """A bearer token, or the password of basic authentication, which is all that some senders have."""
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() == "basic" and request.authorization:
        return request.authorization.password or ""
    return token.strip() if scheme.lower() == "bearer" else ""


def body_of(request: Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY:
        raise RequestEntityTooLarge(f"The body is larger than {MAX_BODY:,} bytes.")
    return request.get_data()


def json_of(request: Request) -> Any:
    nested = BadRequest(f"The body is nested more than {MAX_DEPTH} levels deep.")
    try:
        value = parse_json(body_of(request).decode("utf-8-sig"))
    except RecursionError:
        raise nested from None
    except ValueError as error:
        raise BadRequest(f"The body is not JSON in UTF-8: {error}") from None
    if too_deep(value):
        raise nested
    return value


def reply(status: int, /, **fields: object) -> Response:
    return Response(json.dumps(fields) + "\n", status, mimetype="application/json")


def route(handle: Callable[[Request], Response]) -> WSGIApplication:
    def refusal(error: HTTPException) -> Response:
        response = reply(
            error.code or 500,
            error={"code": error.name.lower().replace(" ", "_"), "message": error.description},
        )
        response.headers.extend(each for each in error.get_headers() if each[0] != "Content-Type")
        return response

    @Request.application
    def application(request: Request) -> Response:
        try:
            return handle(request)
        except HTTPException as error:
            return refusal(error)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, each['loc'])) or 'The body'}: {each['msg']}."
                for each in error.errors()[:5]
            )
            return refusal(BadRequest(" ".join(faults)))
        except (StoreUnavailable, NewerFormat) as error:  # never a 4xx, which Alertmanager would not retry
            log.error("not acknowledged", error=str(error))
            return refusal(ServiceUnavailable("Nod could not store that. Send it again.", retry_after=1))

    return application
