"""One try at a case: the real loop on a Redis of its own, with the case in the place of people and tools."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from nod.config.schema import Config, ModelConfig
from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.fold import Fold
from nod.conversation.origin import TERMINAL, Origin
from nod.conversation.subagents import at_work
from nod.conversation.values import SIDES, Invocation, Person, Place, Side
from nod.groups import is_group
from nod.store import journal
from nod.store.commit import commit
from nod.store.connection import Store, new_id
from nod.store.lease import Conversation
from nod_cli.evals.case import Case
from nod_cli.evals.toolbox import Recording, agent_for, is_change
from nod_cli.up.private_redis import private_redis
from workers.agent.loop import run_until_blocked
from workers.agent.planner import Execute, Record, Step
from workers.agent.run import Agent, Run

REQUESTER, APPROVER = Person(id="U0EVAL001", name="Sam"), Person(id=TERMINAL, name="an approver")
LEASE = 86400  # Nobody else works on this Redis.


@dataclass
class Replayed:
    calls: list[Call]  # those of subagents too
    events: list[e.Event]  # likewise
    own_events: list[e.Event]  # of the request's own journal
    recording: Recording
    seconds: float


class HurriedRun(Run):
    """A recording does not change with time, so nothing waits for it to."""

    @property
    def trigger_is_gone(self) -> str:
        """A case may come from another config."""
        return ""

    def next_step(self) -> Step:
        step = super().next_step()
        for call in step.calls if isinstance(step, Execute) else ():
            if call.check and not call.trial_of:
                text = "A replay takes each check as passed."
                return Record(e.Finished(call=call.id, outcome="ok", text=text, read_only=True))
        return step


def replay(config: Config, model: ModelConfig, case: Case) -> Replayed:
    recording = Recording(case)
    agent = agent_for(config, model, recording)
    with TemporaryDirectory(prefix="nod-eval-") as folder, private_redis(Path(folder)) as url:
        store = Store(url)
        # This process does all the work, with no jobs.
        store.shortcuts = dict.fromkeys(SIDES, lambda _: True)
        started = time.monotonic()
        held = work_through(agent, case, begin(store, config, case))
        journals = [list(map(e.decode, journal.stored_events(store, each.id))) for each in held]
        return Replayed(
            calls=[call for each in held for call in each.state.calls.values()],
            events=[event for events in journals for event in events],
            own_events=journals[0],
            recording=recording,
            seconds=time.monotonic() - started,
        )


def take(store: Store, id: str, side: Side = "worker") -> Conversation:
    conversation = Conversation(store, side, id, LEASE, Fold())
    taken = conversation.acquire()
    assert taken, "it is due, and nobody else is here"
    return conversation


def begin(store: Store, config: Config, case: Case) -> Conversation:
    request, id = case.request, new_id()
    place = Place(channel=request.channel, thread="1.000000")
    if trigger := request.trigger:
        today = config.triggers.get(trigger.name)
        alert = e.Triggered(
            trigger=trigger.name,
            place=place,
            prompt=today.prompt if today else request.text,
            title=trigger.title,
            material=request.material,
            alerts=trigger.alerts,
            due=time.time() if trigger.scheduled else 0,
        )
        commit(store, [(id, alert)])
    else:
        person = request.person or REQUESTER
        others = tuple(each for each in config.people_named if is_group(each) and each not in person.groups)
        origin = Origin.of(person.id)
        commit(
            store, [(id, e.Received(id=id, user=person.id, place=place, text=request.text, origin=origin))]
        )
        said = e.Said(
            of=id,
            person=person.model_copy(update={"not_in": others}),
            text=request.text,
            material=request.material,
            sources=request.sources,
        )
        take(store, id, "bot").append(said)
    conversation = take(store, id)
    if request.at:  # The model reads this time, and compares it with those in the results.
        conversation.state.inbox[0] = replace(conversation.state.inbox[0], at=request.at.timestamp())
    return conversation


def work_through(agent: Agent, case: Case, conversation: Conversation) -> list[Conversation]:
    """Works until the request has ended. Returns the conversation, and then those of its subagents."""
    held, state = [conversation], conversation.state
    while True:
        with closing(HurriedRun(agent, conversation)) as run:
            until = run_until_blocked(run)
        if not state.request:
            return held
        call = state.request.in_hand
        if card := next((each for each in state.approvals.values() if each.open), None):
            decide(conversation, case, card)
        elif state.request.verification.wanted:
            conversation.append(e.Reverified())
        elif children := at_work(state):
            held += work_through(agent, case, take(conversation.store, children[0]))
            conversation.catch_up()
        elif call and call.is_question:
            conversation.append(
                e.Finished(call=call.id, outcome="expired", text="Nobody is there to answer.")
            )
        elif call and call.suspension:
            conversation.append(e.Finished(call=call.id, outcome="ok", text="The time has passed."))
        elif call or not until:
            conversation.append(e.Stopped(person=APPROVER))
        else:  # The model is busy.
            time.sleep(max(until - conversation.now, 0))


def decide(conversation: Conversation, case: Case, card: Approval) -> None:
    """Approves a card if every change on it was approved in the case."""
    calls = (call for call in (card.plan.steps if card.plan else [card.call]) if is_change(case, call))
    changes = [Invocation(tool=call.name, arguments=call.arguments) for call in calls]
    approves = all(case.among(case.expect.approved, each) for each in changes)
    denials = filter(None, (case.among(case.expect.denied, each) for each in changes))
    tap = e.Tapped(
        id=new_id(),
        user=APPROVER.id,
        place=card.place,
        approval=card.asked.id,
        action="approve" if approves else "deny",
        note=next((each.note for each in denials), ""),
    )
    conversation.append(tap)
    conversation.append(e.Voted(of=tap.id, person=APPROVER, approves=approves))
