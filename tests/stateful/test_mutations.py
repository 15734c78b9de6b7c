"""The oracle finds a fault when any one guard is taken out of the product."""

import pytest

from tests.stateful.play import play
from tests.stateful.product import GUARDS, SAFEGUARDS
from tests.stateful.themes import seeds_of

LOST_GROUP = "start of a refused call|start without (a card|the votes)"
# By guard, the theme that is likeliest to need it, and what the oracle finds without it.
FINDINGS = {
    "freeze": ("races", "start during a freeze"),
    "journal unchanged": ("races", "start after a stop|start before a tap or message"),
    "parent's journal": ("grants", "start after a stop|start in a subagent before|start under a grant that"),
    "lock": ("races", "start under another's lock"),
    "same-call start": ("races", "start of the same call twice"),
    "permit time": ("races", "start after its (approval|grant) had lapsed"),
    "lease": ("races", "append without the lease"),
    "limit": ("runbooks", "start past a limit"),
    "record": ("runbooks", "start on trust that was not earned"),
    "the reset after a restore": ("runbooks", "start past a limit|start on trust that was not earned"),
    "the reset after an edit": ("runbooks", "start on trust that was not earned"),
    "a receipt": ("runbooks", "change that nobody is shown"),
    "the end of a grant": ("grants", "start under a grant that"),
    "the order of undos": ("plans", "start out of order|Undo of something else"),
    "the escalation": ("alerts", "stuck: .*has no owner"),
    "one Undo": ("plans", "second Undo"),
    "every step's own terms": ("plans", "start without the votes"),
    "who may break the glass": ("clients", "start without the votes"),
    "the hold": ("holds", "undo on a check that cannot tell"),
    "a hold's locks": ("holds", "hold has lost its lock"),
    "a hold's listing": ("holds", "hold is not listed"),
    "who may decide a hold": ("holds", "hold decided by someone who could not"),
    "a plan's clock": ("holds", "start after its approval had lapsed"),
    "a fresh undo": ("holds", "start with a stale undo"),
    "the watch on an Undo": ("holds", "Undo on top of a later change"),
    "the watch on a model's undo": ("holds", "start with an overtaken undo"),
    "false before true": ("holds", "verified, though no check"),
    "staying true": ("holds", "check passed without staying true"),
    "a second verification": ("access", f"start for someone who has lost access|{LOST_GROUP}"),
    "the present groups": ("access", LOST_GROUP),
    "word of a wait for Slack": ("access", "silent wait for Slack"),
    "the stop of a Silence": ("silences", "start after a stop"),
    "word of a failed Silence": ("silences", "stuck: .*has no owner|tier . skips another"),
}


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("guard", [*GUARDS, *SAFEGUARDS])
def test_the_oracle_finds_a_fault_without(redis_url, guard):
    theme, finding = FINDINGS[guard]
    with pytest.raises(AssertionError, match=f"^({finding})"):
        for seed in seeds_of(theme, 150):
            play(redis_url, seed, without=guard)
