"""Whoever's words could have shaped a call is its requester, and every requester's terms are met."""

import itertools
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from nod.config.schema import Config
from nod.conversation import events as e
from nod.conversation.calls import Status
from nod.conversation.state import REQUESTS_REMEMBERED
from nod.conversation.turns import Reply
from nod.conversation.values import Facts, Person
from nod.policy.rules import Policy
from nod.policy.votes import Ballot
from tests.nod.conversation.handwritten import PLACE, Handwritten

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
WAYS = ("steer", "aside", "reply", "choice", "note", "edit", "subagent", "new request")


class Story(Handwritten):
    """Each person's words carry their name, so what the model or a script has read shows who shaped it."""

    def __init__(self):
        super().__init__()
        self.script = None
        self.say("first")
        self.append(e.Heard(count=1, prompt="p"))

    def call(self, tool):
        if not self.script:
            return super().call(tool)
        self.append(e.Paused(call=self.script.id, tool=tool, arguments={}))
        return self.state.request.in_hand

    def begin_script(self):
        self.script = self.call("write")
        self.append(e.Started(call=self.script.id))

    def end_script(self):
        if script := self.script:
            self.script = None
            self.append(
                e.Finished(call=script.id, outcome="ok", text=" ".join(c.result.text for c in script.made))
            )

    def shape(self, way, user):
        if way in ("steer", "new request"):
            self.end_script()
            if way == "new request":
                self.append(e.Replied(reply=Reply(stop="done", text="Sure?")))
            self.say(user)
            self.append(e.Heard(count=1, prompt="p"))
            return
        call, said = self.call("one"), 0
        if way in ("note", "edit", "aside"):
            self.append(card := self.question(call))
        else:
            self.append(e.Started(call=call.id), e.Suspended(call=call.id, text="Which?", choices=["a"]))
        match way:
            case "note":
                self.verified_tap(user, e.Voted, approval=card.id, action="deny", note="x")
            case "edit":
                self.verified_tap(user, e.Voted, approval=card.id, action="edit")
                self.append(e.Edited(approval=card.id))
            case "choice":
                self.verified_tap(user, e.Chose, approval=call.id, action="choose", note="0")
            case "subagent":
                self.append(e.Returned(call=call.id, ok=True, text="", people=[Person(id=user)]))
            case "reply":
                self.say(user)
                said = self.state.length
            case "aside":
                self.say(user)
                self.append(e.SideAnswer(said=self.state.length, text=""))
        self.append(
            e.Finished(call=call.id, outcome="ok", text="" if way == "aside" else f"<{user}>", said=said)
        )

    def whose_words_were_read(self):
        texts, requests = (
            [call.result.text for call in self.script.made if call.result] if self.script else [],
            0,
        )
        for turn in reversed(self.fold.history.turns):
            requests += isinstance(turn, Reply) and turn.stop == "done"
            if requests <= REQUESTS_REMEMBERED:
                texts.append(turn.text)
        return set(re.findall(r"<(\w+)>", " ".join(texts)))


@SEEDED
@given(st.lists(st.sampled_from([*WAYS, "new request", "script", "script"]), max_size=14))
def test_the_requesters_are_exactly_those_whose_words_were_read(ways):
    story = Story()
    for number, way in enumerate(ways):
        if way != "script":
            story.shape(way, f"p{number}")
        elif story.script:
            story.end_script()
        else:
            story.begin_script()
    call = story.call("one")
    assert {person.id for person in story.state.request.requesters(call)} == story.whose_words_were_read()


def test_a_bare_denial_shapes_nothing():
    story = Story()
    story.append(card := story.question(call := story.call("one")))
    story.verified_tap("ana", e.Voted, approval=card.id, action="deny")
    assert call.status is Status.DENIED
    story.append(e.Finished(call=call.id, outcome="denied", text=""))
    assert [person.id for person in story.state.request.requesters(story.call("two"))] == ["first"]


def test_an_editor_is_judged_by_the_groups_that_they_had_at_the_edit():
    story = Story()
    story.append(card := story.question(call := story.call("one")))
    editor = Person(id="first", not_in=["S0ONCALL"])
    story.append(
        e.Tapped(id="t", user="first", place=PLACE, approval=card.id, action="edit"),
        e.Voted(of="t", person=editor),
        e.Edited(approval=card.id),
    )
    assert story.state.request.requesters(call) == (editor,)


IDS = [f"U0PERSON{n}" for n in range(4)]
RULES = st.fixed_dictionaries(
    {
        "action": st.sampled_from(["ask", "ask", "ask", "allow", "deny"]),
        "approvers": st.lists(st.sampled_from(IDS), min_size=2, unique=True),
        "quorum": st.integers(1, 2),
        "self_approve": st.booleans(),
    }
)


@SEEDED
@given(st.dictionaries(st.sampled_from(IDS), RULES, min_size=1))
def test_votes_suffice_exactly_when_every_requesters_own_rule_is_met(rules):
    listed = [rule | {"tool": "t", "when": f'requester == "{id}"'} for id, rule in rules.items()]
    config = Config(model={"provider": "openai", "name": "m"}, approvals={"approvers": IDS}, rules=listed)
    requesters = [Person(id=id) for id in rules]
    verdict = Policy(config).decide(Facts(tool="t", arguments={}, requesters=requesters, channel="C", at=0))
    actions = {rule["action"] for rule in rules.values()}
    assert verdict.action == next(action for action in ("deny", "ask", "allow") if action in actions)
    if verdict.action != "ask":
        return
    for voters in (set(each) for size in range(5) for each in itertools.combinations(IDS, size)):
        enough = all(
            len(voters & set(rule["approvers"]) - (set() if rule["self_approve"] else set(rules)))
            >= rule["quorum"]
            for rule in rules.values()
            if rule["action"] == "ask"
        )
        assert (
            Ballot((verdict.terms, *verdict.also), requesters, [Person(id=id) for id in voters]).met is enough
        )
