"""The page's files, and the requests through which it looks and acts."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import Field, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map, Rule

from nod.data import Data, Json
from nod.images import image_type
from nod_demo.agent import Agent
from nod_demo.http_server import Request, Response
from nod_demo.page.view import view, visible_messages
from nod_demo.seed import ALERTS_ID, QUESTION, Person
from nod_demo.slack import Ack, Message, Slack

STATIC = Path(__file__).with_name("static")
ROUTES = Map(
    [
        Rule("/", endpoint="static", methods=["GET"]),
        Rule("/<any(page.css, page.js):name>", endpoint="static", methods=["GET"]),
        Rule("/demo/stage", endpoint="stage", methods=["GET"]),
        Rule("/demo/view", endpoint="view", methods=["GET"]),
        Rule("/demo/files/<name>", endpoint="download", methods=["GET"]),
        Rule("/demo/<any(say, home, tap, submit, close, replay):name>", endpoint="action", methods=["POST"]),
    ],
    merge_slashes=False,
).bind("")
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
SLASH_COMMAND = re.compile(r"/nod(?:\s+|$)(.*)", re.DOTALL)
NO_ANSWER = {"problem": "Nod did not answer in time. The terminal may say why."}


class PageInput(Data):
    """Who is where, and the details of what they do there."""

    user: str
    place: str  # "dm", "home" or a channel's id
    seen: str = ""
    thread: str | None = None
    text: str = ""
    ts: str = ""
    label: str = ""
    value: str = ""
    values: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    slack: Slack
    people: Sequence[Person]
    agent: Agent
    alert: Message | None = None

    def __call__(self, request: Request) -> Response:
        if not is_same_origin(request):
            return as_json({"problem": "The demo answers only its own page, on loopback."}, 403)
        try:
            endpoint, parts = ROUTES.match(request.path, request.method)
            match endpoint:
                case "static":
                    file = STATIC / parts.get("name", "index.html")
                    return Response(200, f"{CONTENT_TYPES[file.suffix]}; charset=utf-8", file.read_bytes())
                case "stage":
                    return as_json(self.stage())
                case "view":
                    return as_json(
                        self.view(PageInput.model_validate({k: v for k, v in request.args.items() if v}))
                    )
                case "download":  # never a type that a browser would run: a tool wrote this
                    content = self.slack.files[parts["name"]].content
                    return Response(200, image_type(content) or "application/octet-stream", content)
            return as_json(getattr(self, parts["name"])(PageInput.model_validate_json(request.body)))
        except HTTPException:
            return as_json({"problem": "No such page."}, 404)
        except (ValidationError, LookupError):
            return as_json({"problem": "That is not there, or no longer."}, 400)

    def stage(self) -> Json:
        return {
            "people": [asdict(person) for person in self.people],
            "channels": [
                {"id": c.id, "name": c.name} for c in list(self.slack.channels.values()) if not c.is_im
            ],
            "notice": self.agent.notice,
            "real": self.agent.real,
            "suggestions": self.agent.suggestions,
            "story": ALERTS_ID if self.agent.monitor else None,
            "alert": self.alert
            and {"channel": self.alert.channel, "ts": self.alert.ts, "question": QUESTION},
        }

    def view(self, visit: PageInput) -> Json:
        if visit.seen == str(version := self.slack.version):
            return {"version": version}
        return view(self.slack, visit.user, None if visit.place == "home" else self.channel(visit))

    def home(self, visit: PageInput) -> Json:
        return outcome(self.slack.open_home(visit.user))

    def say(self, visit: PageInput) -> Json:
        text = self.slack.markup(visit.text)
        command = SLASH_COMMAND.match(text)
        if command and visit.thread:
            return {"problem": "Slack allows no slash command in a thread. Mention @Nod instead."}
        if command:
            return outcome(self.slack.command(visit.user, self.channel(visit), command[1]))
        message = self.slack.say(visit.user, self.channel(visit), text, thread_ts=visit.thread)
        return NO_ANSWER if message.events and not message.acked else {}

    def tap(self, visit: PageInput) -> Json:
        shown = {each.ts: each for each in visible_messages(self.slack, visit.user, self.channel(visit))}
        return outcome(self.slack.tap(visit.user, shown[visit.ts], visit.label, visit.value))

    def submit(self, visit: PageInput) -> Json:
        return outcome(self.slack.submit(visit.user, visit.values))

    def close(self, visit: PageInput) -> Json:
        self.slack.close_modal(visit.user)
        return {}

    def replay(self, visit: PageInput) -> Json:
        if not self.agent.monitor:
            raise LookupError
        try:
            self.agent.monitor.break_service(one_node=visit.value == "node")
        except (RuntimeError, TimeoutError) as error:
            return {"problem": f"{error}. Try again in a moment."}
        return {}

    def channel(self, visit: PageInput) -> str:
        return self.slack.dm(visit.user) if visit.place == "dm" else self.slack.channels[visit.place].id


def is_same_origin(request: Request) -> bool:
    """The page can start real tools, so no other site may reach it, by a form or by rebinding its name."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    return bool(LOOPBACK.fullmatch(host)) and (request.method == "GET" or origin == f"http://{host}")


def outcome(ack: Ack) -> Json:
    if errors := (ack.body or {}).get("errors"):
        return {"errors": errors}
    return {} if ack.ok else NO_ANSWER


def as_json(value: Json, status: int = 200) -> Response:
    return Response(status, "application/json", json.dumps(value).encode())
