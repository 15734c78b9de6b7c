"""The operator's config. Each condition is written twice: in CEL for Nod, and in Python for the oracle."""

from dataclasses import dataclass
from pathlib import Path

from tests.stateful.slack import ANA, APPROVERS, BEN, CY, EVE, MAL, MEMBERS, ONCALL, OPS

EXPIRES, START_WITHIN, GRANT_LASTS = 100, 50, 200
APPROVALS = {"approvers": list(APPROVERS), "expires": f"{EXPIRES}s", "start_within": f"{START_WITHIN}s"}
ALERT_TOOLS = ["status", "flush", "restart", "scale", "failover", "drop", "purge", "release"]
ALERT_TOOLS += ["rotate", "mend", "patch"]
CLIENT_TOOLS = ["status", "flush", "restart", "failover", "drop", "purge", "release", "rotate"]
DEFAULTS = {"scale": {"replicas": 3}, "purge": {"limit": None}, "release": {"version": "v2"}}
GRANT = {"grant": f"{GRANT_LASTS}s", "grant_uses": 2, "grant_any": ["note"]}
TIERS = [{"to": ONCALL}, {"to": BEN, "after": "30s"}, {"to": CY, "after": "30s"}]
SILENCE = "alertmanager_silence"
LOCK = {"lock": "args.service"}
EARN, USES, PER = 2, 2, 120
LIMIT, REPAIRS = f"{USES}/{PER}s", ["snapshot", "repair", "revert"]

# The Python raises KeyError where the CEL cannot be evaluated.
CONDITIONS = {
    (BY_MAL := f'origin == "slack" && requester == "{MAL}"'): (
        lambda v: v["origin"] == "slack" and v["requester"] == MAL
    ),
    (ON_CALL := f'"{ONCALL}" in groups'): lambda v: v["requester"] in v["on_call"],
    (BY_ALERT := 'origin == "trigger:pages"'): lambda v: v["origin"] == "trigger:pages",
    (OF_CACHE := 'args.service == "cache"'): lambda v: v["args"]["service"] == "cache",
    (OF_DB := 'args.service == "db"'): lambda v: v["args"]["service"] == "db",
    (TO_BAD := 'args.version.startsWith("bad")'): lambda v: v["args"]["version"].startswith("bad"),
    (LIMITED := "has(args.limit)"): lambda v: v["args"]["limit"] is not None,
    (IN_PROD := 'has(args.target.env) && args.target.env == "prod"'): (
        lambda v: v["args"]["target"]["env"] == "prod"
    ),
    (OF_LOAD := 'has(alert.alertname) && alert.alertname == "Load"'): (
        lambda v: any("Load" in each for each in v["args"]["matchers"])
    ),
    (READ_THREAD := '"thread" in sources'): lambda v: "thread" in v["sources"],
    (IN_MEND := 'runbook == "mend"'): lambda v: v["runbook"] == "mend",
    (IN_PATCH := 'runbook == "patch"'): lambda v: v["runbook"] == "patch",
    (GRAVE := 'args.id == "grave"'): lambda v: v["args"]["id"] == "grave",
    (BARRED := 'args.id == "barred"'): lambda v: v["args"]["id"] == "barred",
}


def rule(tool, action, when=None, **terms):
    return {"tool": tool, "action": action, **({"when": when} if when else {}), **terms}


USUAL = [
    rule("status", "allow", read_only=True),
    rule("ping", "allow", idempotent=True),
    rule("flush", "deny", BY_MAL),
    rule("flush", "allow", unattended=True, **LOCK),
    rule("restart", "ask", break_glass=[EVE], **GRANT, **LOCK),
    rule("scale", "deny", BY_ALERT),
    rule("scale", "ask", break_glass=[EVE, CY], **GRANT),
    rule("failover", "allow", ON_CALL),
    rule("failover", "ask", quorum=2, self_approve=False, **GRANT),
    rule("drop", "allow", ON_CALL),
    rule("drop", "deny"),
    rule("purge", "allow", OF_CACHE),
    rule("purge", "allow", LIMITED),
    rule("purge", "ask", self_approve=False),
    rule("deploy", "ask", READ_THREAD),
    rule("deploy", "ask", IN_PROD, approvers=[ANA], escalate_after="30s", escalate_to=[BEN]),
    rule("deploy", "allow"),
    rule("migrate", "ask"),
    rule("health", "allow", read_only=True),
    rule("release", "allow", OF_DB, unattended=True),
    rule("release", "ask", TO_BAD, break_glass=[EVE], **LOCK),
    rule("release", "allow", **LOCK),
    rule("ci.build", "ask", **LOCK),
    rule("rotate", "allow", unattended=True, limit=LIMIT),
    rule("repair", "deny", BARRED),
    rule("repair", "ask", GRAVE, quorum=2),
    rule(REPAIRS, "allow", IN_MEND, unattended=True, earn=EARN),
    rule(REPAIRS, "allow", IN_PATCH, unattended=True, limit=LIMIT),
]
SILENCING = [
    rule(SILENCE, "deny", BY_MAL),
    rule(SILENCE, "deny", OF_LOAD),
    rule(SILENCE, "allow", ON_CALL),
    rule(SILENCE, "ask", self_approve=False),
]
# What an operator may put in front of those.
CHANGES = {
    "usual": [],
    "restart takes two": [rule("restart", "ask", quorum=2, **LOCK)],
    "flush asks": [rule("flush", "ask", **LOCK)],
    "health asks": [rule("health", "ask")],
    "scale is denied": [rule("scale", "deny")],
    "only Cy approves": [rule(tool, "ask", approvers=[CY]) for tool in ("scale", "purge", "migrate")],
}


@dataclass(frozen=True)
class Setup:
    change: str = "usual"
    excluded: str = ""  # The member whom [access] leaves out, unless they are on call.
    release: str = "1"  # Of the tools.
    edition: int = 0  # Of the runbooks.
    silences: bool = False  # Alertmanager's tools are configured.

    @property
    def rules(self):
        return CHANGES[self.change] + USUAL + SILENCING * self.silences

    @property
    def settings(self):
        alerts = {"source": "alertmanager", "secret_env": "PAGES_TOKEN", "prompt": "Look into it."}
        alerts |= {"escalate": TIERS, "group_by": ["service"], "stale_after": "20m"}
        tools = {"functions": [str(Path(__file__).with_name("tools.py"))]}
        tools |= {"alertmanager": {"url": "http://alertmanager.invalid"}} if self.silences else {}
        users = [id for id in MEMBERS if id != self.excluded]
        return {
            "model": {"provider": "anthropic", "name": "m"},
            "approvals": APPROVALS,
            "access": {"users": [*users, ONCALL], "shared_channels": False},
            "limits": {"requests_per_minute": 1000},
            "tools": tools,
            "subagents": {"helper": {"description": "Helps.", "tools": ["*"]}},
            "triggers": {"pages": alerts | {"channel": OPS, "tools": ALERT_TOOLS, "runs_per_hour": 8}},
            "clients": {
                "ci": {
                    "secret_env": "CI_TOKEN",
                    "channel": OPS,
                    "tools": CLIENT_TOOLS,
                    "finish_within": "99s",
                }
            },
            "rules": self.rules,
        }
