"""A runbook's file, drafted from a plan that was verified. People review and install it."""

import re
from base64 import b64encode
from collections.abc import Iterator
from typing import NamedTuple

from nod.config.conditions import TEXT, literal
from nod.conversation.alerts import shared_labels, undisputed
from nod.conversation.calls import Call
from nod.conversation.origin import SLACK
from nod.conversation.state import State
from nod.conversation.values import File, Step
from nod.data import Json
from nod.masking import mask
from nod.text import UNITS
from nod.toml_text import as_key, as_toml

# A label that fits this cannot pass for an option, or break out of the query that it is put in.
PLAIN_VALUE = "^[A-Za-z0-9][A-Za-z0-9_.-]{0,252}$"
# What Kubernetes adds to a workload's name to name a pod. It has no vowels, so `web-worker` is not one of `web`.
POD_SUFFIX = "(-([0-9]+|[0-9b-df-hj-np-tv-z]{5,10})){1,2}$"
OF_THE_ALERT = ("alertname", "severity")


class Draft(NamedTuple):
    name: str
    text: str


def can_be_saved(call: Call) -> bool:
    plan = call.plan
    return bool(plan and call.result and call.result.verified and not (plan.runbook or plan.undo_request))


def cause_of(call: Call, state: State) -> tuple[str, dict[str, str]]:
    """Returns the trigger and the labels that a plan was for, even if a person asked for it in the alert's thread."""
    if incident := state.incident:
        return incident.alert.trigger, undisputed(call.alert) or shared_labels(incident.alerts.values())
    origin = call.shown_on.origin if call.shown_on else SLACK  # A subagent's journal holds no incident.
    return origin.name if origin.kind == "trigger" else "", undisputed(call.alert)


def draft_of(call: Call, state: State) -> Draft:
    assert call.plan
    trigger, labels = cause_of(call, state)
    plan, alertname = call.plan, labels.get("alertname", "")
    filler = Filler(labels)
    steps = [list(filler.lines(each.step)) for each in plan.steps if each.step and not each.from_tool]
    title = filler.general(plan.title)
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", alertname or title).lower())
    name = "_".join(["fix", *words])[:64]
    lines = [f"# Review this, save it as runbooks/{name}.toml beside nod.toml, and reload Nod."]
    lines.append(
        f"description = {as_toml(f'Fix {alertname} with {title}' if plan.lone and alertname else title)}"
    )
    lines += [
        f"params.{label} = {as_toml({'type': 'string', 'pattern': PLAIN_VALUE})}" for label in filler.used
    ]
    if alertname and trigger:
        lines += ["", "[on]", f"trigger = {as_toml(trigger)}"]
        alerts = [each.labels for each in state.incident.alerts.values()] if state.incident else []
        when = [f"alert.alertname == {literal(alertname)}", *filler.conditions(alerts)]
        lines.append(f"when = {as_toml(' && '.join(when))}")
        lines.append(f"arguments = {as_toml({label: f'{{alert.{label}}}' for label in filler.used})}")
    elif trigger:
        lines += ["", "# No alert begins this runbook, since its incident's alerts share no alertname."]
        lines.append(
            f"# To choose one, add an [on] table with trigger = {as_toml(trigger)}, when and arguments."
        )
    for step in steps:
        lines += ["", "[[steps]]", *step]
    return Draft(name, "\n".join(lines) + "\n")


def as_file(draft: Draft, id: str) -> File:
    data, name = mask(draft.text).encode(errors="replace"), f"{draft.name}.toml"
    return File(
        id=id,
        media_type="text/plain",
        data=b64encode(data).decode(),
        name=name,
        title=f"runbooks/{name}",
        size=len(data),
    )


class Filler:
    """Puts a parameter wherever a step holds the value of one of the alert's labels."""

    def __init__(self, alert: dict[str, str]) -> None:
        self.alert = usable(alert)
        self.labels = {label: each for label, each in self.alert.items() if re.fullmatch(PLAIN_VALUE, each)}
        self.used: dict[str, None] = {}
        self.literals: dict[str, None] = {}  # the words and labels' values that stay as they are
        self.guessed: dict[str, None] = {}  # the labels that fill an argument of another name

    def conditions(self, alerts: list[dict[str, str]]) -> Iterator[str]:
        """A value that went with a label must not be used for an alert about something else."""
        for label, value in self.alert.items():
            yield from self.ties(label, value)
        unshared: dict[str, str] = {}
        for label, value in sorted({pair for each in alerts for pair in usable(each).items()}):
            if label not in self.alert and (tie := next(self.ties(label, value), "")):
                unshared.setdefault(label, tie)
        yield from unshared.values()

    def ties(self, label: str, value: str) -> Iterator[str]:
        start = max((each for each in self.literals if value.startswith(f"{each}-")), default="")
        if any(re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", each) for each in self.literals):
            yield f"alert.{label} == {literal(value)}"
        elif start and is_pod_of(start, value):
            yield f"alert.{label}.matches({literal('^' + start.replace('.', '[.]') + POD_SUFFIX)})"
        elif start or value.startswith(tuple(each + mark for each in self.literals for mark in ".:")):
            yield f"alert.{label} == {literal(value)}"
        for guess in self.guessed:
            if value == self.labels[guess] and label != guess:
                yield f"alert.{label} == alert.{guess}"
            elif is_pod_of(self.labels[guess], value):
                yield f'alert.{label}.matches("^" + alert.{guess} + {literal(POD_SUFFIX)})'

    def general(self, title: str) -> str:
        """Later cards show the title, so it must not name what this one run was about."""
        labels = {self.labels[label].lower(): label for label in self.used}
        if not labels:
            return title
        values = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
        return re.sub(rf"(?ai)(?<!\w)({values})(?!\w)", lambda found: f"<{labels[found[0].lower()]}>", title)

    def lines(self, step: Step) -> Iterator[str]:
        """A tool's own undo is left out, so that it is computed for each run."""
        keys: Json = {"tool": step.tool, "arguments": self.template(step.arguments)}
        if step.undo and not step.own_undo:
            keys["undo"] = {"tool": step.undo.tool, "arguments": self.template(step.undo.arguments)}
        if step.until_resolved:
            keys = {"until_resolved": duration(step.within)}
        elif step.until:
            until = re.sub(TEXT, lambda text: self.parameter(text[0][1:-1]) or text[0], escaped(step.until))
            keys |= {"until": until, "within": duration(step.within), "every": duration(step.every)}
        keys |= {"for": duration(step.lasts)} if step.lasts else {}
        keys |= {"on_error": step.on_error} if step.on_error != "hold" else {}
        return (f"{as_key(key)} = {as_toml(value)}" for key, value in keys.items())

    def template(self, value: object, key: str = "") -> object:
        """Inside a longer text, only a value in quotes is taken, as in a query's selector."""
        if isinstance(value, dict):
            return {name: self.template(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.template(item, key) for item in value]
        if not isinstance(value, str):
            return value
        if re.fullmatch(r"[\w./:@-]+", value) and value not in self.labels.values():
            self.literals[value] = None
        for label, each in self.alert.items():
            if label not in self.labels and (each == value or f'"{each}"' in value):
                self.literals[each] = None
        return self.parameter(value, key) or re.sub(
            r'(\w*)(=?")([\w.-]+)(?=")',
            lambda found: found[1] + found[2] + (self.parameter(found[3], found[1]) or found[3]),
            escaped(value),
        )

    def parameter(self, value: str, key: str = "") -> str:
        """Of the labels with this value, it prefers the one named like the argument, then one already used."""
        labels = [label for label, each in self.labels.items() if each == value]
        if not labels:
            return ""
        label = min(labels, key=lambda each: (each != key, each not in self.used, each == "job"))
        self.used[label] = None
        if label != key:
            self.guessed[label] = None
        return f"{{{label}}}"


def usable(alert: dict[str, str]) -> dict[str, str]:
    return {
        label: value
        for label, value in alert.items()
        if value and label not in OF_THE_ALERT and re.fullmatch(r"\w{1,64}", label, re.ASCII)
    }


def is_pod_of(workload: str, name: str) -> bool:
    return bool(re.match(re.escape(workload) + POD_SUFFIX, name))


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def duration(seconds: float) -> str:
    unit = next((unit for unit in "hm" if seconds % UNITS[unit] == 0), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"
