import re
import tomllib
from pathlib import Path

import pytest

from nod.conversation.values import Facts, Person
from nod.errors import InvalidArguments
from nod.policy.dead_rules import dead_rules
from nod.policy.rules import Policy
from nod_cli.policy.judging import Judge, Past
from nod_cli.policy.supposed import offline_tools
from workers.registry import load_tools
from workers.tools.clients import OwnTool

NAMES = sorted(path.parent.name for path in Path(__file__).parents[2].glob("examples/*/nod.toml"))
FREE, DENIED = ("allow", 1, True), ("deny", 1, True)
ASKS, ANOTHER, TWO_OTHERS = ("ask", 1, True), ("ask", 1, False), ("ask", 2, False)
STAGING = {"context": "staging", "namespace": "shop"}
PRODUCTION = {"context": "production", "namespace": "shop"}
RELEASED = "../tests/examples/released"  # the Kubernetes example of 0.1.0, which runs kubectl
KUBECTL = "kubectl --context=staging --namespace=shop"


@pytest.mark.parametrize("name", [*NAMES, RELEASED])
def test_it_loads_and_each_rule_names_a_tool(example, name):
    config = example(name)
    remote = [f"{server}__{tool}" for server, mcp in config.tools.mcp.items() for tool in mcp.include]
    assert not dead_rules(config, load_tools(config) | {each: OwnTool(each) for each in remote})


def test_the_runbook_asks_for_its_restart_and_not_for_its_check(example):
    config = example("systemd")
    facts = Facts(
        tool="restart_service", arguments={"service": "api"}, requesters=(Person(id="U1"),), channel="", at=0
    )
    verdict = Judge(config, offline_tools(config)).verdict(facts, Past())
    assert [step.action for step in (verdict, *verdict.steps.values())] == ["ask", "ask", "allow"]


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "expected"),
    [
        (RELEASED, "get_logs", PRODUCTION, FREE),
        (RELEASED, "scale", STAGING, ASKS),
        (RELEASED, "apply", PRODUCTION, TWO_OTHERS),
        (RELEASED, "scale", STAGING | {"namespace": "kube-system"}, DENIED),
        ("kubernetes", "kubernetes_rollback", STAGING, ASKS),
        ("kubernetes", "kubernetes_rollback", PRODUCTION, TWO_OTHERS),
        ("kubernetes", "kubernetes_scale", STAGING | {"namespace": "kube-system"}, DENIED),
        ("kubernetes", "delete_pod", STAGING | {"namespace": "kube-system"}, DENIED),
        ("kubernetes", "get_or_create_pod", PRODUCTION, TWO_OTHERS),
        ("kubernetes", "kubernetes_drain", {"context": "staging", "node": "a"}, TWO_OTHERS),
        ("gitops", "kubernetes_rollback", PRODUCTION, DENIED),
        ("gitops", "propose_change", {}, ASKS),
        ("systemd", "control_service", {"verb": "restart", "service": "etcd"}, ANOTHER),
        ("systemd", "get_or_create_user", {}, ANOTHER),
        ("postgresql", "drop_table", {}, ANOTHER),
        ("mail", "forward_mail", {"to": ["bob@example.org"]}, ANOTHER),
        ("github", "github__push_files", {"owner": "your-org"}, TWO_OTHERS),
        ("alerts", "prometheus_delete_series", {}, ASKS),
        ("systemd", "list_failed_units", {}, FREE),
        ("systemd", "control_service", {"verb": "restart", "service": "api"}, ASKS),
        ("systemd", "control_service", {"verb": "stop", "service": "api"}, ANOTHER),
        ("systemd", "control_service", {"verb": "restart", "service": "postgresql"}, ANOTHER),
        ("postgresql", "read_rows", {"query": "SELECT 1"}, FREE),
        ("postgresql", "execute_statement", {"statement": "DELETE FROM orders"}, ANOTHER),
        ("mail", "send_mail", {"to": ["ada@Example.com"]}, ASKS),
        ("mail", "send_mail", {"to": ["ada@example.com", "bob@example.org"]}, ANOTHER),
        ("github", "github__issue_read", {"owner": "other"}, FREE),
        ("github", "github__add_issue_comment", {"owner": "your-org"}, ASKS),
        ("github", "github__add_issue_comment", {"owner": "other"}, DENIED),
        ("github", "github__merge_pull_request", {"owner": "your-org"}, TWO_OTHERS),
    ],
)
def test_verdicts(example, name, tool, arguments, expected):
    facts = Facts(
        tool=tool, arguments=arguments, requesters=[Person(id="U012AB3CD")], channel="C024BE91L", at=0
    )
    verdict = Policy(example(name)).decide(facts)
    assert (verdict.action, verdict.terms.quorum, verdict.terms.self_approve) == expected
    assert verdict.read_only == (expected == FREE)
    assert "could not be evaluated" not in verdict.reason


@pytest.mark.parametrize(
    ("name", "tool", "arguments", "line"),
    [
        (RELEASED, "get_resources", STAGING | {"kind": "pods"}, f"{KUBECTL} get pods --output=wide"),
        (RELEASED, "get_logs", STAGING | {"pod": "web-1"}, f"{KUBECTL} logs web-1 --tail=200"),
        (
            RELEASED,
            "scale",
            STAGING | {"name": "web", "replicas": 0},
            f"{KUBECTL} scale deployment/web --replicas=0",
        ),
        (
            RELEASED,
            "apply",
            STAGING | {"manifest": "web"},
            f"{KUBECTL} apply --filename=manifests/web.yaml",
        ),
        ("systemd", "get_logs", {"service": "api"}, "journalctl --unit=api.service --lines=200 --no-pager"),
        (
            "systemd",
            "control_service",
            {"verb": "stop", "service": "api"},
            "systemctl --no-ask-password stop api.service",
        ),
    ],
)
def test_command_lines(example, name, tool, arguments, line):
    assert load_tools(example(name))[tool].render(arguments) == line


def test_the_preview_of_apply_is_a_diff_of_the_same_file(example):
    apply = load_tools(example(RELEASED))["apply"]
    argv = apply.filled(apply.command.preview, STAGING | {"manifest": "web"})
    assert argv == f"{KUBECTL} diff --filename=manifests/web.yaml".split()


@pytest.mark.parametrize(
    ("name", "tool", "arguments"),
    [
        (RELEASED, "get_resources", STAGING | {"kind": "secrets"}),
        (RELEASED, "apply", STAGING | {"manifest": "../web"}),
        ("systemd", "control_service", {"verb": "stop", "service": "ssh"}),
    ],
)
def test_values_out_of_bounds_are_invalid(example, name, tool, arguments):
    with pytest.raises(InvalidArguments):
        load_tools(example(name))[tool].check(arguments)


def test_no_shipped_config_or_recipe_allows_by_a_glob():
    root = Path(__file__).parents[2]
    files = (
        path
        for top in ("examples", "deploy", "nod_cli", "nod_demo")
        for path in root.glob(f"{top}/**/*.toml")
    )
    pages = (page.read_text() for page in [root / "README.md", *root.glob("docs/**/*.md")])
    blocks = (block for page in pages for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL))
    texts = [text for text in [*map(Path.read_text, files), *blocks] if "[[rules]]" in text]
    rules = (rule for text in texts for rule in tomllib.loads(text)["rules"])
    # `reads` is true only of tools that Nod's own code marks, so it frees none that a user adds.
    allowed = [rule["tool"] for rule in rules if rule["action"] == "allow" and rule.get("when") != "reads"]
    assert len(allowed) > 10
    assert [names for names in allowed if re.search(r"[*?\[]", "".join(names))] == []
