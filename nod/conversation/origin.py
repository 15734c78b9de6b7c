"""The way by which an instruction or a requester reached Nod."""

from collections.abc import Container
from typing import Self

from pydantic_core import CoreSchema, core_schema

FROM_CHAT = "chat-"  # The trigger of a schedule that was made in chat is named by this and its id.


class Origin(str):
    """It is `slack`, `terminal`, `trigger:NAME` or `client:NAME`, as rules and journals spell it."""

    @classmethod
    def trigger(cls, name: str) -> Self:
        return cls(f"trigger:{name}")

    @classmethod
    def client(cls, name: str) -> Self:
        return cls(f"client:{name}")

    @classmethod
    def of(cls, requester: str) -> "Origin":
        """A trigger, a client and the terminal have their origin as their id. Other ids are Slack's."""
        return own if (own := cls(requester)).unattended or own == TERMINAL else SLACK

    @property
    def kind(self) -> str:
        return self.partition(":")[0]

    @property
    def name(self) -> str:
        return self.partition(":")[2]

    @property
    def unattended(self) -> bool:
        """No person stands behind a trigger or a client."""
        return self.kind in ("trigger", "client")

    def is_missing_from(self, sections: Container[str]) -> bool:
        """Whether the config has lost this trigger or client. A schedule that was made in chat was never in it."""
        return self.unattended and self.name not in sections and not self.name.startswith(FROM_CHAT)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


SLACK, TERMINAL = Origin("slack"), Origin("terminal")
