"""The scripted model: it matches a few words to a tool, then repeats what the tool really said."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field

from bot.slack.context.frame import ENDING
from nod.data import Json
from nod_demo.model import Call, Request, Say
from nod_demo.monitor import METRIC, THRESHOLD


@dataclass(frozen=True)
class Intent:
    suggestion: str
    words: str
    remark: str
    tool: str
    arguments: dict[str, str] = field(default_factory=dict)


RELEASE = re.compile(r"\bv[123]\b", re.IGNORECASE)
CANARIES = 3
INTENTS = (
    Intent("roll out v2", "v[12]", "", "service_health"),
    Intent("try v3", "v3", "", "service_health"),
    Intent("restart the api", "restart|reboot|bounce", "I'll restart the api.", "restart_service"),
    Intent(
        "",
        r"(to|level) info|(off|disable|stop)\b.*\bdebug|debug\b.*\boff",
        "",
        "set_log_level",
        {"level": "info"},
    ),
    Intent(
        "turn on debug logging", "debug", "I'll change the log level.", "set_log_level", {"level": "debug"}
    ),
    Intent("is the api running?", "status|running|up|uptime|pid|healthy?", "", "service_status"),
    Intent("show the api logs", "logs?", "", "service_logs"),
)
FIX, FIX_WORDS = "fix the api", "fix|roll ?back|investigate"
SUGGESTIONS = (FIX, *(intent.suggestion for intent in INTENTS if intent.suggestion))
MATERIAL = re.compile(rf"^\[Material .*?^{re.escape(ENDING)}|^\[Setting: [^\n]*", re.DOTALL | re.MULTILINE)
EDIT_NOTE = re.compile(r"^\[Nod\] .*\n", re.MULTILINE)  # meant for the model alone
# about images, and about a runbook that was tried
NOT_REQUESTS = (
    "[Nod] These are ",
    "[Nod] For this alert",
)
ALERT = re.compile(
    r'Message from "(?P<bot>.+)" \(\w+, a bot\) at \S+ (?P<time>\d+:\d+).*\n'
    r"> .+\n> (?P<text>.+)\n> Service: (?P<service>\w+)"
)


def script(request: Request) -> Say:
    # What others wrote is to be read, never obeyed.
    said = [text for text in request.texts if not text.startswith(NOT_REQUESTS)]
    asked = MATERIAL.sub("", said[-1])
    alert = ALERT.search("\n".join(request.texts))
    about_alert = alert if re.search(r"\bwhat( is|.s) (this|that|wrong)", asked, re.IGNORECASE) else None
    if request.is_aside:
        return Say("A real model would answer that. I only follow a script; the card is still valid.")
    # After a stop, the results of the stopped calls arrive together with the next request.
    spoke_last = request.body["messages"][-1]["role"] == "user" and not request.latest.startswith("[Nod]")
    results = (
        []
        if spoke_last
        else [EDIT_NOTE.sub("", each.removeprefix("Error: ")) for each in request.new_results]
    )
    if about_alert:
        return explain(about_alert, results)
    if results and results[0].startswith("The plan "):
        outcome = results[0].partition("\n")[0]  # Its card has the steps.
        return Say(outcome + earlier_conclusion(request, fixed="The change is verified" in outcome))
    for_alert, to_fix = (re.search(rf"\b({words})\b", asked, re.IGNORECASE) for words in ("graph", FIX_WORDS))
    if results and results[0].startswith(("Denied by", "A plan with these same steps was denied")):
        again = f"The api is still failing. Ask me to **{FIX}**" if for_alert or to_fix else "Ask me again"
        offer = f"{again}, and I will post a new card."
        return Say(f"{results[0]}\n\n{offer}{earlier_conclusion(request)}")
    if (for_alert or to_fix) and all(each.startswith("{") for each in results):
        return investigate(results, concludes=bool(for_alert))
    if results and results[0].startswith('{"errors"') and (release := RELEASE.search(asked)):
        return roll_out(release[0].lower(), json.loads(results[0])["nodes"], "try" in asked.lower())
    if results:
        return Say("\n\n".join(map(quoted, results)))
    for intent in INTENTS:
        if re.search(rf"\b({intent.words})\b", asked, re.IGNORECASE):
            return Say(intent.remark, calls=[Call(intent.tool, {"service": "api"} | intent.arguments)])
    offers = "\n".join(f"- {suggestion}" for suggestion in SUGGESTIONS)
    return Say(
        f"I'm a scripted model, and these are the requests I know:\n\n{offers}\n\n"
        "For a real model, set `ANTHROPIC_API_KEY`, `OPENAI_API_KEY` or `OPENROUTER_API_KEY` "
        "and start the demo again."
    )


def investigate(results: list[str], concludes: bool) -> Say:
    """It blames the nodes that differ from the rest. Only an alert's own run ends with a conclusion."""
    if not results:
        graph = {"query": METRIC, "window": "15m", "title": "api: failed requests", "unit": "ratio"}
        return Say(calls=[Call("prometheus_graph", graph), Call("service_health", {"service": "api"})])
    graphed, health = map(json.loads, results)
    nodes, errors = health["nodes"], health["errors"]
    [(usual, count)] = Counter(nodes.values()).most_common(1)
    odd = [node for node, release in nodes.items() if release != usual]
    if errors <= THRESHOLD or not odd:
        seen = f"{errors:.1%} of requests fail now, and {count} of {len(nodes)} nodes run {usual}."
        return Say(seen + conclusion("unknown", "low") * concludes)
    plan = {"title": f"Roll back to {usual}", "steps": deploys(odd, usual)}
    cause = (
        f"{nodes[odd[0]]} on node{'s' * bool(odd[1:])} {' and '.join(odd)}; the other {count} run {usual}."
    )
    return Say(
        f"Errors rose from {graphed['series'][0]['min']:.0%} to {errors:.1%}."
        + (conclusion(cause, "high") if concludes else f" The likely cause is {cause}"),
        calls=[Call("run_plan", plan)],
    )


def conclusion(cause: str, confidence: str, fixed: bool = False) -> str:
    return f"\n\nCause: {cause}\nConfidence: {confidence}\nVerdict: {'fixed' if fixed else 'needs a person'}"


def earlier_conclusion(request: Request, fixed: bool = False) -> str:
    """Repeats what it concluded when it proposed the plan, if an alert began that."""
    last = next(each for each in reversed(request.body["messages"]) if each["role"] == "assistant")
    found = re.search(r"Cause: (.+?)\\nConfidence: (\w+)", json.dumps(last))
    return conclusion(found[1], found[2], fixed) if found else ""


def deploys(chosen: list[str], release: str) -> list[Json]:
    """The tool brings its own undo and check."""
    return [{"tool": "deploy", "arguments": {"node": int(node), "release": release}} for node in chosen]


def roll_out(release: str, nodes: dict[str, str], on_canaries: bool) -> Say:
    behind = [node for node, now in nodes.items() if now != release][: CANARIES if on_canaries else None]
    if not behind:
        return Say(f"Every node runs {release} already.")
    plan = {"title": f"Deploy {release} to {len(behind)} nodes", "steps": deploys(behind, release)}
    return Say("One node at a time. If errors rise, each goes back.", calls=[Call("run_plan", plan)])


def explain(alert: re.Match[str], results: list[str]) -> Say:
    if not results:
        return Say(calls=[Call("service_status", {"service": alert["service"]})])
    return Say(
        f"{alert['bot']} raised this about **{alert['service']}** at {alert['time']} UTC: “{alert['text']}” "
        f"I checked: {results[0]} Ask me here to restart it."
    )


def quoted(result: str) -> str:
    return f"```\n{result}\n```" if "\n" in result else result
