"""What feeds a query, through the server's recording rules."""

import pytest

from workers.toolsets.query_inputs import Recording, inputs_of, recordings_in

RULES = {
    "slo:errors": [
        Recording("sum(rate(api_errors[5m]))", {"slo": "api"}, 30),
        Recording("sum(db_errors)", {"slo": "db"}, 30),
    ],
    "job:errors": [Recording('sum by (job) (errors{code="500"})', {}, 15)],
    "app:errors": [Recording('label_replace(job:errors, "app", "$1", "job", "(.*)")', {}, 15)],
    "peak": [Recording("max(peak or load)", {}, 15)],
    "r": [
        Recording("max_over_time(x[5m])", {"level": "pod"}, 1),
        Recording('max(r{level="pod"})', {"level": "all"}, 1),
    ],
    "joined": [Recording("front + on (zone) group_left max by (zone) (back)", {}, 0)],
    "scaled": [Recording("front / scalar(back)", {}, 0)],
    "knot:ted": [Recording("knot:ted", {}, 0) for _ in range(30)],
}
ALERT = {
    "type": "alerting",
    "name": "Slow",
    "query": "rate(x[5m]) > 1",
    "labels": {"team": "{{ $labels.app }}"},
}
RULES |= recordings_in(
    [{"interval": 15, "rules": [ALERT, ALERT | {"name": "Other", "query": "y", "keepFiringFor": 60}]}]
)


@pytest.mark.parametrize(
    ("query", "read", "reach"),
    [
        ('slo:errors{slo="api"}', ["api_errors"], 330),
        ('{__name__="slo:errors", slo="db"}', ["db_errors"], 30),
        ("max_over_time(slo:errors[1m])", ["api_errors", "db_errors"], 390),
        ("job:errors{job='a', zone!='b'}", ["""errors{job=~'a|',code="500"}"""], 15),
        ('app:errors{app="a"}', ['errors{code="500"}'], 30),
        ("peak", ["load"], 15),
        ('r{level="all"}', ["x"], 302),
        ('joined{job="a", zone="b"}', ['front{zone=~"b|",}', 'back{zone=~"b|",}'], 0),
        ('scaled{job="a"}', ["front", "back"], 0),
        ('ALERTS{alertname="Slow", team="db"}', ["x"], 315),
        ('ALERTS{alertname="Other"}', ["y"], 75),
        ("rate(x[1m] offset 20s) / rate(y[1h] offset 1d)", ["x"], 80),
        ("x - y offset 1d - z @ 1700000000", ["x"], 0),
    ],
)
def test_a_recorded_series_stands_for_what_its_rules_read(query, read, reach):
    inputs = inputs_of(query, RULES)
    assert [each.selector for each in inputs if not each.traced] == read
    assert max(each.reach for each in inputs) == reach


def test_only_a_rule_that_is_not_listed_is_opaque():
    inputs = inputs_of('job:errors + other:errors + up{job="a:b"} + slo:errors{slo="web"}', RULES)
    assert [each.selector for each in inputs if each.is_opaque] == ["other:errors", 'slo:errors{slo="web"}']


def test_rules_that_all_read_each_other_are_not_followed_for_ever():
    assert any(each.is_opaque for each in inputs_of("knot:ted", RULES))
