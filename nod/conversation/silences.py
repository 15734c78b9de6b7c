"""What a silence means for an incident, whether it comes from the button, the model, a subagent or an Undo."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.alerts import LIFTED, Silence
from nod.conversation.request import Request

if TYPE_CHECKING:
    from nod.conversation.state import State

SILENCE_TAKES = 60  # A delivery may be on its way when a silence is made.
END_WAITS = 300  # Alertmanager's default `group_interval`, in which it may send the alert and leave no doubt.
OUTLASTED = "It is firing after or despite its silence."
UNMUTED = (
    "Its silence has ended. I cannot tell whether it still fires, "
    "since no resolution is sent during a silence, so check its source."
)


def silence_in(event: e.Event) -> Silence | None:
    """A change whose outcome is unknown has made no report, and may have lifted a silence."""
    if isinstance(event, e.Finished) and event.outcome == "unknown" and not event.read_only:
        return LIFTED
    return event.muted if isinstance(event, e.Finished | e.Updated) else None


def observe(state: State, request: Request | None, event: e.Event) -> None:
    """Silences answer the page once they mute all that fires, if a person stands behind each."""
    if not ((incident := state.incident) and (silence := silence_in(event))):
        return
    escalation, person = state.escalation, request.first.person if request else None
    if isinstance(event, e.Updated) and event.silence:
        person = tap.person if (tap := incident.silences.get(event.silence)) else None
    elif escalation.answered:
        person = escalation.owner
    if silence == LIFTED:
        incident.muted_until = {}
        if escalation.muted_until:  # The alert is not sent again for hours.
            escalation.muted_until = 0
            escalation.await_fix(event.at)
    elif person and not person.origin.unattended:
        firing, ends = incident.having("firing"), incident.muted_until
        muted = silence.muted_of(firing)
        ends |= {alert.id: max(ends.get(alert.id, 0), event.at + silence.seconds) for alert in muted}
        if muted and (first_end := min(ends.get(alert.id, 0) for alert in firing)) > event.at:
            escalation.answer(person, event.at)
            escalation.muted_from, escalation.muted_until = event.at, first_end


def unmuted_at(state: State) -> float:
    """Alertmanager does not say that a silence has ended, and may not send the alert again for hours."""
    until = state.escalation.muted_until
    return until + END_WAITS if until and state.incident and not state.incident.resolved_at else inf


def why_unmuted(state: State, event: e.Updated) -> str:
    """Returns a sentence if the event shows that no silence covers the incident any more."""
    if not (state.incident and (state.escalation.muted_until or _may_seem_over(state))):
        return ""
    sent = event.fires and event.at > state.escalation.muted_from + SILENCE_TAKES  # No muted alert is.
    return OUTLASTED if sent or state.incident.grows_by(event) else UNMUTED if event.unmuted else ""


def _may_seem_over(state: State) -> bool:
    """All that seems to fire may have resolved under a silence, so its owner may have gone back to bed."""
    assert state.incident
    escalation, incident = state.escalation, state.incident
    heard = (incident.heard_at[alert.id] for alert in incident.having("firing"))
    unheard = max(heard, default=inf) <= escalation.muted_from + SILENCE_TAKES
    return unheard and escalation.answered and escalation.needed_at == inf


def stop_silences(state: State) -> None:
    """One that is stopped before a worker has taken it up never reports its end."""
    if incident := state.incident:
        incident.silences = {
            id: tap for id, tap in incident.silences.items() if id not in state.open_silences
        }
    state.open_silences = {}


def outlived_silence(state: State) -> str | None:
    """Finds one whose episode is over, and which could only mute the next."""
    episode = state.incident.flaps if state.incident and not state.incident.resolved_at else None
    return next((id for id, tapped_in in state.open_silences.items() if tapped_in != episode), None)


def silence_messages(conversation: str, state: State, event: e.Event) -> Iterator[tuple[str, e.Event]]:
    """A tap on Silence begins a conversation, which tells the incident how its call ended. So does a subagent."""
    if isinstance(event, e.SilenceRequested):
        yield event.conversation, event.model_copy(update={"of": "", "conversation": conversation})
    elif isinstance(event, e.Updated) and event.silence in state.open_silences:  # The incident ends it.
        yield event.silence, e.Resolved()
    elif isinstance(event, e.Stopped) and not state.silence:
        yield from ((each, e.Stopped(person=event.person)) for each in state.open_silences)
    elif state.silence and state.request and state.ends_request(event):
        muted = event.muted if isinstance(event, e.Finished) else None
        yield state.silence.conversation, e.Updated(silence=conversation, muted=muted)
    elif state.parent and state.in_incident and (silence := silence_in(event)):
        yield state.home(conversation), e.Updated(muted=silence)
