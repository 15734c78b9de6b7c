"""Whatever people, alerts, schedules, clients and crashes do, in whatever order, the oracle finds nothing.

A failure prints its seed, and each action with the events that it stored. To play other seeds:

    NOD_SEEDS=1000-1200 pytest tests/stateful -k always_hold
"""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.stateful.play import play
from tests.stateful.product import GUARDS, SAFEGUARDS
from tests.stateful.themes import THEMES

FIRST, _, LAST = os.environ.get("NOD_SEEDS", "0-10").partition("-")


def seeds_of(theme, count):
    return range(list(THEMES).index(theme) + 2 * len(THEMES), (count + 2) * len(THEMES), len(THEMES))


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_what_must_always_hold(redis_url, seed):
    assert play(redis_url, seed).oracle.seen["finished"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("theme", THEMES)
def test_a_long_run_reaches_what_its_theme_is_about(redis_url, theme):
    seen = sum((play(redis_url, seed).oracle.seen for seed in seeds_of(theme, 25)), Counter())
    assert seen.keys() >= set(THEMES[theme].reaches)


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
}


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("guard", [*GUARDS, *SAFEGUARDS])
def test_the_oracle_finds_a_fault_without(redis_url, guard):
    theme, finding = FINDINGS[guard]
    with pytest.raises(AssertionError, match=f"^({finding})"):
        for seed in seeds_of(theme, 150):
            play(redis_url, seed, without=guard)


@pytest.mark.slow
def test_a_seed_always_plays_the_same(redis_url):
    assert play(redis_url, 5).log == play(redis_url, 5).log


def test_only_one_file_imports_the_product():
    files = Path(__file__).parent.rglob("*.py")
    importing = [
        file.name for file in files if re.search(r"(?m)^(from|import) (nod|bot|workers)", file.read_text())
    ]
    assert importing == ["product.py"]
