"""The page's files, and the requests through which it looks and acts."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from email.message import Message as Headers
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, ValidationError

from nod.data import Data, Json
from nod_demo.agent import Agent
from nod_demo.alert import QUESTION
from nod_demo.cast import Person
from nod_demo.page.view import view, visible_messages
from nod_demo.slack import Ack, Message, Slack

Reply = tuple[int, str, bytes]

STATIC = Path(__file__).with_name("static")
FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
SLASH_COMMAND = re.compile(r"/nod(?:\s+|$)(.*)", re.DOTALL)
NO_ANSWER = {"problem": "Nod did not answer in time. The terminal may say why."}


class Visit(Data):
    """Who is where, and the details of what they do there."""

    user: str
    place: str  # "dm", "home" or a channel's id
    seen: str = ""
    thread: str | None = None
    text: str = ""
    ts: str = ""
    label: str = ""
    values: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    slack: Slack
    people: Sequence[Person]
    agent: Agent
    alert: Message | None = None

    def __call__(self, method: str, path: str, headers: Headers, body: bytes) -> Reply:
        if not is_own(method, headers):
            return as_json({"problem": "The demo answers only its own page, on loopback."}, 403)
        url = urlsplit(path)
        try:
            match method, url.path:
                case "GET", file if file in FILES:
                    name, kind = FILES[file]
                    return 200, f"{kind}; charset=utf-8", (STATIC / name).read_bytes()
                case "GET", "/demo/stage":
                    return as_json(self.stage())
                case "GET", "/demo/view":
                    return as_json(self.look(Visit.model_validate(dict(parse_qsl(url.query)))))
                case "GET", file if file.startswith("/demo/files/"):
                    # Never a type that a browser would run: a tool wrote this.
                    return 200, "application/octet-stream", self.slack.files[Path(file).name].content
                case "POST", action if action in self.actions:
                    return as_json(self.actions[action](Visit.model_validate_json(body)))
        except (ValidationError, LookupError):
            return as_json({"problem": "That is not there, or no longer."}, 400)
        return as_json({"problem": "No such page."}, 404)

    @property
    def actions(self) -> dict[str, Callable[[Visit], Json]]:
        return {
            "/demo/say": self.say,
            "/demo/home": self.open_home,
            "/demo/tap": self.tap,
            "/demo/submit": self.submit,
            "/demo/close": self.close,
        }

    def stage(self) -> Json:
        return {
            "people": [asdict(person) for person in self.people],
            "channels": [
                {"id": c.id, "name": c.name} for c in list(self.slack.channels.values()) if not c.is_im
            ],
            "notice": self.agent.notice,
            "real": self.agent.real,
            "suggestions": self.agent.suggestions,
            "alert": self.alert
            and {"channel": self.alert.channel, "ts": self.alert.ts, "question": QUESTION},
        }

    def look(self, visit: Visit) -> Json:
        if visit.seen == str(version := self.slack.version):
            return {"version": version}
        return view(self.slack, visit.user, None if visit.place == "home" else self.channel(visit))

    def open_home(self, visit: Visit) -> Json:
        return outcome(self.slack.open_home(visit.user))

    def say(self, visit: Visit) -> Json:
        text = self.slack.markup(visit.text)
        command = SLASH_COMMAND.match(text)
        if command and visit.thread:
            return {"problem": "Slack allows no slash command in a thread. Mention @Nod instead."}
        if command:
            return outcome(self.slack.command(visit.user, self.channel(visit), command[1]))
        message = self.slack.say(visit.user, self.channel(visit), text, thread_ts=visit.thread)
        return NO_ANSWER if message.events and not message.acked else {}

    def tap(self, visit: Visit) -> Json:
        shown = {each.ts: each for each in visible_messages(self.slack, visit.user, self.channel(visit))}
        return outcome(self.slack.tap(visit.user, shown[visit.ts], visit.label))

    def submit(self, visit: Visit) -> Json:
        return outcome(self.slack.submit(visit.user, visit.values))

    def close(self, visit: Visit) -> Json:
        self.slack.close_modal(visit.user)
        return {}

    def channel(self, visit: Visit) -> str:
        return self.slack.dm(visit.user) if visit.place == "dm" else self.slack.channels[visit.place].id


def is_own(method: str, headers: Headers) -> bool:
    """The page can start real tools, so no other site may reach it, by a form or by rebinding its name."""
    host = headers.get("Host", "")
    return bool(LOOPBACK.fullmatch(host)) and (method == "GET" or headers.get("Origin") == f"http://{host}")


def outcome(ack: Ack) -> Json:
    if errors := (ack.body or {}).get("errors"):
        return {"errors": errors}
    return {} if ack.ok else NO_ANSWER


def as_json(value: Json, status: int = 200) -> Reply:
    return status, "application/json", json.dumps(value).encode()
