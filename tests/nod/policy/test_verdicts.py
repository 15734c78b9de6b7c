"""What the rules say of one call, and of a tool before any call."""

import tomllib
from pathlib import Path
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, StringConstraints

from nod.config.conditions import may_read_label
from nod.config.schema import Config
from nod.conversation.origin import SLACK, Origin
from nod.conversation.values import Facts, Invocation, Person
from nod.policy.rules import PLAIN, Policy
from workers.tools.function import FunctionTool

PAGES = Origin.trigger("pages")
ALERT, XENIA = Person(id=PAGES), Person(id="U0XENIA01", name="Xenia", not_in=("S0ONCALL1",))


class Target(BaseModel):
    name: str
    env: str = "prod"


class Job(BaseModel):
    name: Annotated[str, StringConstraints(to_lower=True)]
    id: UUID = Field(default_factory=uuid4)


class Options(BaseModel):
    force: bool = True


def change(
    unit: str = "web",
    where: str | None = None,
    target: Target | None = None,
    targets: list[Target] = (),
    weight: float = 1,
    base: float = 1,
    env: str | None = "staging",
    path: Path = Path("/"),
    job: Job | None = None,
    host: Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)] = "a",
) -> str:
    """Changes something."""


def made(options: Options = Field(default_factory=Options)) -> str:  # noqa: B008
    """Has a default that its schema does not show."""


def tool(function=change):
    return FunctionTool("change", function, "", 5, 1000)


def policy(*rules):
    text = "".join(f'[[rules]]\ntool = "change"\n{rule}\n' for rule in rules)
    head = 'model.provider = "openai"\nmodel.name = "m"\napprovals.approvers = ["U0ANA0001", "U0BEN0001"]\n'
    return Policy(Config.model_validate(tomllib.loads(head + text)))


def rule(action, when="", more=""):
    return f'action = "{action}"\n' + (f"when = '''{when}'''\n" if when else "") + more


def judge(rules, arguments=None, requesters=(XENIA,), origin=SLACK, function=change):
    facts = Facts(
        tool="change", arguments=arguments or {}, requesters=requesters, channel="C1", at=0, origin=origin
    )
    return policy(*rules).judge(tool(function), facts)


NOT_XENIA = rule("deny", 'origin == "slack" && requester == "U0XENIA01"')
UNATTENDED = rule("allow", more="unattended = true")


@pytest.mark.parametrize(
    ("requesters", "action"), [((ALERT,), "allow"), ((ALERT, XENIA), "deny"), ((XENIA, ALERT), "deny")]
)
def test_a_person_is_judged_by_their_own_origin_in_a_triggers_run(requesters, action):
    assert judge([NOT_XENIA, UNATTENDED], requesters=requesters, origin=PAGES).action == action


def test_a_trigger_is_judged_by_its_own_origin_in_a_persons_run():
    rules = [rule("deny", 'origin == "trigger:pages"'), UNATTENDED]
    assert judge(rules, requesters=(XENIA, ALERT)).action == "deny"


ON_CALL = rule("allow", '"S0ONCALL1" in groups')


@pytest.mark.parametrize("origin", [PAGES, Origin.client("ci")])
def test_a_condition_that_fails_hides_no_later_rule(origin):
    who = {"requesters": (Person(id=origin),), "origin": origin}
    asked = judge([ON_CALL, rule("ask", more='quorum = 2\nlock = "args.unit"\ngrant = "1h"')], **who)
    assert (asked.action, asked.terms.quorum, asked.locks, asked.terms.grant) == ("ask", 2, ("web",), None)
    assert "rule 1 could not be evaluated" in asked.reason
    assert judge([ON_CALL, rule("deny")], **who).action == "deny"
    assert judge([ON_CALL, UNATTENDED], **who).action == "ask"


def test_the_terms_of_a_failed_rule_join_those_of_the_defaults():
    verdict = judge([rule("ask", "args.nothing == 1", 'approvers = ["U0DBA0001"]')])
    assert {each.approvers for each in (verdict.terms, *verdict.also)} == {
        ("U0DBA0001",),
        ("U0ANA0001", "U0BEN0001"),
    }


@pytest.mark.parametrize(
    ("when", "arguments", "matches"),
    [
        ('args.target.env == "prod"', {"target": {"name": "a"}}, True),
        ('args.targets.exists(t, t.env == "prod")', {"targets": [{"name": "a"}]}, True),
        ("has(args.where)", {}, False),
        ("has( args.where )", {"where": None}, False),
        ("has(args.where)", {"where": ""}, True),
        ("!has(args.where) && args.where == null", {}, True),
        ('"where" in args', {}, False),
        ('has(alert.env) && alert.env == "prod"', {}, False),
        ('[{"size": 1}].exists(each, has(each.size))', {}, True),
        ('!("unit" in args)', {}, False),
        ('args.unit == "has(x)"', {"unit": "has(x)"}, True),
        ("has(args.target) && has(args.target.env)", {}, False),
        ("args.weight in [100]", {"weight": 100.0}, True),
        ("args.weight * 100.0 > 150.0", {"weight": 1.0}, False),
        ("args.weight * 100 > 150", {"weight": 1}, False),
        ("args.weight / args.base > 1.5", {"weight": 19.0, "base": 10.0}, True),
        ("args.weight / args.base > 1.5", {"weight": 19, "base": 10}, True),
        ('has(args.env) && args.env != "staging"', {"env": None}, True),
        ('args.path.startsWith("/etc/ssh")', {"path": "/etc//ssh/key"}, True),
        ('has(args.job) && args.job.name == "db"', {"job": {"name": "DB"}}, True),
        ('args.host == "db"', {"host": " DB"}, True),
    ],
)
def test_a_condition_sees_what_the_tool_will(when, arguments, matches):
    verdict = judge([rule("deny", when), rule("allow")], arguments)
    assert (verdict.action, "evaluated" in verdict.reason) == ("deny" if matches else "allow", False)


def test_a_default_from_a_factory_reaches_the_rules_and_the_card():
    rules = [rule("deny", "has(args.options) && args.options.force"), rule("allow")]
    assert judge(rules, function=made).action == "deny"
    assert tool(made).render({}) == 'change(options={"force": true})'
    assert tool().render({"weight": 2, "target": {"name": "a"}}) == ""


@pytest.mark.parametrize("arguments", [{"unit": "cache\0,db"}, {"targets": [{"name": "\0"}]}])
def test_a_nul_is_invalid(arguments):
    verdict = judge([rule("allow")], arguments)
    assert (verdict.action, "NUL" in verdict.reason) == ("invalid", True)


def test_two_spellings_of_a_call_are_the_same_call():
    same = tool().definition.fingerprint
    spelt_out = {"weight": 100.0, "where": None, "target": {"env": "prod", "name": "a"}}
    assert same({"weight": 100, "target": {"name": "a"}}) == same(spelt_out) != same({"weight": 100.5})


def test_a_denial_covers_the_call_as_its_tool_reads_it():
    verdict = judge([], {"host": "DB "})
    assert [
        verdict.is_same(Invocation(tool="change", arguments={"host": host})) for host in ("db", "web", 7)
    ] == [True, False, False]


def test_a_rules_reason_is_passed_on_and_costs_no_grant():
    assert judge([rule("deny", more='reason = " Use the runbook. "')]).reason.endswith(". Use the runbook.")
    asked = judge([rule("ask", more='reason = "It is risky."\ngrant = "1h"')])
    assert (asked.reason, bool(asked.terms.grant)) == ("It is risky.", True)


@pytest.mark.parametrize(
    ("rules", "in_slack", "for_an_alert"),
    [
        ([], "asks", "asks"),
        ([rule("allow")], "free", "asks"),
        ([rule("allow", more="read_only = true")], "read-only", "read-only"),
        ([rule("deny", 'origin != "slack"'), rule("allow")], "free", "denied"),
        ([rule("deny", 'channel == "C0000000001"'), rule("ask")], "denied", "denied"),
        ([rule("allow", 'args.unit == "a"'), rule("deny")], "uncertain", "uncertain"),
        ([rule("ask", 'args.unit == "a"')], "asks", "asks"),
        ([NOT_XENIA, UNATTENDED], "uncertain", "free"),
    ],
)
def test_only_what_is_certain_is_said_of_a_tool(rules, in_slack, for_an_alert):
    said = [policy(*rules).outlook("change", PLAIN, [origin], "C0000000001") for origin in (SLACK, PAGES)]
    assert said == [in_slack, for_an_alert]


@pytest.mark.parametrize(
    ("when", "reads"),
    [
        ('has(alert.env) && alert.env == "prod"', True),
        ('"env" in alert', True),
        ("alert['env'] == 'prod'", True),
        ('alert.exists(label, alert[label] == "prod")', True),
        ('"service" in alert && alert["service"] == alert.job', False),
        ('args.alert == "alert.env" // alert.env', False),
    ],
)
def test_a_condition_is_known_to_read_a_label_however_it_is_spelt(when, reads):
    assert may_read_label(when, {"env"}) is reads
