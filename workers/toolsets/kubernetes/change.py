"""A change that has been worked out and tried as a dry run, but not yet made."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from nod.conversation.values import Preview
from nod.data import Json
from workers.tools.output import PREVIEW_CHARACTERS, capped
from workers.toolsets.kubernetes.cluster import Cluster, Refused
from workers.toolsets.kubernetes.kinds import at
from workers.toolsets.kubernetes.redaction import scrubbed, secrets_of


@dataclass(frozen=True)
class Change:
    lines: list[str]  # for the card
    basis: str  # what the change relies on that the lines do not show, such as the object's uid
    make: Callable[[], str]
    check: Json | None  # the arguments of kubernetes_get, with `until` and `in_words`
    undo: tuple[str, Json] | None  # a method of the toolset, and its arguments
    untried: bool = False  # Its template reaches no pod.

    @property
    def preview(self) -> Preview:
        text = "\n".join(self.lines)
        digest = sha256(f"{self.basis}\n{text}".encode(errors="replace")).hexdigest()
        return Preview(ok=True, text=capped(text, PREVIEW_CHARACTERS), digest=digest)


@dataclass(frozen=True)
class Patch:
    """Sets one field, provided that the object is the same one and the field still has the value that was read."""

    cluster: Cluster
    path: str
    uid: str
    field: str
    before: Any  # None if it is absent
    after: Any

    def send(self, *, dry_run: bool = False) -> Json:
        # A resourceVersion would not do: it moves whenever a controller reports a status.
        operations = [
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "test", "path": self.field, "value": self.before},
            {"op": "add", "path": self.field, "value": self.after},
        ]
        try:
            answer: Json = self.cluster.write("PATCH", self.path, operations, dry_run=dry_run)
        except Refused as refusal:
            if refusal.status == 422 and self.overtaken():  # an invalid change has that status too
                raise Refused("Nothing was changed: someone else has just changed the same object.") from None
            secrets = secrets_of(at(self.before, "spec") or {})  # the server may quote what it rejects
            raise Refused(scrubbed(str(refusal), secrets), refusal.status, refusal.result.outcome) from None
        return answer

    def overtaken(self) -> bool:
        value = at(now := self.cluster.get(self.path), *self.field.split("/")[1:])
        return bool(now["metadata"]["uid"] != self.uid or value != self.before)
