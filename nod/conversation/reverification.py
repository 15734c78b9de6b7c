"""Requesters are looked at again, so that nobody keeps a lost group or lost access through a wait."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING

from nod.conversation import events as e
from nod.conversation.origin import SLACK
from nod.conversation.values import Person

if TYPE_CHECKING:
    from nod.conversation.state import State

VERIFIED_FOR = 300  # seconds for which a requester's groups and access are trusted
SILENT_FOR = 10  # seconds that work may wait for a verification before people are told


@dataclass
class Verification:
    """What is known of a request's requesters, and how old that is."""

    at: float
    people: tuple[Person, ...] = ()  # with the groups that they were in then
    barred: tuple[Person, ...] = ()
    repeated: bool = False  # It is not the one that the request began with.
    wanted: e.Reverifying | None = None  # A worker waits for the bot to do it again.
    joined_at: float = inf  # when the first of those wrote who have become requesters since

    def latest_of(self, person: Person) -> Person:
        return next((each for each in self.people if each.id == person.id), person)

    def contradicts(self, person: Person) -> bool:
        """Whether it found them barred, or otherwise than they are given here."""
        return any(each.id == person.id for each in self.barred) or self.latest_of(person) != person

    def has_lapsed(self, now: float) -> bool:
        return now - min(self.at, self.joined_at) > VERIFIED_FOR


def fold(state: "State", event: e.Reverifying | e.Reverified) -> None:
    if isinstance(event, e.Reverifying):
        state.under_way.verification.wanted = event
    else:
        state.under_way.verification = Verification(event.at, event.people, event.barred, repeated=True)


def whom_to_verify(state: "State", parent: "State | None") -> list[Person]:
    """The people on whose word the request runs. A plan that has begun keeps its rights, for its undos' sake."""
    if not (request := state.request) or any(c.plan and c.starts and not c.result for c in request.calls):
        return []
    # A subagent's or an Undo's other requesters may be approvers, whom [access] does not limit.
    thread = request if not state.parent else parent.request if parent and not state.undoes else None
    others = (thread.first.person, *thread.behind, *thread.message_authors.values()) if thread else ()
    people = {each.id: each for each in (request.first.person, *others) if each.origin == SLACK}
    return list(map(request.verification.latest_of, people.values()))


def is_due(state: "State", parent: "State | None", now: float) -> bool:
    """A subagent begins on its thread's verification, and follows it when the thread looks again."""
    own, people = state.under_way.verification, whom_to_verify(state, parent)
    thread = parent.request.verification if parent and parent.request and not state.undoes else None
    overtaken = thread and thread.repeated and own.at < thread.at <= now
    outdated = (
        thread and not own.repeated and (thread.has_lapsed(now) or any(map(thread.contradicts, people)))
    )
    return bool(people and (overtaken or outdated or own.has_lapsed(now)))
