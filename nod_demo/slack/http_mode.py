"""Delivering payloads as signed POSTs to the app's request URL."""

import hmac
import json
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlencode, urlsplit

from nod_demo.slack.display import Json
from nod_demo.slack.records import Ack


def deliver(url: str, signing_secret: str, payload: Json, retry: int, timeout: float) -> Ack:
    if "event" in payload:
        content_type, body = "application/json", json.dumps(payload)
    else:
        form = payload if "command" in payload else {"payload": json.dumps(payload)}
        content_type, body = "application/x-www-form-urlencoded", urlencode(form)
    now = str(int(time.time()))
    signature = hmac.new(signing_secret.encode(), f"v0:{now}:{body}".encode(), "sha256").hexdigest()
    headers = {
        "Content-Type": content_type,
        "X-Slack-Request-Timestamp": now,
        "X-Slack-Signature": f"v0={signature}",
    }
    if retry:
        headers |= {"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_timeout"}
    target = urlsplit(url)
    try:
        with closing(HTTPConnection(target.netloc, timeout=timeout)) as connection:
            connection.request("POST", target.path or "/", body.encode(), headers)
            response = connection.getresponse()
            text = response.read().decode()
    except (OSError, HTTPException):
        return Ack(ok=False)
    if response.status != 200 or not text:
        return Ack(ok=response.status == 200)
    is_json = response.headers.get_content_type() == "application/json"
    return Ack(ok=True, body=json.loads(text) if is_json else {"text": text})
