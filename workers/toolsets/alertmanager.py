"""Listing Alertmanager's alerts, and creating and ending its silences."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import Field

from nod.config.tools import ServerConfig
from nod.conversation.alerts import (
    LIFTED,
    MAX_LABELS,
    Alert,
    Selection,
    Silence,
    is_whole,
    pattern_of,
    shared_labels,
)
from nod.data import Json
from nod.masking import mask
from nod.policy.checks import Doubts
from workers.tools.tool import Result
from workers.toolsets.arguments import Span, readable_by, span_seconds
from workers.toolsets.promql import like
from workers.toolsets.server import Server
from workers.toolsets.toolset import as_result, listing

MAX_ALERTS, MAX_PREVIEWED = 50, 10
CLASSIC_NAME = re.compile(r"[a-zA-Z_]\w*", re.ASCII)  # Alertmanager takes others since 0.27
OPERATORS = {
    "=": (True, False),
    "!=": (False, False),
    "=~": (True, True),
    "!~": (False, True),
}  # equal, regex
QUOTES = "\"'\u201c\u201d\u2018\u2019"
NAME = rf"[{QUOTES}]([^{QUOTES}]+)[{QUOTES}]|([^\s{{}}!=~,`{QUOTES}]+)"
MATCHER = re.compile(rf"(?:{NAME})\s*(=~|!~|!=|=)\s*(.*)")


def matcher(written: str) -> Json:
    """In Alertmanager's own form."""
    if (written := written.strip()).startswith("{") and written.endswith("}"):
        written = written[1:-1].strip()
    parts = MATCHER.fullmatch(written)
    value = parts[4] if parts else ""
    several = not re.fullmatch('".*"', value) and re.search(r",\s*[\w./-]+\s*[=!]", value)
    if len(value) > 1 and value[0] in QUOTES and value[-1] in QUOTES:
        value = value[1:-1]
    if not parts or several or re.search(r'(?<!\\)["\u201c\u201d]', value):
        raise ValueError('write one matcher in each item, such as alertname="HighErrors" or pod=~"api-.*"')
    equal, regex = OPERATORS[parts[3]]
    return {
        "name": parts[1] or parts[2],
        "value": re.sub(r'\\(["\\])', r"\1", value),
        "isEqual": equal,
        "isRegex": regex,
    }


def operator_of(given: Json) -> str:
    kind = given.get("isEqual", True), given["isRegex"]
    return next(operator for operator, each in OPERATORS.items() if each == kind)


def parts_of(matchers: Sequence[str]) -> Selection:
    return tuple((each["name"], operator_of(each), each["value"]) for each in map(matcher, matchers))


def muted_by(matchers: Sequence[str], duration: str) -> Silence:
    return Silence(seconds=span_seconds(duration), matchers=parts_of(matchers))


def spelled(given: Json) -> str:
    name = (
        given["name"]
        if CLASSIC_NAME.fullmatch(given["name"])
        else json.dumps(given["name"], ensure_ascii=False)
    )
    return f"{name}{operator_of(given)}{json.dumps(given['value'], ensure_ascii=False)}"


Matchers = Annotated[
    tuple[Annotated[str, readable_by(matcher)], ...],
    Field(max_length=20, description='All must match, such as ["alertname=HighErrors", "pod=~api-.*"].'),
]
SomeMatchers = Annotated[Matchers, Field(min_length=1)]
Comment = Annotated[str, Field(max_length=1000, description="Why it is silenced.")]
SilenceId = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")]


class Alertmanager(Server[ServerConfig]):
    name = "alertmanager"
    reads = ("alerts", "silences")
    changes = ("silence", "unsilence")

    def alerts(self, matchers: Matchers = ()) -> Result:
        """List the alerts that are firing, newest first, silenced ones included. The JSON has count and alerts."""
        found = self.firing(matchers)
        named = (like(Alert(id="", labels=each["labels"])) for each in found[:MAX_ALERTS])
        doubts = Doubts(absent=() if found else (parts_of(matchers),), present=tuple(named))
        return replace(as_result(listing("alerts", found, MAX_ALERTS)), doubts=doubts)

    def silences(self) -> Result:
        """List the silences that have not ended, with their ids."""
        found = self.listed("silences", {})
        current = [silence_in(each) for each in found if each["status"]["state"] != "expired"]
        return as_result(listing("silences", current, MAX_ALERTS))

    def silence(self, matchers: SomeMatchers, duration: Span, comment: Comment = "") -> Result:
        """Mute the notifications of matching alerts, from now on. It fixes nothing.

        Args:
            duration: Such as "30m" or "2h".
        """
        now = datetime.now(UTC)
        silence = {
            "matchers": [matcher(each) for each in matchers],
            "startsAt": now.isoformat(timespec="milliseconds"),
            "endsAt": (now + timedelta(seconds=span_seconds(duration))).isoformat(timespec="milliseconds"),
            "createdBy": self.credit(),
            "comment": comment.strip() or "Silenced through Nod.",
        }
        id = self.request("POST", "/api/v2/silences", body=silence)["silenceID"]
        return replace(as_result(silence_in(silence | {"id": id})), muted=muted_by(matchers, duration))

    def preview_silence(self, matchers: tuple[str, ...], duration: str, comment: str) -> Result:
        found = self.firing(matchers)
        lines = [", ".join(f"{name}={value}" for name, value in each["labels"].items()) for each in found]
        heading = f"It mutes {len(found)} alert(s) firing now, and any that match within {duration}."
        more = ["…"] if len(lines) > MAX_PREVIEWED else []
        return Result("ok", "\n".join([heading, *lines[:MAX_PREVIEWED], *more]))

    def unsilence(self, id: SilenceId) -> Result:
        """End a silence now. alertmanager_silences gives its id."""
        self.request("DELETE", f"/api/v2/silence/{id.strip().lower()}")
        return Result("ok", f"The silence {id} has ended.", muted=LIFTED)

    def preview_unsilence(self, id: str) -> Result:
        silence = silence_in(self.request("GET", f"/api/v2/silence/{id.strip().lower()}"))
        heading = f"{', '.join(silence['matchers'])}, until {silence['until']}"
        return Result("ok", f"{heading}\nBy {silence['created_by']}: {silence['comment']}")

    def version(self) -> str:
        return str(self.request("GET", "/api/v2/status")["versionInfo"]["version"])

    def credit(self) -> str:
        behind = self.context.provenance
        people = behind.approvers or behind.requesters[:1]
        names = ", ".join(f"{each.name} ({each.id})" if each.name else each.id for each in people)
        return f"{names}, through Nod" if names else "Nod"

    def listed(self, kind: str, query: Json) -> list[Json]:
        if not isinstance(found := self.request("GET", f"/api/v2/{kind}", query), list):
            raise TypeError(f"it is no list of {kind}")  # an empty object would pass for none
        return found

    def lists_any(self, alerts: Sequence[Alert]) -> bool:
        """Whether one of these still fires. The list has silenced alerts too."""
        name = shared_labels(alerts).get("alertname")
        only = (
            [spelled({"name": "alertname", "value": name, "isRegex": False})]
            if name and is_whole(name)
            else []
        )
        found = self.listed("alerts", {"filter": only})
        return any(has_labels(each["labels"], alert) for alert in alerts for each in found)

    def firing(self, matchers: tuple[str, ...]) -> list[Json]:
        found = self.listed("alerts", {"filter": [spelled(matcher(each)) for each in matchers]})
        return [
            {
                "labels": each["labels"],
                "annotations": {name: mask(text)[:500] for name, text in each["annotations"].items()},
                "since": each["startsAt"],
                "state": each["status"]["state"],
                "silenced_by": each["status"]["silencedBy"],
            }
            for each in sorted(found, key=lambda each: each["startsAt"], reverse=True)
        ]


def has_labels(listed: dict[str, str], alert: Alert) -> bool:
    if alert.labels and min(len(listed), MAX_LABELS) != len(alert.labels):
        return False
    return all(re.fullmatch(pattern_of(value), listed.get(name, "")) for name, value in alert.labels.items())


def silence_in(given: Json) -> Json:
    return {
        "id": given["id"],
        "matchers": [spelled(each) for each in given["matchers"]],
        "until": given["endsAt"],
        "created_by": given["createdBy"],
        "comment": given["comment"],
    }
