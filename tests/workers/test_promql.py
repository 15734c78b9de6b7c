"""What feeds a query, through the server's recording rules."""

import pytest

from workers.toolsets.promql import Recording, inputs_of

RULES = {
    "slo:errors": [
        Recording("sum(rate(api_errors[5m]))", {"slo": "api"}, 30),
        Recording("sum(db_errors)", {"slo": "db"}, 30),
    ],
    "job:errors": [Recording('sum by (job) (errors{code="500"})', {}, 15)],
    "app:errors": [Recording('label_replace(job:errors, "app", "$1", "job", "(.*)")', {}, 15)],
    "peak": [Recording("max(peak or load)", {}, 15)],
}


@pytest.mark.parametrize(
    ("query", "read", "reach"),
    [
        ('slo:errors{slo="api"}', ["api_errors"], 330),
        ('{__name__="slo:errors", slo="db"}', ["db_errors"], 30),
        ("max_over_time(slo:errors[1m])", ["api_errors", "db_errors"], 390),
        ("job:errors{job='a', zone!='b'}", ["""errors{job=~'a|',code="500"}"""], 15),
        ('app:errors{app="a"}', ['errors{code="500"}'], 30),
        ("peak", ["load"], 15),
    ],
)
def test_a_recorded_series_stands_for_what_its_rules_read(query, read, reach):
    inputs = inputs_of(query, RULES)
    assert [each.selector for each in inputs if not each.traced] == read
    assert max(each.reach for each in inputs) == reach


def test_only_a_rule_that_is_not_listed_is_opaque():
    inputs = inputs_of('job:errors + other:errors + up{job="a:b"} + slo:errors{slo="web"}', RULES)
    assert [each.selector for each in inputs if each.is_opaque] == ["other:errors", 'slo:errors{slo="web"}']
