"""Whatever people, alerts, schedules, clients and crashes do, in whatever order, the oracle finds nothing.

A failure prints its seed, and each action with the events that it stored. To play other seeds:

    NOD_SEEDS=1000-1200 pytest tests/stateful -k always_hold

The seeds from 1000000 have the theme "access", and those from 2000000 "silences".
"""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.stateful.play import play
from tests.stateful.themes import APART, THEMES, seeds_of

FIRST, _, LAST = os.environ.get("NOD_SEEDS", "0-10").partition("-")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_what_must_always_hold(redis_url, seed):
    assert play(redis_url, seed).oracle.seen["finished"]


def test_nobody_keeps_a_right_through_a_wait(redis_url):
    assert play(redis_url, seeds_of("access", 1)[0]).oracle.seen["barred in a thread"]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", THEMES | APART)
def test_a_long_run_reaches_what_its_theme_is_about(redis_url, name):
    theme = (THEMES | APART)[name]
    seen = sum((play(redis_url, seed).oracle.seen for seed in seeds_of(name, theme.games)), Counter())
    assert seen.keys() >= set(theme.reaches)


@pytest.mark.slow
def test_a_seed_always_plays_the_same(redis_url):
    """Only which of a call's many other cards are named is left to Redis's chance."""
    first, second = ([line.partition("'elsewhere'")[0] for line in play(redis_url, 5).log] for _ in range(2))
    assert first == second


def test_only_one_file_imports_the_product():
    files = Path(__file__).parent.rglob("*.py")
    importing = [
        file.name for file in files if re.search(r"(?m)^(from|import) (nod|bot|workers)", file.read_text())
    ]
    assert importing == ["product.py"]
