import pytest

from tests.chaos.installation import Installation
from tests.chaos.storm import Storm
from tests.chaos.verdict import judge


@pytest.mark.slow
def test_a_short_storm_loses_and_doubles_nothing(tmp_path):
    with Installation(tmp_path) as world:
        storm = Storm(world, seed=1)
        storm.blow(conversations=40, faults=8)
        verdict = judge(world)
    assert verdict.passed, f"{storm}\n{verdict}"
    assert {fault.split()[0] for fault in storm.tally} >= {"worker", "bot", "redis", "rq:", "Slack", "model"}
