"""Every scenario with no faults, since a short storm may draw only some of them."""

import pytest

from tests.chaos.case import Case
from tests.chaos.clients import ERRANDS, ClientCase
from tests.chaos.people import LateTap
from tests.chaos.scenarios import SCENARIOS
from tests.chaos.verdict import judge


@pytest.mark.parametrize("doubles", [pytest.param(False, marks=pytest.mark.slow), True])
def test_every_scenario_passes(world, doubles):
    world.start()
    cases = [Case(world, name, doubles).begin() for name in SCENARIOS]
    cases.append(Case(world, "a plan takes the lock that others want", doubles).begin())
    for name in ERRANDS:
        ClientCase(world, name, doubles).begin()
    verdict = judge(world, patience=120)
    assert verdict.passed, str(verdict)
    # A tap is skipped once its button has gone, which for these would leave nothing proved.
    late = [(case, step) for case in cases for step in case.scenario.people if isinstance(step, LateTap)]
    assert {tap in case.votes for case, tap in late} == {True}
