"""Which object an alert's labels are about."""

import pytest

from workers.agent.opening import names_another, subject_of

STATE = {"job": "kube-state-metrics", "pod": "prom-kube-state-metrics-5d6885d89-x7k2p"}


@pytest.mark.parametrize(
    ("labels", "subject"),
    [
        ({"namespace": "shop", "job": "web", "pod": "web-0", "node": "n1"}, ("shop", "web-0")),
        ({"namespace": "shop", "service": "web"}, ("shop", "")),
        (STATE | {"namespace": "shop", "pod": "node-exporter-x7k2p"}, ("shop", "node-exporter-x7k2p")),
        (STATE | {"namespace": "shop", "deployment": "web"}, ("shop", "web")),
        (STATE | {"namespace": "shop", "horizontalpodautoscaler": "web"}, ("shop", "web")),
        (
            STATE | {"namespace": "monitoring", "exported_namespace": "shop", "exported_pod": "db-0"},
            ("shop", "db-0"),
        ),
        ({"namespace": "edge", "pod": "nginx-x7k2p", "exported_namespace": "shop"}, ("shop", "")),
        (STATE | {"namespace": "monitoring", "node": "n1"}, ("", "n1")),
        ({"namespace": "monitoring", "job": "node-exporter", "pod": "node-exporter-x7k2p"}, ("", "")),
        ({"node": "n1"}, ("", "n1")),
        ({"job": "node-exporter", "instance": "db-1:9100"}, None),
        ({"deployment": "web"}, None),
    ],
)
def test_the_subject_is_never_the_exporter(labels, subject):
    assert subject_of(labels) == subject


@pytest.mark.parametrize(
    "context", ["prod", "arn:aws:eks:eu-west-1:1:cluster/prod", "gke_shop_eu_prod", "admin@prod"]
)
def test_a_context_ends_with_the_name_of_its_cluster(context):
    assert not names_another({"cluster": "prod"}, context) and not names_another(
        {"prometheus": "k8s"}, context
    )
    assert names_another({"cluster": "staging"}, context) and names_another({"cluster": "prod"}, "non-prod")
