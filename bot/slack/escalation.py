"""An incident's timers: an alert becomes stale, a silence ends, and the next tier is told that a person is needed."""

from math import inf

from bot.slack.delivery.outbox import MAX_RECIPIENTS
from bot.slack.directory import Directory
from nod.config.schema import Config
from nod.config.triggers import Tier
from nod.conversation.escalation import WAITS, needs_person
from nod.conversation.events import Paged, Updated
from nod.conversation.silences import outlived_silence, unmuted_at
from nod.conversation.state import State
from nod.groups import is_group, rota_name
from nod.store.lease import Conversation
from nod.text import period

LOOK_AGAIN = 30  # seconds, at a last tier in which nobody could be reached
OWNER_HAS = 600  # seconds to answer, before the first tier is told
SHORTEST_REST, LONGEST_REST = 3600, 86400


def keep_watch(conversation: Conversation, config: Config, directory: Directory) -> float:
    """Stores what has come due, and returns when something next does.

    Each event is stored only if the journal has not grown, so no tier is told twice, or after an answer.
    """
    while True:
        state, now = conversation.state, conversation.now
        stale_times = state.incident.stale_times if state.incident else {}
        page_at, silence_ends = next_page_at(state, config), unmuted_at(state)
        if state.incident and (stale := tuple(id for id, at in stale_times.items() if at <= now)):
            note = f"nothing was heard of it for {period(state.incident.stale_after)}"
            conversation.append(Updated(stale=stale, note=note), if_unchanged=True)
        elif silence := outlived_silence(state):
            conversation.append(Updated(silence=silence), if_unchanged=True)
        elif silence_ends <= now:
            conversation.append(Updated(unmuted=True), if_unchanged=True)
        elif page_at <= now and (page := next_page(state, config, directory)):
            conversation.append(page, if_unchanged=True)
        else:
            return min([page_at if page_at > now else now + LOOK_AGAIN, silence_ends, *stale_times.values()])


def trigger_of(state: State) -> tuple[str, str]:
    """Returns its name and its channel."""
    if state.incident:
        return state.incident.alert.trigger, state.incident.alert.place.channel
    first = next(iter(state.listed.values()))
    return first.trigger, first.channel


def tiers_of(state: State, config: Config) -> list[Tier]:
    """Whoever has acknowledged the incident comes before the trigger's tiers."""
    tiers, owner = trigger_tiers(state, config), state.escalation.owner
    if not (owner and state.escalation.acknowledged):
        return tiers
    first = (tier.model_copy(update={"after": OWNER_HAS}) for tier in tiers[:1])
    return [Tier(to=[owner.id]), *first, *tiers[1:]]


def trigger_tiers(state: State, config: Config) -> list[Tier]:
    """They are today's. If the last cannot be read, the approvers stand behind it."""
    trigger, approvers = config.triggers.get(trigger_of(state)[0]), config.approvals.approvers
    fallback = [Tier(to=approvers)] if approvers else []
    if not trigger:  # They follow whichever tiers were told while it was there.
        return fallback * (1 + sum(not page.orphaned for page in state.escalation.tier_pages))
    if trigger.escalate is None:
        return fallback
    tiers, pages = list(trigger.escalate), state.escalation.tier_pages
    return tiers + fallback if tiers and len(pages) >= len(tiers) and pages[len(tiers) - 1].partial else tiers


def has_own_tiers(state: State, config: Config) -> bool:
    trigger = config.triggers.get(trigger_of(state)[0])
    return bool(trigger and trigger.escalate)


def called_so_far(state: State, config: Config) -> tuple[str, ...]:
    """Returns nobody unless a trigger's own tiers are being climbed."""
    if not (needs_person(state) and has_own_tiers(state, config)):
        return ()
    return *tiers_of(state, config)[0].to, *(user for page in state.escalation.pages for user in page.people)


def everyone_of(tiers: list[Tier]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(id for tier in tiers for id in tier.to))


def next_tier(state: State, config: Config) -> Tier | None:
    """The last one remains until someone in it has been told."""
    tiers, pages = tiers_of(state, config), state.escalation.pages
    left = tiers[len(pages) :] or (tiers[-1:] if pages and not pages[-1].people else [])
    return left[0] if left else None


def next_page_at(state: State, config: Config) -> float:
    """A tap that awaits verification may be the acknowledgement."""
    pages = state.escalation.pages
    if state.arrivals or not needs_person(state):
        return inf
    if not (tier := next_tier(state, config)):
        if not (pages and (ids := everyone_of(tiers_of(state, config)))):
            return inf
        if has_own_tiers(state, config):
            return reminder_at(state)
        # A shift may change at any time, so the rotas are looked at until someone answers.
        return pages[-1].at if any(map(rota_name, ids)) and still_urgent(state) else inf
    if pages and pages[-1].partial:
        return pages[-1].at
    escalation = state.escalation
    since = escalation.first_told.get(pages[-1].tier, pages[-1].at) if pages else escalation.needed_at
    return since + (tier.after or 0)


def reminder_at(state: State) -> float:
    """After the last tier, each reminder waits as long as the climb has lasted, from an hour to a day."""
    pages = state.escalation.pages
    lasted = pages[-1].at - pages[0].at
    return pages[-1].at + min(max(lasted, SHORTEST_REST), LONGEST_REST) if still_urgent(state) else inf


def still_urgent(state: State) -> bool:
    """Whether a card waits, or an alert is known to fire."""
    incident = state.incident
    fires = not incident or (incident.alert.resolves and incident.status == "firing")
    return fires or state.escalation.card_waits(state)


def next_page(state: State, config: Config, directory: Directory) -> Paged | None:
    """Returns None if a reminder, or another try of the last tier, finds nobody.

    A reminder goes to every tier. With no `escalate`, it goes only to those who have since come on call.
    """
    pages, (trigger, channel), tiers = state.escalation.pages, trigger_of(state), tiers_of(state, config)
    tier, again = next_tier(state, config), len(pages) >= len(tiers)
    handover = not (tier or has_own_tiers(state, config))
    ids = tier.to if tier else tuple(id for id in everyone_of(tiers) if rota_name(id) or not handover)
    directory.await_rotas(ids)
    members = {id: (directory.members(id) or []) if is_group(id) else [id] for id in ids}
    missed = {id: why for id, users in members.items() if (why := why_missed(id, users, directory))}
    knew = {user for page in pages for user in page.people} if handover else set()
    members = {
        id: [user for user in users if user not in knew] for id, users in members.items() if id not in missed
    }
    people = {user for users in members.values() for user in users}
    if again and not people:
        return None
    told = told_by_card(state, config)
    to = (each for id in members if id not in told for each in (members[id] if rota_name(id) else [id]))
    absent = people - directory.who_is_in(channel, people)
    if told and directory.is_public(channel):  # The card has sent those a link.
        absent -= directory.everyone_in(told)
    earlier = pages[-1].unreachable if pages and pages[-1].partial and not again else ()
    return Paged(
        trigger=trigger,
        tier=len(pages),
        why=state.escalation.why if tier else f"Nobody has answered yet. {state.escalation.why}",
        to=tuple(dict.fromkeys(to)),
        people=tuple(sorted(people)),
        absent=tuple(sorted(absent))[:MAX_RECIPIENTS],
        unreachable=(*earlier, *missed.values()),
        partial=bool(missed),
        orphaned=trigger not in config.triggers,
    )


def why_missed(id: str, users: list[str], directory: Directory) -> str:
    """Returns a sentence if nobody can be reached through this person, group or rota."""
    if not users:
        nobody = f"Nobody is {'on call for' if rota_name(id) else 'in'} {rota_name(id) or id}."
        return directory.why_unreadable(id) or nobody
    if any(map(directory.is_active, users)):
        return ""
    return f"There is no active Slack account for {', '.join(map(directory.name, users[:3]))} ({id})."


def told_by_card(state: State, config: Config) -> set[str]:
    """With no `escalate`, the first page follows its card at once, and does not repeat the card's mentions."""
    escalation, (_, channel) = state.escalation, trigger_of(state)
    if escalation.pages or escalation.why != WAITS or has_own_tiers(state, config):
        return set()
    cards = (state.approvals[id] for id in escalation.cards)
    here = (card for card in cards if card.open and card.terms.channel in (None, channel))
    return {id for card in here for id in card.terms.approvers}
