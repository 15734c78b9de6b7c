"""What a conversation has to show to people. How it looks is the bot's business."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from nod.conversation.calls import Approval, Call
from nod.conversation.events import Place

Phase = Literal["model", "tools", "people"]  # the three loops


@dataclass
class Cost:
    seconds: dict[Phase, float] = field(default_factory=lambda: dict.fromkeys(get_args(Phase), 0.0))
    tokens: int = 0


@dataclass(frozen=True)
class Text:
    kind: Literal[
        "answer",  # the model's Markdown
        "notice",  # Nod's own words
        "private",  # Nod's own words, for the owner alone
        "output",  # a tool's result, under a title
        "file",  # the id of a call whose whole output is wanted
        "request",  # a slash command's text, which starts its thread
    ]
    text: str
    title: str = ""
    cost: Cost | None = None  # for an answer that used tools


Content = Text | Approval | Call  # a call here is a question


@dataclass
class Post:
    content: Content
    place: Place
    owner: str  # the person who gets it directly if it cannot be shown in its place
    changed: int  # the journal's length when it last changed
    redraws: int = 0
