"""What holds with no cluster."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from nod.config.rules import Rule
from nod.conversation.values import Facts, Person
from nod.errors import InvalidArguments, SetupError
from nod.policy.rules import Policy
from tests.harness.kubernetes.tools import KubernetesTools
from workers.toolsets.kubernetes import rights

RBAC = Path(__file__).parents[4] / "deploy/kubernetes/rbac"


@pytest.fixture(autouse=True)
def kubeconfig(tmp_path, monkeypatch):
    (file := tmp_path / "kubeconfig").write_text(
        json.dumps(
            {
                "current-context": "prod",
                "contexts": [{"name": "prod", "context": {"cluster": "none", "user": "none"}}],
                "clusters": [{"name": "none", "cluster": {"server": "https://127.0.0.1:1"}}],
                "users": [{"name": "none", "user": {"token": "a-token"}}],
            }
        )
    )
    monkeypatch.setenv("KUBECONFIG", str(file))
    return file


def judged(tools, tool, arguments, *rules):
    policy = Policy(tools.config.model_copy(update={"rules": [Rule(**each) for each in rules]}))
    facts = Facts(
        tool=tools[tool].name, arguments=arguments, requesters=[Person(id="U1")], channel="C1", at=0
    )
    return policy.judge(tools[tool], facts)


def test_nothing_is_free_without_a_rule_and_rules_see_the_context():
    tools = KubernetesTools()
    assert judged(tools, "diagnose", {}).action == "ask"
    rule = {"tool": "*", "when": 'reads && args.context == "prod"', "action": "allow"}
    assert judged(tools, "diagnose", {}, rule).action == "allow"


def test_the_context_is_required_only_among_several():
    with pytest.raises(InvalidArguments, match="one of staging, prod"):
        KubernetesTools(contexts=["staging", "prod"])["diagnose"].check({})
    with pytest.raises(InvalidArguments, match="one of prod"):
        KubernetesTools()["diagnose"].check({"context": "staging"})


@pytest.mark.parametrize("name", ["Shop", " shop", "shop\n", "deployment/web", "..", "a?b", "a%2fb", ""])
def test_a_name_has_one_spelling(name):
    with pytest.raises(InvalidArguments, match="the name alone"):
        KubernetesTools()["logs"].check({"namespace": name, "name": "web"})


def test_a_missing_client_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    with pytest.raises(SetupError, match=r"requirements-kubernetes\.txt"):
        KubernetesTools()


def test_a_broken_kubeconfig_is_named_and_not_quoted(kubeconfig):
    kubeconfig.write_text("users: [token: swordfish: {")
    with pytest.raises(SetupError, match="Check KUBECONFIG") as raised:
        KubernetesTools()
    assert "swordfish" not in str(raised.value)


def test_a_server_that_is_away_is_no_answer():
    tools = KubernetesTools()
    for tool, arguments in (("diagnose", {}), ("changes", {}), ("get", {"kind": "pods"})):
        assert "cannot be reached" in tools.refusal(tool, **arguments)


@pytest.mark.parametrize("file", ["reads", "changes", "drains"])
def test_the_roles_grant_just_what_the_doctor_asks_for(file):
    rules = [
        rule
        for each in yaml.safe_load_all((RBAC / f"{file}.yaml").read_text())
        for rule in each.get("rules", [])
    ]
    granted = {
        (*rule["apiGroups"], f"{verb} {name}")
        for rule in rules
        for verb in rule["verbs"]
        for name in rule["resources"]
    }
    assert granted == {(right.kind.group, str(right)) for right in getattr(rights, file.upper())}


def test_a_revision_may_be_a_number_and_rules_see_it_as_text_too():
    rules = {"tool": "*", "when": 'args.to == "2"', "action": "deny"}, {"tool": "*", "action": "allow"}
    for to, action in ((2, "deny"), ("2", "deny"), (3, "allow"), (0, "invalid"), (True, "invalid")):
        arguments = {"namespace": "shop", "name": "web", "to": to}
        assert judged(KubernetesTools(), "rollback", arguments, *rules).action == action


def test_a_change_outside_the_namespaces_gets_no_card():
    verdict = judged(KubernetesTools(namespaces=["shop-*"]), "restart", {"namespace": "bank", "name": "web"})
    assert verdict.action == "invalid" and "outside tools.kubernetes.namespaces" in verdict.reason
