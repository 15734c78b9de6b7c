"""The real fold and planner, with everything around them reduced to a few lines and no I/O."""

import itertools

from nod.config.schema import ModelConfig
from nod.conversation import events as e
from nod.conversation.calls import Vote
from nod.conversation.fold import Fold
from nod.conversation.turns import Prompt, Reply, ToolCall
from nod.conversation.values import Definition, Person, Place, Terms, ToolSpec
from nod.policy.gate import Situation
from nod.policy.rules import Traits, Verdict
from nod.policy.votes import judge_vote, with_editors_vote
from nod.store.effects import effects_of
from nod_demo.model import check_request
from tests.workers.models.bodies import body_of
from workers.agent.planner import AnswerSideQuestion, Execute, Planner, PostCards, Record, Think, Wait

PLACE = Place(channel="C1", thread="1.0")
APPROVERS = ("ana", "ben", "cy")
TERMS = {
    "one": Terms(approvers=APPROVERS, expires=100, start_within=50),
    "two": Terms(approvers=APPROVERS, expires=100, start_within=50, quorum=2, self_approve=False),
    "urgent": Terms(
        approvers=("ana",), expires=100, start_within=50, escalate_after=30, escalate_to=("ben",)
    ),
}
ACTIONS = {"read": "allow", "write": "allow", "banned": "deny", "invented": "invalid"} | dict.fromkeys(
    TERMS, "ask"
)
TRAITS = {"spawn": Traits(pauses=True, starts_subagent=True)}
PROMPT = Prompt(
    system="s", tools=tuple(ToolSpec(name=n, description=n, parameters={"type": "object"}) for n in ACTIONS)
)


class Untouched(dict):
    """Shared state, with no other conversation about."""

    def __contains__(self, _):
        return True

    def __missing__(self, _):
        return ""


class Simulation:
    def __init__(self):
        self.fold, self.now, self.frozen_by = Fold(), 1000.0, ""
        self.state = self.fold.state
        self.journal = []
        self.running = []  # the calls that the living worker has started
        self.executed = []  # each with its arguments, the journal's length, the time and the freeze
        self.version, self.old = "1", False
        self.ids = (f"id{number}" for number in itertools.count())

    def append(self, *events):
        for event in events:
            list(effects_of("c", self.state, event, self.now))  # the audit trail must cope too
            self.journal.append(event.model_copy(update={"at": self.now}))
            self.fold.apply(e.decode(b'{"v":2,' + e.encode(self.journal[-1])[1:]))

    def judge(self, call, edit=None):
        forbidden = (edit.tap.arguments if edit else call.arguments) == {"n": 9}
        spec = ToolSpec(name=call.name, description="", parameters={})
        return Verdict(
            "deny" if forbidden else ACTIONS.get(call.name, "allow"),
            TERMS.get(call.name, TERMS["one"]),
            "refused" if forbidden or ACTIONS.get(call.name) in ("deny", "invalid") else "",
            read_only=call.name == "read",
            repeatable=call.name == "read",
            definition=Definition(spec=spec, implementation=self.version),
            needs_other_worker=self.old,
            traits=TRAITS.get(call.name, Traits()),
        )

    def next_step(self, parent=None):
        return Planner(self.judge, lambda _: None, rollout=20).next_step(
            self.fold, Situation(self.now, self.frozen_by, parent, shared=Untouched())
        )

    def receive(self, user, text="do it"):
        self.append(e.Received(id=next(self.ids), user=user, place=PLACE, text=text))

    def tap(self, user, approval, action, arguments=None, note=""):
        tap = e.Tapped(
            id=next(self.ids),
            user=user,
            place=PLACE,
            approval=approval,
            action=action,
            arguments=arguments or {},
            note=note,
        )
        self.append(tap)

    def verify(self):
        for arrival in list(self.state.arrivals.values())[:1]:
            person = Person(id=arrival.user, name=arrival.user)
            if isinstance(arrival, e.Tapped):
                self.append(judge_vote(self.state.approvals[arrival.approval], Vote(person, arrival)))
            elif arrival.text == "stop":
                self.append(e.Stopped(of=arrival.id, person=person))
            else:
                self.append(e.Said(of=arrival.id, person=person, text=arrival.text))

    def crash(self):
        self.running = []

    def work(self, reply, outcome):
        """One step of a worker. Returns the Wait if there was nothing to do."""
        if self.running:
            call = self.running.pop()
            self.append(
                e.Finished(call=call.id, outcome=outcome, text="result", read_only=call.name == "read")
            )
            return None
        match step := self.next_step():
            case Think():
                self.think(reply)
            case PostCards(calls):
                self.append(*(self.question(call) for call in calls))
            case Execute(calls):
                self.append(
                    *(
                        e.Started(call=call.id, permit=permit, repeatable=v.repeatable)
                        for call, (v, permit) in calls.items()
                    )
                )
                self.executed += [
                    (c, c.arguments, len(self.journal), self.now, self.frozen_by) for c in calls
                ]
                self.running = list(calls)
            case AnswerSideQuestion(message):
                self.append(e.SideAnswer(said=message.position, text="because"))
            case Record(event):
                self.append(event)
            case Wait():
                return step
        return None

    def question(self, call):
        verdict = self.judge(call)
        shown = {"definition": verdict.definition, "arguments": call.arguments, "terms": verdict.terms}
        requesters = self.state.request.requesters(call)
        return with_editors_vote(
            self.state, call, e.Asked(id=next(self.ids), call=call.id, requesters=requesters, **shown)
        )

    def think(self, reply):
        if self.state.inbox:
            self.append(e.Heard(count=len(self.state.inbox), prompt="p"))
        self.check_history(self.fold.history.turns)
        if reply == "error":
            self.append(e.Retried(cause="transient", until=self.now + 5))
        elif reply == "failure":
            self.append(e.Ended(text="failed"))
        else:
            calls = tuple(ToolCall(id=next(self.ids), name=name, arguments={"n": n}) for name, n in reply)
            self.append(e.Replied(reply=Reply(stop="tools" if calls else "done", text="text", calls=calls)))

    def check_history(self, history):
        for provider in ("anthropic", "openai"):
            config = ModelConfig(provider=provider, name="m")
            check_request(provider, body_of(config, history, PROMPT))
