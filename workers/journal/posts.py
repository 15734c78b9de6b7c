"""What a conversation has to show to people. How it looks is the bot's business."""

from dataclasses import dataclass
from typing import Literal

from workers.journal.calls import Approval
from workers.journal.events import Place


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


@dataclass
class Post:
    content: Text | Approval
    place: Place
    owner: str  # the person who gets it directly if it cannot be shown in its place
    changed: int  # the journal's length when it last changed
    redraws: int = 0
