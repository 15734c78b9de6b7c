"""Delivery's own record for one conversation: how far it has come, and which message is where."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Literal

from nod.data import Data
from nod.errors import Damaged
from nod.store import keys
from nod.store.connection import Store
from nod.store.lease import Conversation


class Sent(Data):
    """A message in Slack or, without `ts`, the intent to post one."""

    channel: str
    thread: str = ""
    ts: str = ""
    digest: str = ""  # of what it shows; empty when that is not known
    displaced: str = ""  # the error that sent it to its owner instead
    at: float = 0


def _sent(stored: str | bytes) -> Sent:
    try:
        return Sent.model_validate_json(stored)
    except ValueError:
        raise Damaged("Its delivery record cannot be read.") from None


class Ledger:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.key = keys.delivery(conversation.id)
        stored = conversation.store.command("HGETALL", self.key)
        self.fields: dict[str, str] = {name.decode(): value.decode() for name, value in stored.items()}

    def number(self, name: str) -> int:
        return int(self.fields.get(name, 0))

    def get(self, kind: str, key: str) -> Sent | None:
        stored = self.fields.get(f"{kind}:{key}")
        return _sent(stored) if stored else None

    def doubles(self) -> dict[str, Sent]:
        named = (name for name in self.fields if name.startswith("double:"))
        return {name: _sent(self.fields[name]) for name in named}

    def change(self, changes: dict[str, Data | int | None]) -> None:
        """Set some fields and, with None, remove others, as one write under the lease."""
        commands = []
        for name, value in changes.items():
            if value is None:
                self.fields.pop(name, None)
                commands.append(["HDEL", self.key, name])
            else:
                self.fields[name] = (
                    value.model_dump_json(exclude_defaults=True) if isinstance(value, Data) else str(value)
                )
                commands.append(["HSET", self.key, name, self.fields[name]])
        self.conversation.write(*commands)

    def claim(self, key: str, sent: Sent, own_thread: bool = False, stops: str = "") -> Sent:
        """Record a posted message, and return the one that stands. Any other is noted as a double.

        Replies to the message join this conversation if it begins its `own_thread`. A `stop` among them goes
        to the run that `stops` names.
        """
        id, stored = self.conversation.id, sent.model_dump_json(exclude_defaults=True)
        options = {
            "id": id,
            "journal": keys.journal(id),
            "delivery": self.key,
            "field": f"sent:{key}",
            "double": f"double:{sent.ts}",
            "sent": stored,
            "ts": sent.ts,
            "threads": ({keys.thread(sent.channel, sent.ts): id} if own_thread else {})
            | ({keys.run_shown(sent.channel, sent.ts): stops} if stops else {}),
            "owned_keys": keys.owned_keys(id),
        }
        self.fields[f"sent:{key}"] = self.conversation.store.script("claim", options).decode()
        winner = _sent(self.fields[f"sent:{key}"])
        if winner.ts != sent.ts:
            self.fields[f"double:{sent.ts}"] = stored
        return winner


def sent_as(store: Store, conversation: str, *names: str) -> list[Sent]:
    """Returns those of the named messages that exist. It takes no lease."""
    stored = store.command("HMGET", keys.delivery(conversation), *(f"sent:{name}" for name in names))
    return [_sent(each) for each in stored if each]


def all_sent(store: Store, conversation: str) -> dict[str, Sent]:
    """Returns the messages by key. It takes no lease."""
    fields = store.command("HGETALL", keys.delivery(conversation)).items()
    return {
        name.decode().removeprefix("sent:"): _sent(each) for name, each in fields if name.startswith(b"sent:")
    }


class Leftover(Data):
    """Something in Slack that has buttons, and whose conversation is purged."""

    kind: Literal["progress", "session", "card"]
    sent: Sent


def left_behind(store: Store, conversation: str, unfinished: Collection[str]) -> Iterator[list[str]]:
    """Yields the commands that hand them to the bots. `unfinished` has the keys of such cards and questions."""
    for name, stored in store.command("HGETALL", keys.delivery(conversation)).items():
        field, _, key = name.decode().partition(":")
        post, _, copy = key.partition("/")
        with suppress(Damaged):
            if (field, key) == ("status", "session"):
                leftover = Leftover(kind="session", sent=_sent(stored))
            elif field == "sent" and post == "progress":
                leftover = Leftover(kind="progress", sent=_sent(stored))
            elif (
                field == "sent" and post in unfinished and (not copy or copy.isupper())
            ):  # or a person's copy
                leftover = Leftover(kind="card", sent=_sent(stored))
            else:
                continue
            yield ["SADD", keys.LEFTOVERS, leftover.model_dump_json()]


def leftovers(store: Store) -> Iterator[Leftover]:
    """Each is forgotten once the caller has dealt with it."""
    for stored in store.command("SRANDMEMBER", keys.LEFTOVERS, 10):
        yield Leftover.model_validate_json(stored)
        store.command("SREM", keys.LEFTOVERS, stored)
