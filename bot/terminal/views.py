"""What the terminal shows, as plain text. `Screen` makes it safe to print."""

from collections.abc import Iterator

from nod.conversation.calls import Approval, Call
from nod.conversation.events import Finished, Suspended
from nod.conversation.values import Terms
from nod.terminal import as_json, printable

BRIEF = 200


def brief(text: str) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= BRIEF else line[:BRIEF] + "…"


def call_line(call: Call) -> str:
    arguments = ", ".join(f"{name}={as_json(value)}" for name, value in call.arguments.items())
    return f"{brief(call.name)}({brief(arguments)})"


def outcome_line(call: Call, result: Finished, with_text: bool) -> str:
    """A call that never started has had no line of its own, so this one gives its arguments."""
    name = brief(call.name) if call.starts else call_line(call)
    text = f" · {brief(result.text)}" if with_text and result.text.strip() else ""
    return f"{'✓' if result.outcome == 'ok' else '✗'} {name}: {result.outcome}{text}"


def card(approval: Approval, role: str) -> str:
    """Nothing is cut, and all that a model or a tool wrote is indented, so it cannot pass for a label."""
    title = approval.asked.definition.spec.name
    title += f", from a script ({outer.name})" if (outer := approval.call.outer) else ""
    title += f", for the subagent {role}" if role else ""
    lines = [f"┌ Approval needed: {printable(title)}", *(f"│ {printable(line)}" for line in _body(approval))]
    return "\n".join([*lines, "└ Here you stand in for every approver."])


def _body(approval: Approval) -> Iterator[str]:
    asked = approval.asked
    for note, arguments in (
        ("", asked.arguments),
        (" (default)", asked.definition.defaults(asked.arguments)),
    ):
        for name, value in arguments.items():
            label = (name if name.isidentifier() else as_json(name)) + note
            if isinstance(value, str) and "\n" in value.strip():
                yield from _block(f"  {label}", value)
            else:
                yield f"  {label} = {as_json(value)}"
    if asked.rendered:
        yield from _block("Runs as", asked.rendered)
    if asked.difference:
        yield from _block("What changed in the preview", asked.difference.expandtabs(4))
    if preview := asked.preview:
        text = preview.text.strip("\n").expandtabs(4) or "(no output)"
        yield from _block("Preview" if preview.ok else "The preview failed", text)
    if asked.why:
        yield from _block("Why Nod asks", asked.why)
    yield from map(_needed, approval.all_terms)


def _block(label: str, text: str) -> list[str]:
    return [f"{label}:", *(f"    {line}" for line in text.split("\n"))]


def _needed(terms: Terms) -> str:
    who = ", ".join(terms.approvers) or "the approvers (none is listed yet)"
    rule = f"Rule {terms.rule}" if terms.rule else "No rule matches"
    return f"{rule}. In Slack it would need {terms.quorum} of {who}" + (
        "." if terms.self_approve else ", other than the requester."
    )


def question(asked: Suspended) -> str:
    choices = (f"  {number}. {printable(choice)}" for number, choice in enumerate(asked.choices, 1))
    return "\n".join([f"? {asked.text}", *choices])
