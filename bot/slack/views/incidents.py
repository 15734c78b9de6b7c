"""An incident in Slack: its first message, the call for a person, and the list of what was not investigated."""

from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

from bot.slack.views.blocks import (
    ACKNOWLEDGE,
    INVESTIGATE,
    SILENCE,
    buttons,
    context,
    line,
    markup,
    mention,
    mentions,
    moment,
    notification,
    plain,
    plain_text,
    small_print,
    span,
    visible,
)
from nod.conversation.alerts import Alert, shared_labels
from nod.conversation.escalation import needs_person
from nod.conversation.events import Paged
from nod.conversation.incidents import Incident
from nod.conversation.state import State
from nod.data import Json
from nod.text import on_one_line, shorten

LISTED = 40  # a message takes 50 blocks
TOLD_APART, LINES_WITH_LABELS, ROOM_FOR_ALERTS, LINKS = 5, 12, 11_000, 4
SIGNS = {"firing": "🔥", "stale": "❔", "resolved": "✅"}


def incident_blocks(state: State, conversation: str) -> list[Json]:
    incident = state.incident
    assert incident
    alert = incident.alert
    if alert.scheduled:
        late = f" · late: it was due {moment(alert.due)}" if alert.late else ""
        return [
            line(span("⏰ "), span(visible(alert.title), "bold")),
            context(f"Schedule `{alert.trigger}`{late}"),
        ]
    sign = SIGNS["stale" if incident.in_doubt else incident.status]
    blocks = [line(span(f"{sign} "), span(visible(incident.title), "bold"))]
    blocks += plain(visible(alert.summary))
    if conclusion := incident.conclusion:
        blocks.append(line(span(conclusion.label, "bold"), span(visible(conclusion.cause))))
    blocks += plain(shorten(visible("\n".join(alert_lines(incident))), ROOM_FOR_ALERTS))
    blocks += links(incident.having("firing", "stale") or incident.having("resolved"))
    blocks.append(context(" · ".join(facts(state, incident))))
    if incident.resolved_at and not incident.in_doubt:
        return blocks
    offered = [ACKNOWLEDGE, INVESTIGATE] + [SILENCE] * (alert.can_silence and not incident.in_doubt)
    return [*blocks, buttons(conversation, "", *offered)]


def facts(state: State, incident: Incident) -> list[str]:
    firing, owner = incident.having("firing"), state.escalation.owner
    status = {
        "resolved": f"{'Last resolved' if incident.in_doubt else 'Resolved'} {moment(incident.resolved_at)}",
        "firing": f"Firing since {moment(incident.alert.at)}",
        "stale": "Stale: I cannot tell whether it still fires",
    }
    worst = firing or incident.having("stale", "resolved")
    severity = next((each.severity for each in worst if each.severity), "")
    known = {
        status[incident.status]: True,
        "I cannot tell whether it is back": incident.in_doubt,
        f"severity {notification(visible(severity), 40)}": severity,
        f"owner {mention(owner.id) if owner else 'nobody'}": owner or not incident.resolved_at,
        f"{len(firing)} alerts": firing[1:],
        f"sent {incident.deliveries} times": incident.deliveries > 1,
        f"fired again {incident.flaps} time(s)": incident.flaps,
        f"trigger `{incident.alert.trigger}`": True,
    }
    return [words for words, shown in known.items() if shown]


def alert_lines(incident: Incident) -> list[str]:
    """Gives each name a line for each status, with the labels that tell its alerts apart while there is room."""
    alerts = [a for status in ("firing", "stale", "resolved") for a in incident.having(status) if a.name]
    shared, kinds = shared_labels(each for each in alerts if each.labels), defaultdict(list)
    for alert in alerts:
        kinds[alert.status, alert.name].append(alert)
    if len(alerts) == 1 and not (alerts[0].labels or alerts[0].note):
        return []  # The title says it all.

    def own_labels(alert: Alert) -> str:
        hidden = {"alertname", "rulename", "severity", *(shared if alerts[1:] else ())}
        return on_one_line(" ".join(f"{k}={v}" for k, v in alert.labels.items() if k not in hidden), 120)

    lines: list[str] = []
    for (status, name), same in kinds.items():
        labels = list(filter(None, map(own_labels, same))) if len(lines) < LINES_WITH_LABELS else []
        listed = "; ".join(labels[:TOLD_APART] + ["…"] * bool(labels[TOLD_APART:]))
        count, stale = f" ({len(same)})" * bool(same[1:]), f" (stale: {same[0].note})" * (status == "stale")
        sign = SIGNS["stale" if status == "resolved" and name in incident.doubted else status]
        lines.append(f"{sign} {name}{count}{stale}{': ' * bool(listed)}{listed}")
    return lines


def links(alerts: list[Alert]) -> list[Json]:
    """Each names its host, since whoever writes an alert chooses where it leads."""
    firsts = {alert.name: alert for alert in reversed(alerts)}
    found = {alert.runbook: "Runbook" for alert in alerts} | {
        firsts[a.name].source: "Source" for a in alerts[:1]
    }
    urls = [url for url in found if host_of(url)]
    spans = []
    for url in urls[: LINKS - 1] + urls[LINKS - 1 :][-1:]:
        host = visible(host_of(url))
        spans += [{"type": "link", "url": url, "text": f"{found[url]} ({host})"}, span(" · ")]
    return [line(*spans[:-1])] if spans else []


def host_of(url: str) -> str:
    with suppress(ValueError):  # A placeholder or a masked password leaves brackets in it.
        return urlsplit(url).hostname or ""
    return ""


def calling(ids: tuple[str, ...]) -> str:
    return f"{mentions(ids)}: " if ids else ""


def page_words(page: Paged, subject: str) -> str:
    missed = " ".join(notification(why, 400) for why in page.unreachable[:4])
    who = calling(page.to)
    return f"{who}{notification(visible(subject), 200)} needs a person. {notification(page.why)} {missed}".strip()


def page_blocks(words: str, conversation: str, calls: bool) -> list[Json]:
    if not calls:
        return [markup(f"~{words}~"), context("This no longer waits for an answer.")]
    return [markup(words), buttons(conversation, "", ACKNOWLEDGE)]


def unresolved_words(status: str, calls: tuple[str, ...]) -> str:
    still = "the alert still fires" if status == "firing" else "I cannot tell whether the alert still fires"
    return f"{SIGNS[status]} {calling(calls)}This run has ended, and {still}."


def status_line(state: State, title: str, link: str) -> str:
    """A line of `/nod status`."""
    incident, owner = state.incident, state.escalation.owner
    assert incident
    name = notification(visible(title), 150)
    if needs_person(state) and state.escalation.pages:
        handled = "needs a person"
    else:
        handled = (
            f"owner {mention(owner.id)}" if owner else "not investigated" if incident.held else "no owner"
        )
    since = f"{incident.status} since {moment(incident.alert.at)}" if incident.status == "firing" else "stale"
    return f"• {SIGNS[incident.status]} {f'<{link}|{name}>' if link else name}: {since}, {handled}"


def storm_blocks(state: State) -> list[Json]:
    """Lists the worst that still fire. Each that is investigated or resolved makes room for another."""
    known = list(state.listed.values())
    firing = sorted((each for each in known if each.may_fire), key=lambda each: each.rank)
    title = f"{len(firing)} alert(s) from {known[0].trigger} are firing and were not investigated"
    blocks = [
        line(span(title if firing else f"No alert from {known[0].trigger} is left on this list", "bold"))
    ]
    blocks += [
        small_print(f"Why: {visible(why)}") for why in list(dict.fromkeys(each.why for each in known))[:3]
    ]
    for each in firing[:LISTED]:
        button = buttons(each.conversation, "", INVESTIGATE)["elements"][0]
        blocks.append({"type": "section", "text": plain_text(visible(each.label)), "accessory": button})
    blocks += plain(shorten(visible("; ".join(each.label for each in firing[LISTED:])), 5000))
    counts = {"more are firing": len(firing) - LISTED}
    counts |= {
        f"{status} since": sum(each.status == status and not each.may_fire for each in known)
        for status in ("investigated", "resolved")
    }
    rest = [f"{count} {words}" for words, count in counts.items() if count > 0]
    rest += [f"owner {mention(owner.id)}"] if (owner := state.escalation.owner) else []
    return [*blocks, context(" · ".join(rest))] if rest else blocks
