"""What a stored journal is read as. Positions in these are stored too, so no later release may change them."""

import json
from collections import defaultdict

from nod.conversation.fold import Fold
from nod.conversation.turns import Reply, ToolResult


def journals_in(sample):
    journals = defaultdict(list)
    for _, key, *values in sample["redis"]:
        if key.startswith("nod:journal:"):
            journals[key.removeprefix("nod:journal:")].append(values[0].encode())
    return journals


def turn_as_json(turn):
    if isinstance(turn, Reply):
        calls = [[call.id, call.name, call.arguments] for call in turn.calls]
        return {"model": turn.text, "calls": calls, "raw": turn.raw}
    if isinstance(turn, ToolResult):
        return {"result": turn.text, "of": turn.call_id, "is_error": turn.is_error}
    return {"user": turn.text, "pictures": [picture.id for picture in getattr(turn, "pictures", ())]}


def read(journal):
    """This is the one place in the format's tests that knows the fold's names."""
    fold = Fold().read(journal)
    return {
        "history": list(map(turn_as_json, fold.history.turns)),
        "post_keys": list(fold.outbox.posts),
        "call_ids": list(fold.state.calls),
        "hooks_to_tell": [moment for moment, _ in fold.hooks.pending],
    }


def of(sample):
    return json.loads(json.dumps({id: read(journal) for id, journal in journals_in(sample).items()}))
