"""A sample of every kind of message, card and modal, drawn by the real views from made-up journals."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from bot.slack.taps import MODALS
from bot.slack.views.blocks import CardRef
from bot.slack.views.messages import messages_for, progress_blocks
from bot.slack.views.modals import notice_modal
from bot.slack.views.overlap import nowhere
from bot.slack.views.pointers import home_view
from nod.conversation import events as e
from nod.conversation.alerts import Alert
from nod.conversation.fold import Fold
from nod.conversation.turns import Reply, ToolCall
from nod.conversation.values import (
    CallRef,
    Definition,
    File,
    GrantTerms,
    Invocation,
    Note,
    Permit,
    Person,
    Place,
    Preview,
    Shown,
    Step,
    Terms,
    ToolSpec,
)
from nod.data import Json

PLACE = Place(channel="C0SAMPLE1", thread="1700000000.000100")
PROPERTIES = {"name": {"type": "string", "description": "The service"}, "force": {"type": "boolean"}}
RESTART = Definition(
    spec=ToolSpec(name="restart", description="Restart a service.", parameters={"properties": PROPERTIES}),
    implementation="none",
)
ARGUMENTS: Json = {"name": "api", "force": False}
ANSWER = "## Found\n\nThe **pool** is `full`.\n\n| Host | Load |\n|---|---|\n| a | 9 |\n\n```\nlog\n```"


@dataclass
class Journal:
    """A conversation that is only folded, never stored."""

    fold: Fold
    person: Person

    @property
    def last_call(self) -> str:
        return next(reversed(self.fold.state.calls))

    def ask(self, tool: str, arguments: Json) -> Iterator[e.Event]:
        """A slash command, which the model answers with one call."""
        yield e.Received(id="1", user=self.person.id, place=Place(channel=PLACE.channel), text="fix the api")
        yield e.Said(of="1", person=self.person, text="fix the api")
        yield from self.call(tool, arguments)

    def call(self, tool: str, arguments: Json) -> Iterator[e.Event]:
        yield e.Heard(count=1, prompt="")
        call = ToolCall(id="1", name=tool, arguments=arguments)
        yield e.Replied(reply=Reply(text="The **pool** is `full`.", calls=(call,), stop="tools"))

    def card(self, call: str, **more: object) -> e.Asked:
        people = (self.person.id,)
        terms = Terms(approvers=people, break_glass=people, grant=GrantTerms(seconds=3600, uses=5, rule=""))
        shown = {"definition": RESTART, "arguments": self.fold.state.calls[call].arguments, "terms": terms}
        return e.Asked.model_validate(
            {"id": "card", "call": call, "requesters": [self.person]} | shown | more
        )

    def tap(self, action: e.Action, on: str = "card") -> e.Tapped:
        return e.Tapped(
            id=action, user=self.person.id, place=PLACE, approval=on, action=action, note="No time."
        )

    def vote(self, action: e.Action) -> Iterator[e.Event]:
        yield self.tap(action)
        yield e.Voted(of=action, person=self.person, approves=action != "deny", grants=action == "grant")

    def run(self, call: str) -> Iterator[e.Event]:
        yield e.Started(call=call, permit=Permit(kind="rule"))
        yield e.Finished(call=call, outcome="ok", text="Restarted.")


def a_granted_call(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("restart", ARGUMENTS)
    yield journal.card(call := journal.last_call, preview=Preview(ok=True, text="- 1\n+ 2", digest=""))
    yield from journal.vote("grant")
    yield from journal.run(call)
    yield e.Replied(reply=Reply(text=ANSWER, stop="done"))


def a_long_call(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("restart", {"name": "a line of a long script\n" * 400})
    yield journal.card(journal.last_call)
    yield from journal.vote("break_glass")


def a_denied_call(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("restart", ARGUMENTS)
    yield journal.card(call := journal.last_call)
    yield from journal.vote("deny")
    yield e.Finished(call=call, outcome="denied", text="Denied.")
    yield e.Ended(text="Nothing ran.")


def a_typed_call(journal: Journal) -> Iterator[e.Event]:
    yield e.Received(id="1", user=journal.person.id, place=PLACE, text="run restart")
    yield e.Said(of="1", person=journal.person, text="run restart")
    yield e.Commanded(tool="restart", arguments=ARGUMENTS)
    holder = CallRef(conversation="other", call="1.0", tool="restart", place=PLACE, at=0, status="unknown")
    yield e.Queued(call=(call := journal.last_call), lock="api", holder=holder, calls_approvers=True)
    yield e.Started(call=call)
    file = File(id="1", media_type="text/plain", name="log.txt", size=1)
    yield e.Finished(call=call, outcome="ok", text="Restarted.", files=(file,))
    yield e.Received(id="2", user=journal.person.id, place=PLACE, text="memory")
    note = Note(id="1", channel=PLACE.channel, text="Payments owns the api.", author=journal.person, at=0)
    yield e.HandledByBot(of="2", answer="*Notes for this channel*", items=(note,))


def a_question(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("ask_person", {})
    yield e.Started(call=(call := journal.last_call))
    yield e.Suspended(call=call, text="Which one?", choices=("api", "web"))
    yield e.Finished(call=call, outcome="ok", text="api")


def a_plan(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("run_plan", {})
    change = Step(
        tool="restart", arguments=ARGUMENTS, undo=Invocation(tool="restart", arguments={"name": "old"})
    )
    check = Step(tool="restart", arguments={}, until="result.ok", within=60, every=5)
    yield e.Planned(call=(call := journal.last_call), title="Restart the api", steps=(change, check))
    plan = journal.fold.state.calls[call].plan
    assert plan
    yield (
        card := journal.card(call, steps=[Shown(call=each.id) for each in plan.calls], step_tools=[RESTART])
    )
    yield from journal.vote("approve")
    yield e.Started(call=call)
    yield from journal.run(plan.steps[0].id)
    yield e.Started(call=(checked := plan.steps[1].id))
    yield e.Checked(call=checked, text="No data.", again_at=time.time(), verdict="unknown")
    yield e.OnHold(
        id="hold",
        call=call,
        check=checked,
        definition=RESTART,
        arguments={},
        terms=card.terms,
        why="No data.",
    )
    yield journal.tap("keep", on="hold")
    yield e.HoldDecided(of="keep", person=journal.person)
    yield e.Finished(call=checked, outcome="unknown", text="No data.")
    yield e.Finished(call=call, outcome="unknown", text="The change was kept.")


def a_plan_that_worked(journal: Journal) -> Iterator[e.Event]:
    yield from journal.ask("run_plan", {})
    change = Step(tool="restart", arguments=ARGUMENTS)
    yield e.Planned(call=(call := journal.last_call), title="Restart the api", steps=(change,))
    plan = journal.fold.state.calls[call].plan
    assert plan
    yield journal.card(call, steps=[Shown(call=plan.steps[0].id)], step_tools=[RESTART])
    yield from journal.vote("approve")
    yield e.Started(call=call)
    yield from journal.run(plan.steps[0].id)
    yield e.Finished(call=call, outcome="ok", text="The plan succeeded.", verified=True)


def an_incident(journal: Journal) -> Iterator[e.Event]:
    alert = Alert(id="1", name="PoolFull", labels={"pod": "a"}, runbook="https://example.com/runbook")
    place, people = Place(channel=PLACE.channel), (journal.person.id,)
    yield (
        triggered := e.Triggered(
            trigger="pages", place=place, prompt="Look.", title="PoolFull", alerts=(alert,), can_silence=True
        )
    )
    yield e.Heard(count=1, prompt="")
    yield e.Ended(text="The model failed.")
    yield e.Paged(trigger="pages", tier=0, why="The investigation has ended.", to=people)
    yield e.Resolved()
    yield triggered
    yield e.Heard(count=1, prompt="")
    yield e.Replied(reply=Reply(text="Cause: The pool is full.", stop="done"))


def a_storm(_: Journal) -> Iterator[e.Event]:
    yield e.Listed(
        trigger="pages", channel=PLACE.channel, conversation="other", title="DiskFull", why="No room."
    )


STORIES = (
    a_granted_call,
    a_long_call,
    a_denied_call,
    a_typed_call,
    a_question,
    a_plan,
    a_plan_that_worked,
    an_incident,
    a_storm,
)


def samples(user: str) -> Iterator[tuple[str, Json]]:
    """Yields each message or view with its name, but only one of each shape, since Slack limits validations."""
    seen = set()
    for name, payload in drawings(user):
        if (key := (name, shape(payload))) not in seen:
            seen.add(key)
            yield name, payload


def drawings(user: str) -> Iterator[tuple[str, Json]]:
    """Draws everything after each event, so a card is seen in each of its states."""
    yield "the notice modal", notice_modal("Nothing has changed.")
    yield "the App Home", home_view("*Waiting for you*\n• <https://example.com|restart>")
    for story in STORIES:
        fold = Fold()
        for at, event in zip(count(time.time()), story(Journal(fold, Person(id=user, name="Sample")))):
            fold.apply(event.model_copy(update={"at": at}))
            for key, post in fold.outbox.posts.items():
                for message in messages_for(key, post, fold.state, "sample", nowhere):
                    yield f"the {post.kind} message", {"text": message.text, "blocks": message.blocks}
            yield (
                "the progress message",
                {"blocks": progress_blocks(fold.state.request, "So far", "sample", False)},
            )
            for id, card in fold.state.approvals.items():
                ref = CardRef(conversation="sample", approval=id, place=PLACE)
                offered = str(
                    messages_for(id, fold.outbox.posts[id], fold.state, "sample", nowhere)[0].blocks
                )
                for kind, modal in MODALS.items():
                    if f"'{kind}'" in offered or f"'{kind}:" in offered:
                        yield f"the {kind} modal", modal(card, ref)


def shape(node: object) -> frozenset[str]:
    """The kinds of block, element and button that a payload holds."""
    if isinstance(node, dict):
        own = {f"{node.get('type')} {node.get('action_id')} {sorted(node)}"}
        return shape(list(node.values())) | own
    return frozenset().union(*map(shape, node)) if isinstance(node, list) else frozenset()
