"""The message that starts a triggered run's thread, and the list of alerts that were not investigated."""

from collections.abc import Iterable

from bot.slack.views.blocks import (
    INVESTIGATE,
    buttons,
    context,
    line,
    moment,
    plain,
    plain_text,
    small_print,
    span,
    visible,
)
from nod.conversation.events import Listed
from nod.conversation.incidents import Incident
from nod.data import Json

LISTED = 40  # a message takes 50 blocks


def incident_blocks(incident: Incident) -> list[Json]:
    alert = incident.alert
    if alert.scheduled:
        late = f" · late: it was due {moment(alert.due)}" if alert.late else ""
        return [
            line(span("⏰ "), span(visible(alert.title), "bold")),
            context(f"Schedule `{alert.trigger}`{late}"),
        ]
    facts = [
        f"Resolved {moment(incident.resolved_at)}"
        if incident.resolved_at
        else f"Firing since {moment(alert.at)}"
    ]
    facts += [f"{incident.count} alerts"] * (incident.count > 1)
    facts += [f"sent {incident.deliveries} times"] * (incident.deliveries > 1)
    facts += [f"fired again {incident.flaps} time(s)"] * (incident.flaps > 0)
    heading = line(span("✅ " if incident.resolved_at else "🔥 "), span(visible(alert.title), "bold"))
    return [
        heading,
        *plain(visible(alert.summary)),
        context(" · ".join([*facts, f"trigger `{alert.trigger}`"])),
    ]


def storm_blocks(alerts: Iterable[Listed]) -> list[Json]:
    """The oldest that still fire. Each that is investigated or resolved makes room for another."""
    known = list(alerts)
    firing = [each for each in known if each.status == "firing"]
    blocks = [
        line(
            span(
                f"{len(firing)} alert(s) from {known[0].trigger} are firing and were not investigated", "bold"
            )
        )
    ]
    blocks += [
        small_print(f"Why: {visible(why)}") for why in list(dict.fromkeys(each.why for each in known))[:3]
    ]
    for each in firing[:LISTED]:
        button = buttons(each.conversation, "", INVESTIGATE)["elements"][0]
        blocks.append({"type": "section", "text": plain_text(visible(each.title)), "accessory": button})
    counts = {"more are firing": len(firing) - LISTED}
    counts |= {
        f"{status} since": sum(each.status == status for each in known)
        for status in ("investigated", "resolved")
    }
    rest = " · ".join(f"{count} {words}" for words, count in counts.items() if count > 0)
    return [*blocks, context(rest)] if rest else blocks
