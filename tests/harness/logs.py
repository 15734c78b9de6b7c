"""Logs of a busy service, made up."""

import json
import string
import uuid

KINDS = ("text", "JSON", "text with a new name in each")


def log_of(kind, size, random):
    return [line_of(kind, 36000 + number * 3600 // size, random) for number in range(size)]


def line_of(kind, second, random):
    at = f"2026-03-01T{second // 3600}:{second // 60 % 60:02}:{second % 60:02}.{random.randrange(1000):03}Z"
    id, took = uuid.UUID(int=random.getrandbits(128)), random.randrange(900)
    user = "".join(random.choices(string.ascii_lowercase, k=8)) if "name" in kind else f"u{took}"
    level, message = random.choices(
        [
            ("info", f"GET /orders/{took * 7} 200 in {took}ms"),
            ("info", f"cache hit for cart {took}"),
            ("warn", f"slow query took {took}ms on 10.0.{took % 9}.4:5432"),
            ("error", f"payment for order {took * 3} failed: card declined"),
        ],
        [70, 20, 7, 3],
    )[0]
    if kind == "JSON":
        return json.dumps({"time": at, "level": level, "msg": message, "user": user, "request": str(id)})
    return f"{at} {level.upper()} [http-{took % 8}] {message} user={user} request={id}"
