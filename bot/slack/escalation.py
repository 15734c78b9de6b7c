"""An incident's timers: an alert becomes stale, and the next tier is told that a person is needed."""

from math import inf

from bot.slack.delivery.outbox import MAX_RECIPIENTS
from bot.slack.directory import Directory
from nod.config.schema import Config
from nod.config.triggers import Tier
from nod.conversation.escalation import needs_person
from nod.conversation.events import Paged, Updated
from nod.conversation.state import State
from nod.groups import is_group, rota_name
from nod.store.lease import Conversation
from nod.text import period

LOOK_AGAIN = 30  # seconds, at a last tier in which nobody could be reached


def keep_watch(conversation: Conversation, config: Config, directory: Directory) -> float:
    """Stores what has come due, and returns when something next does.

    Each event is stored only if the journal has not grown, so no tier is told twice, or after an answer.
    """
    while True:
        state, now = conversation.state, conversation.now
        stale_times = state.incident.stale_times if state.incident else {}
        page_at = next_page_at(state, config)
        if state.incident and (stale := tuple(id for id, at in stale_times.items() if at <= now)):
            note = f"nothing was heard of it for {period(state.incident.stale_after)}"
            conversation.append(Updated(stale=stale, note=note), if_unchanged=True)
        elif page_at <= now and (page := next_page(state, config, directory)):
            conversation.append(page, if_unchanged=True)
        else:
            return min([page_at if page_at > now else now + LOOK_AGAIN, *stale_times.values()])


def trigger_of(state: State) -> tuple[str, str]:
    """Returns its name and its channel."""
    if state.incident:
        return state.incident.alert.trigger, state.incident.alert.place.channel
    first = next(iter(state.listed.values()))
    return first.trigger, first.channel


def tiers_of(state: State, config: Config) -> list[Tier]:
    """They are today's. If the last cannot be read, the approvers stand behind it."""
    trigger, approvers = config.triggers.get(trigger_of(state)[0]), config.approvals.approvers
    fallback = [Tier(to=approvers)] if approvers else []
    if not trigger or trigger.escalate is None:
        return fallback
    tiers, pages = list(trigger.escalate), state.escalation.pages
    return tiers + fallback if tiers and len(pages) >= len(tiers) and pages[len(tiers) - 1].partial else tiers


def next_tier(state: State, config: Config) -> Tier | None:
    """The last one remains until someone in it has been told."""
    tiers, pages = tiers_of(state, config), state.escalation.pages
    left = tiers[len(pages) :] or (tiers[-1:] if pages and not pages[-1].people else [])
    return left[0] if left else None


def next_page_at(state: State, config: Config) -> float:
    """A tap that awaits verification may be the acknowledgement."""
    pages = state.escalation.pages
    if state.arrivals or not needs_person(state) or not (tier := next_tier(state, config)):
        return inf
    if pages and pages[-1].partial:
        return pages[-1].at
    escalation = state.escalation
    since = escalation.first_told.get(pages[-1].tier, pages[-1].at) if pages else escalation.needed_at
    return since + (tier.after or 0)


def next_page(state: State, config: Config, directory: Directory) -> Paged | None:
    """Returns None if the last tier is tried again, and still has nobody."""
    pages, (trigger, channel) = state.escalation.pages, trigger_of(state)
    tier, again = next_tier(state, config), len(pages) >= len(tiers_of(state, config))
    assert tier
    ids = tier.to
    directory.await_rotas(ids)
    members = {id: directory.members(id) if is_group(id) else [id] for id in ids}
    missed = [
        directory.why_unreadable(id)
        or f"Nobody is {'on call for' if rota_name(id) else 'in'} {rota_name(id) or id}."
        for id in ids
        if not members[id]
    ]
    people = {user for users in members.values() for user in users or ()}
    if again and not people:
        return None
    to = (each for id, users in members.items() if users for each in (users if rota_name(id) else [id]))
    return Paged(
        trigger=trigger,
        tier=len(pages),
        why=state.escalation.why,
        to=tuple(dict.fromkeys(to)),
        people=tuple(sorted(people)),
        absent=tuple(sorted(people - directory.who_is_in(channel, people)))[:MAX_RECIPIENTS],
        unreachable=(*(pages[-1].unreachable if pages and pages[-1].partial and not again else ()), *missed),
        partial=bool(missed),
    )
