"""Each webhook's own format, read as a delivery of alerts."""

import json
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import parse_qs

from pydantic import BaseModel, Field

from bot.triggers.incidents import one_off
from bot.triggers.material import as_details, cut
from bot.triggers.tracking import Delivery, Report, digest
from nod.config.values import Word
from nod.conversation.alerts import MAX_LABELS, Alert
from nod.data import Json, spelled

MAX_VALUE, MAX_LINK = 200, 2000
Headers = Mapping[str, str]
Status = Annotated[Literal["firing", "resolved"], Word]


class Member(BaseModel):
    status: Status | None = None
    labels: Json = Field(default_factory=dict)
    annotations: Json | None = None
    startsAt: str = ""
    endsAt: str | None = None
    fingerprint: str = ""
    generatorURL: str | None = None
    valueString: str | None = None  # Grafana's


class Group(BaseModel):
    """Alertmanager's, and Grafana's."""

    status: Status
    alerts: list[Member]
    groupKey: str = ""
    externalURL: str | None = None
    groupLabels: Json | None = None
    commonLabels: Json | None = None
    commonAnnotations: Json | None = None
    truncatedAlerts: int | None = 0


def alertmanager(body: Json, _headers: Headers) -> Delivery:
    group = Group.model_validate(body)
    key = group.groupKey or json.dumps(group.groupLabels or group.commonLabels, sort_keys=True)
    members = group.alerts or [Member(labels=group.commonLabels or {})]
    return Delivery(
        key=key,
        topic=key,
        reports=tuple(member_of(group, key, each, str(body.get("title", ""))) for each in members),
        event=body,
        scope=" ".join(f"{k}={v}" for k, v in (group.groupLabels or {}).items() if v and k != "alertname"),
        sender=digest(group.externalURL or "")[:8],
        truncated=max(group.truncatedAlerts or 0, 0),
        repeats=True,
    )


def member_of(group: Group, key: str, member: Member, title: str) -> Report:
    status, link = member.status or group.status, member.generatorURL or ""
    written = (group.commonLabels or {}) | member.labels
    labels = {cut(k, MAX_VALUE): cut(spelled(v), MAX_VALUE) for k, v in list(written.items())[:MAX_LABELS]}
    notes = (group.commonAnnotations or {}) | (member.annotations or {})
    name, rule = labels.get("alertname") or title, labels.get("rulename")
    alert = Alert(
        id=digest(json.dumps([member.labels, member.fingerprint], sort_keys=True)),
        name=as_name(f"{name} ({rule})" if rule and rule != name else name),
        status=status,
        labels=labels,
        severity=labels.get("severity", ""),
        since=moment(member.startsAt),
        expression=cut(parse_qs(link.partition("?")[2]).get("g0.expr", [""])[0], MAX_LINK),
        runbook=web_link(notes.get("runbook_url") or notes.get("runbook")),
        source=web_link(link),
    )
    return Report(
        alert,
        details=notes | ({"values": member.valueString} if member.valueString else {}),
        summary=str(notes.get("summary") or notes.get("description") or ""),
        until=moment(member.endsAt) if status == "resolved" else 0,
        group=digest(f"{key} {labels.get('cluster')}")[:8],  # Two clusters may send the same key.
        format2_id=digest(f"{member.fingerprint or sorted(member.labels.items())} {member.startsAt}"),
    )


def as_name(written: str) -> str:
    return cut(" ".join(written.split()), 150) or "An alert"


def moment(written: str | None) -> float:
    """Returns 0 for a time that is missing, or is Go's zero."""
    try:
        parsed = datetime.fromisoformat((written or "").strip())
    except ValueError:
        return 0
    return max(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp(), 0) if parsed.year < 9000 else 0


def web_link(value: object) -> str:
    link = str(value).strip()
    usable = link.startswith(("http://", "https://")) and link.isprintable() and " " not in link
    return link if usable and len(link) <= MAX_LINK else ""


class PagerDutyEvent(BaseModel):
    id: str
    event_type: str
    occurred_at: str | None = None
    data: Json | None = None


class PagerDutyDelivery(BaseModel):
    event: PagerDutyEvent


def pagerduty(body: Json, _headers: Headers) -> Delivery | None:
    """Returns None for the many types that are of no concern. They must still be acknowledged."""
    event = PagerDutyDelivery.model_validate(body).event
    data = event.data or {}
    if event.event_type not in ("incident.triggered", "incident.reopened", "incident.resolved"):
        return None
    id, title = str(data.get("id", event.id)), str(data.get("title", ""))
    service, priority = (summary_of(data.get(name)) for name in ("service", "priority"))
    over = event.event_type == "incident.resolved"
    merged = over and "merge" in str(data.get("resolve_reason")).lower()
    alert = Alert(
        id=digest(id),
        name=as_name(title),
        status="stale" if merged else "resolved" if over else "firing",
        labels={k: cut(v, MAX_VALUE) for k, v in {"service": service, "priority": priority}.items() if v},
        severity={"high": "page", "low": "warning"}.get(str(data.get("urgency")), ""),
        since=moment(event.occurred_at),
        source=web_link(data.get("html_url")),
        note="PagerDuty merged it into another incident" if merged else "",
    )
    report = Report(alert, as_details(body["event"]), summary=service, format2_id=digest(id))
    return Delivery(key=id, topic=f"{service} {title}", reports=(report,), event=body, id=event.id)


def summary_of(reference: object) -> str:
    return str(reference.get("summary", "")) if isinstance(reference, dict) else ""


def webhook(body: object, headers: Headers) -> Delivery:
    """Any JSON. With no id from its sender, the same body again is a repeat."""
    fields = body if isinstance(body, dict) else {}
    words = (fields.get(name) for name in ("title", "summary", "name", "message", "text"))
    title = next((each for each in words if isinstance(each, str) and each.strip()), "")
    id, whole = headers.get("Idempotency-Key", ""), json.dumps(body, sort_keys=True)
    return one_off(id or whole, title or whole, title, body, as_details(body), id)


FORMATS: dict[str, Callable[..., Delivery | None]] = {
    "alertmanager": alertmanager,
    "pagerduty": pagerduty,
    "webhook": webhook,
}
