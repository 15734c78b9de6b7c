"""A client's own call starts only while the client is there to run it."""

from nod.conversation import events as e
from nod.conversation.client_calls import CLAIM_LASTS
from nod.conversation.state import State
from nod.conversation.values import Client, Invocation, Permit, Place, Terms
from nod.policy.gate import Needs, Situation, decide
from nod.policy.rules import Verdict


def test_a_claim_that_is_not_repeated_starts_nothing_when_the_freeze_ends():
    state, client = State(), Client(name="ci", run_by="client")
    wanted = Invocation(tool="ci.build", arguments={})
    state.apply(e.Called(at=1, client=client, place=Place(channel="C1"), call=wanted, finish_within=60))
    state.apply(e.Commanded(at=1, tool=wanted.tool))
    (call,) = state.calls.values()

    def decided(now, frozen_by=""):
        return decide(state, call, Verdict("allow", Terms(approvers=("U1",))), Situation(now, frozen_by))

    assert decided(1) is Needs.CLAIM
    state.apply(e.Cleared(at=1, call=call.id))
    state.apply(e.Claimed(at=2, nonce="n"))
    assert decided(3, frozen_by="U1") is Needs.UNFREEZE
    assert decided(2 + CLAIM_LASTS) is Needs.CLAIM
    state.apply(e.Claimed(at=500, nonce="n"))
    assert isinstance(decided(501), Permit)
    assert decided(1099) is Needs.CLAIM
    assert decided(1100).outcome == "expired"
