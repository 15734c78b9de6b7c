"""What has become of a thread's messages since they were written. Only the search of earlier threads reads it."""

import json

from nod.conversation.values import Guard, Place
from nod.masking import mask
from nod.store import journal, keys
from nod.store.commit import commit
from nod.store.connection import Store


def note(store: Store, thread: Place, ts: str, at: float, text: str) -> None:
    """The message `ts` has had this text since `at`. A deleted one has none."""
    conversation = (
        journal.of_thread(store, thread.channel, thread.thread) or journal.run_shown(store, thread)[0]
    )
    if conversation:
        key = keys.revisions(conversation)
        commands = [
            ["ZADD", key, f"{at:.6f}", json.dumps([ts, mask(text)])],
            ["SADD", keys.owned_keys(conversation), key],
        ]
        commit(store, [], [Guard(subject="exists", name=conversation, expected="1")], commands)


def latest(store: Store, conversation: str) -> dict[str, str]:
    """Returns each changed message's text by its `ts`, in whatever order Slack told of the changes."""
    return dict(map(json.loads, store.command("ZRANGE", keys.revisions(conversation), 0, -1)))
