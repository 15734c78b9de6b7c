"""Each webhook's own format, read as an alert."""

import json
from collections.abc import Callable, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from bot.triggers.incidents import Alert, as_details
from nod.config.values import Word
from nod.data import Json

MEMBERS_READ = 20
Headers = Mapping[str, str]
Status = Annotated[Literal["firing", "resolved"], Word]


class Member(BaseModel):
    status: Status | None = None
    labels: Json = Field(default_factory=dict)
    annotations: Json | None = None
    startsAt: str = ""
    fingerprint: str = ""


class Group(BaseModel):
    """Alertmanager's, and Grafana's."""

    status: Status
    alerts: list[Member]
    groupKey: str = ""
    groupLabels: Json | None = None
    commonLabels: Json | None = None
    commonAnnotations: Json | None = None
    truncatedAlerts: int | None = 0


def alertmanager(body: Json, _headers: Headers) -> Alert:
    group = Group.model_validate(body)
    firing = [n for n, each in enumerate(group.alerts) if each.status != "resolved"]
    first = group.alerts[firing[0]] if firing else Member()
    labels = first.labels if len(firing) == 1 else group.commonLabels or {}
    notes = (first.annotations or {}) | (group.commonAnnotations or {})
    named = {"alertname": labels.get("alertname") or first.labels.get("alertname")} | (
        group.groupLabels or {}
    )
    title = " ".join(
        str(value) if name == "alertname" else f"{name}={value}" for name, value in named.items() if value
    )
    key = group.groupKey or json.dumps(group.groupLabels or group.commonLabels, sort_keys=True)
    common = {name: value for name, value in body.items() if name not in ("alerts", "message")}
    details = [common, *(body["alerts"][n] for n in firing[:MEMBERS_READ])]
    more = [f"and {len(firing) - MEMBERS_READ} more alerts"] if len(firing) > MEMBERS_READ else []
    return Alert(
        key=key,
        topic=key,
        title=title or str(body.get("title", "")),
        summary=str(notes.get("summary") or notes.get("description") or ""),
        event=body,
        details="\n".join([*map(as_details, details), *more]),
        firing=group.status == "firing",
        count=len(firing) + (group.truncatedAlerts or 0),
        members=tuple(
            f"{each.fingerprint or sorted(each.labels.items())} {each.startsAt}" for each in group.alerts
        ),
    )


class PagerDutyEvent(BaseModel):
    id: str
    event_type: str
    data: Json | None = None


class PagerDutyDelivery(BaseModel):
    event: PagerDutyEvent


def pagerduty(body: Json, _headers: Headers) -> Alert | None:
    """Returns None for the many types that are of no concern. They must still be acknowledged."""
    event = PagerDutyDelivery.model_validate(body).event
    data = event.data or {}
    if event.event_type not in ("incident.triggered", "incident.reopened", "incident.resolved"):
        return None
    title, service = str(data.get("title", "")), data.get("service")
    service_name = str(service.get("summary", "")) if isinstance(service, dict) else ""
    return Alert(
        key=str(data.get("id", event.id)),
        topic=f"{service_name} {title}",
        title=title,
        summary=service_name,
        event=body,
        details=as_details(body["event"]),
        firing=event.event_type != "incident.resolved",
        members=(str(data.get("id")),) if event.event_type == "incident.triggered" else (),
        delivery=event.id,
    )


def webhook(body: object, headers: Headers) -> Alert:
    """Any JSON. With no id from its sender, the same body again is a repeat."""
    fields = body if isinstance(body, dict) else {}
    words = (fields.get(name) for name in ("title", "summary", "name", "message", "text"))
    title = next((each for each in words if isinstance(each, str) and each.strip()), "")
    delivery, whole = headers.get("Idempotency-Key", ""), json.dumps(body, sort_keys=True)
    return Alert(
        key=delivery or whole,
        topic=title or whole,
        title=title,
        event=body,
        details=as_details(body),
        delivery=delivery,
    )


FORMATS: dict[str, Callable[..., Alert | None]] = {
    "alertmanager": alertmanager,
    "pagerduty": pagerduty,
    "webhook": webhook,
}
