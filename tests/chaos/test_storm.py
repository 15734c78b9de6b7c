import random

import pytest

from tests.chaos.installation import Installation
from tests.chaos.storm import Storm
from tests.chaos.upgrade import RELEASES, leave_work_from
from tests.chaos.verdict import judge


@pytest.mark.slow
def test_a_short_storm_loses_and_doubles_nothing(tmp_path):
    with Installation(tmp_path) as world:
        storm = Storm(world, seed=1)
        storm.blow(conversations=40, faults=8)
        verdict = judge(world)
    assert verdict.passed, f"{storm}\n{verdict}"
    assert {fault.split()[0] for fault in storm.tally} >= {"worker", "bot", "redis", "rq:", "Slack", "model"}
    assert storm.tally["redis failover"] == 1


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_an_upgrade_finishes_what_the_release_began(tmp_path, release):
    if why := release.why_missing:
        pytest.skip(why)
    with Installation(tmp_path, provider="openai-responses", socket=True) as world:
        leave_work_from(release, world, random.Random(1))
        world.start()
        verdict = judge(world, patience=60)
    assert verdict.passed, str(verdict)
