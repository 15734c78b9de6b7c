"""The quiet line under an answer, which shows which of the three loops was slow."""

from bot.views.blocks import context
from workers.base import Json
from workers.journal.posts import Cost


def cost_line(cost: Cost) -> Json:
    model, tools, people = (duration(seconds) for seconds in cost.seconds.values())
    return context(f"Model {model} · tools {tools} · waiting for people {people} · {cost.tokens:,} tokens")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
