from typing import Literal, get_args

import pytest
from pydantic import ValidationError

from nod.audit.records import NOT_AUDITED, RECORDS, audit_records
from nod.conversation import events as e
from nod.conversation.state import State
from nod.conversation.values import Invocation, Person
from tests.nod.conversation.handwritten import PLACE, Handwritten

TOKEN = "ghp_" + "a1B2" * 9


@pytest.mark.parametrize("kind", get_args(e.Event))
def test_every_event_says_what_is_masked_and_whether_it_is_audited(kind):
    silent = [
        name
        for name, field in kind.model_fields.items()
        if e.may_hold_secret(field) and "masked" not in field.metadata
    ]
    assert silent == [], "mark each as Masked or Verbatim"
    assert (kind in RECORDS) != (kind in NOT_AUDITED), "put it in one of the tables of nod.audit.records"


def test_an_event_that_says_nothing_is_masked_and_audited():
    class Novel(e.Stamped):
        type: Literal["novel"] = "novel"
        anything: str
        nested: tuple[Invocation, ...]

    event = e.masked(Novel(anything=TOKEN, nested=[Invocation(tool="t", arguments={"key": [TOKEN]})]))
    assert list(audit_records(State(), event)) == [
        {
            "kind": "novel",
            "anything": "[secret]",
            "nested": [{"tool": "t", "arguments": {"key": ["[secret]"]}}],
        }
    ]


def test_choices_and_names_are_masked_too():
    assert e.masked(e.Suspended(call="1.0", choices=[TOKEN])).choices == ("[secret]",)
    assert e.masked(e.Stopped(person=Person(id="U1", name=TOKEN))).person.name == "[secret]"


@pytest.mark.parametrize("fields", ['"person":{"id":"U1"},"unless":1', '"person":{"id":"U1","unless":1}'])
def test_a_field_that_is_not_known_is_never_dropped(fields):
    with pytest.raises(ValidationError, match="unless"):
        e.decode(b'{"v":2,"at":1,"type":"stopped",%s}' % fields.encode())


@pytest.mark.parametrize(
    ("voter", "outcome", "approved"), [("ana", {"refusal": "no"}, False), ("dan", {"approves": True}, True)]
)
def test_the_stored_outcome_of_a_vote_stands_whatever_todays_code_would_say(voter, outcome, approved):
    journal = Handwritten()
    journal.say("dan")
    journal.append(e.Heard(count=1, prompt="p"))
    journal.append(card := journal.question(journal.call("restart")))
    journal.append(e.Tapped(id="t", user=voter, place=PLACE, approval=card.id, action="approve"))
    journal.append(e.Voted(of="t", person=Person(id=voter), **outcome))
    assert journal.state.approvals[card.id].approved is approved
