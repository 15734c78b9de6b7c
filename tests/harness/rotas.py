"""PagerDuty's /oncalls and a calendar feed, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN, FEED_KEY, SCHEDULE = "u+pagerduty-key-0123", "feed-key-0123456789", "PSCHED1"


def calendar(*events, head=""):
    """Each event is its lines, separated by |."""
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//test//EN", *filter(None, head.split("|"))]
    for number, event in enumerate(events):
        lines += ["BEGIN:VEVENT", *[f"UID:{number}"] * ("UID:" not in event), *event.split("|"), "END:VEVENT"]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()


def always(title):
    return calendar(f"DTSTART:20200101T000000Z|DTEND:20200102T000000Z|RRULE:FREQ=DAILY|SUMMARY:{title}")


class RotaServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.on_call, self.feed, self.status = [], calendar(), 200
        self.answering = threading.Event()
        self.answering.set()
        self.env = {"PAGERDUTY_TOKEN": TOKEN, "ROTA_FEED": f"{self.url}/moved/{FEED_KEY}"}

    def section(self, **people):
        """The config of a PagerDuty rota named primary."""
        named = ", ".join(f'{name} = "{id}"' for name, id in people.items())
        fields = f'pagerduty = "PSCHED1", token_env = "PAGERDUTY_TOKEN", url = "{self.url}"'
        return f"rotas.primary = {{ {fields}, people = {{ {named} }} }}\n"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def oncalls(self, query):
        """A page holds two, and each person comes once for each of two policies. Others' schedules come unless filtered."""
        entries = [(SCHEDULE, name, level) for name in self.on_call for level in (1, 2)] + [
            ("POTHER", "Carl", 1)
        ]
        entries = [each for each in entries if each[0] in query.get("schedule_ids[]", each[:1])]
        start, whole = int(query.get("offset", [0])[0]), "users" in query.get("include[]", ())
        page = [
            {
                "escalation_level": level,
                "schedule": {"id": schedule, "type": "schedule_reference"},
                "user": {"id": f"P{name.upper()}", "summary": name}
                | ({"name": name, "email": f"{name.lower()}@example.com"} if whole else {}),
            }
            for schedule, name, level in entries[start : start + 2]
        ]
        return json.dumps({"oncalls": page, "more": start + 2 < len(entries), "total": None}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.answering.wait()
        status, body = server.status, b""
        if url.path == "/oncalls":
            body = server.oncalls(parse_qs(url.query))
            status = status if self.headers["Authorization"] == f"Token token={TOKEN}" else 401
        elif url.path == f"/feed/{FEED_KEY}":
            body = server.feed
        else:
            status = 302 if url.path == f"/moved/{FEED_KEY}" else 404
        self.send_response(status)
        if status == 302:
            self.send_header("Location", f"/feed/{FEED_KEY}")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
