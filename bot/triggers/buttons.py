"""What a tap on an incident's buttons does: Acknowledge, Investigate, Silence, Right and Wrong."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from math import inf

from nod.conversation import events as e
from nod.conversation.alerts import GRADES, Alert, grade_of, is_whole, labels_for_rules, pattern_of
from nod.conversation.escalation import needs_person
from nod.conversation.incidents import Incident, may_investigate
from nod.conversation.state import State
from nod.conversation.values import Invocation, Person, Place
from nod.errors import NotServed
from nod.store.connection import new_id

DURATION, MOST_MATCHERS = "1h", 20
DOUBLE_TAP = 60  # seconds after a silence was made, in which its tapper is not taken to want another
OVER = "That incident has resolved, so your tap changed nothing."


def on_incident(
    state: State,
    tap: e.Tapped,
    person: Person,
    admit: Callable[[Person, Place], None],
    approvers: Collection[str],
) -> e.Event:
    incident = state.incident
    if tap.action == "acknowledge":
        paged = any(person.id in page.people for page in state.escalation.pages)
        if not (paged or person.among(approvers)):
            admit(person, tap.place)
        if not (incident or state.listed):
            raise NotServed("I have no record of this incident, so your tap changed nothing.")
        if incident and incident.resolved_at and not needs_person(state):
            raise NotServed(OVER)
        if (keeper := state.escalation.keeper) and keeper.id == person.id:
            raise NotServed("You own that incident already.")
        return e.Owned(of=tap.id, person=person)
    admit(person, tap.place)
    if tap.action in ("right", "wrong"):
        if tap.approval not in state.conclusions:
            raise NotServed("I have no record of that conclusion, so your tap changed nothing.")
        return e.Rated(of=tap.id, person=person, conclusion=tap.approval, right=tap.action == "right")
    if tap.action == "investigate":
        if not may_investigate(state):
            raise NotServed(
                OVER if incident and incident.resolved_at else "That alert is being investigated already."
            )
        return e.Investigated(of=tap.id, person=person)
    if not (incident and (call := silence_of(incident, tap.at))):
        raise NotServed("No alert of that incident is known to fire, so nothing was silenced.")
    same = (id for id, each in incident.silences.items() if (each.person.id, each.call) == (person.id, call))
    if any(tap.at < incident.muted_at.get(id, inf) + DOUBLE_TAP for id in same):
        raise NotServed("You have asked for that silence already.")
    return e.SilenceRequested(
        of=tap.id,
        person=person,
        conversation=new_id(),
        place=tap.place,
        call=call,
        alert=labels_for_rules(incident.having("firing")),
    )


def alike(alerts: list[Alert]) -> list[Alert]:
    """The first, and those that one silence can take with it and yet mute no other name, severity or place."""

    def kind(alert: Alert) -> tuple[str, str, frozenset[str]]:
        return alert.name, grade_of(alert.labels), frozenset(alert.labels)

    places = defaultdict(set)
    for alert in alerts:
        places[kind(alert)].add(frozenset(each for each in alert.labels.items() if each[0] != "alertname"))
    return [alert for alert in alerts if places[kind(alert)] == places[kind(alerts[0])]]


def silence_of(incident: Incident, now: float) -> Invocation | None:
    """It is for the worst alert that is not yet muted, and those like it. Another tap takes the next."""
    firing = [each for each in incident.having("firing") if each.labels]
    if not (firing and incident.alert.can_silence):
        return None
    alerts = alike([each for each in firing if incident.muted_until.get(each.id, 0) <= now] or firing)
    names = sorted(alerts[0].labels, key=lambda name: name != "alertname")
    kept = sorted(names, key=lambda name: name not in ("alertname", *GRADES))[:MOST_MATCHERS]
    matchers = []
    for name in (each for each in names if each in kept):
        first, *rest = values = sorted({each.labels[name] for each in alerts})
        exact = not rest and is_whole(first)
        value = first if exact else "|".join(map(pattern_of, values))
        quoted = re.sub(r'["\\]', r"\\\g<0>", value)
        matchers.append(f'{name}{"=" if exact else "=~"}"{quoted}"')
    return Invocation(tool="alertmanager_silence", arguments={"matchers": matchers, "duration": DURATION})
