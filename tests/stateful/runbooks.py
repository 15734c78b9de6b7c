"""The operator's runbooks. They have the same steps, but `mend` must earn its trust and `patch` has a limit."""

import json

from tests.stateful.systems import HEALTHY

RUNBOOKS = {"mend": "pool", "patch": "proxy"}  # Each with the service whose alerts begin it.
FROM_SNAPSHOT = "{steps.snap.id}"


def steps_of(service, edition):
    """An edit changes how long the check may take, by which the oracle tells the editions apart."""
    own = {"service": service}
    saved = own | {"id": FROM_SNAPSHOT}
    return [
        {"name": "snap", "tool": "snapshot", "arguments": own},
        {"tool": "repair", "arguments": saved, "undo": {"tool": "revert", "arguments": saved}},
        {"tool": "health", "arguments": own, "until": HEALTHY, "within": f"{20 + edition}s"},
    ]


def edition_of(plan):
    return plan.steps[-1].written["within"] - 20


def file_of(name, edition):
    on = {"trigger": "pages", "when": f'alert.service == "{RUNBOOKS[name]}"'}
    book = {
        "description": "Repairs a service.",
        "params": {"service": {"type": "string"}, "note": {"type": "string", "default": ""}},
        "on": on | {"arguments": {"service": "{alert.service}"}},
        "steps": steps_of("{service}", edition),
    }
    return "\n".join(f"{key} = {toml(value)}" for key, value in book.items())


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)
