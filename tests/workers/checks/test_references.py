"""A plan's arguments are literal, so a placeholder for an earlier result is refused."""

import pytest

from nod.errors import InvalidArguments
from workers.agent.plan_tool import RunPlan

REFERENCES = """
{{steps[0].result.id}} | {{ steps['create'].id }} | {{create.result.id}} | {{result}} | ${output} | ${step1.output}
{{before.replicas}} | steps[0].result.id | {{ snapshot_id }} | <snapshot_id> | $1.id | <id from step 1> | {result.id}
restore {steps.create.id} | snap-{{ create.output }} | ${{ steps.a.outputs.id }} | --id=$step1.id | <previous result>
"""
LITERALS = """
jsonpath={.results[0].name} | sort <results.txt | sort <results.txt >out | {step1="a"} | {{.State.Status}} | <none>
echo ${HOME} | awk '{print $1}' | {{ $labels.pod }} is down | <@U123> | steps.txt | {"result": 1} | $1.50 | step1.sh
"""


def plan_with(value):
    return {"title": "T", "steps": [{"tool": "a", "undo": {"tool": "b", "arguments": {"id": [value]}}}]}


def each_of(table):
    return [value for line in table.strip().splitlines() for value in line.split(" | ")]


@pytest.mark.parametrize("value", each_of(REFERENCES))
def test_a_reference_is_refused(value):
    with pytest.raises(InvalidArguments, match="cannot use another's result"):
        RunPlan().check(plan_with(value))


@pytest.mark.parametrize("value", each_of(LITERALS))
def test_a_value_that_only_looks_like_one_is_accepted(value):
    RunPlan().check(plan_with(value))
