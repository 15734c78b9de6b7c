"""What an undo assumes to be unchanged, where no lock says so."""

import json
from hashlib import sha256

from nod.conversation.calls import Call
from nod.conversation.values import Target
from nod.data import Json


def marks_of(arguments: Json) -> tuple[str, ...]:
    """Each stands for one argument with its value."""
    spelt = (json.dumps(pair, sort_keys=True) for pair in arguments.items())
    return tuple(sorted(sha256(each.encode()).hexdigest()[:6] for each in spelt))


def targets_of(step: Call, undo: Call) -> list[Target]:
    """The arguments that a step and its undo share name what was changed, as the node does for two deploys."""
    shared = tuple(sorted({*marks_of(step.arguments)} & {*marks_of(undo.arguments)}))
    calls = [step] if step.name == undo.name else [step, undo]
    return [
        Target(
            tool=each.name,
            marks=shared if shared or step.name == undo.name else marks_of(each.arguments),
            since=step.starts[0].at,
        )
        for each in calls
    ]
