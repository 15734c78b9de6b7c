"""Sending a history to the model, while people watch the answer form and can cut it short."""

import time
from collections.abc import Sequence
from contextlib import suppress

from redis import RedisError

from nod.conversation.state import Pictured
from nod.conversation.turns import Image, Reply, Turn, UserText
from nod.masking import StreamMask
from nod.store import keys
from nod.store.journal import load_prompt, patiently
from workers.agent.run import Run

SHOWN, SHOW_EVERY, SHOWN_FOR = 2500, 0.4, 60


def infer(
    run: Run, history: Sequence[Turn], max_tokens: int | None = None, tools_allowed: bool = True
) -> Reply:
    conversation = run.conversation
    turns = [with_images(run, turn) if isinstance(turn, Pictured) else turn for turn in history]
    prompt = load_prompt(conversation.store, run.state.prompt) if run.state.prompt else run.fresh_prompt("")
    return run.model.complete(
        prompt,
        turns,
        max_tokens=max_tokens,
        tools_allowed=tools_allowed,
        on_text=Streamed(run).add,
        stopped=conversation.stop_requested,
    )


def with_images(run: Run, turn: Pictured) -> UserText:
    names = [keys.picture(run.conversation.id, picture.id) for picture in turn.pictures]
    stored = patiently(lambda: run.conversation.store.command("MGET", *names))
    pairs = zip(turn.pictures, stored, strict=True)
    return UserText(
        turn.text, tuple(Image(picture.media_type, data.decode()) for picture, data in pairs if data)
    )


class Streamed:
    """The end of the text so far, in an expiring key. It may be dropped."""

    def __init__(self, run: Run) -> None:
        self.conversation = run.conversation
        self.mask, self.text, self.next_write = StreamMask(), "", time.monotonic() + 0.1

    def add(self, piece: str) -> None:
        self.text = (self.text + self.mask.feed(piece))[-SHOWN:]
        if self.text and time.monotonic() >= self.next_write:
            # The history's length tells the bot which reply this text belongs to.
            value = f"{len(self.conversation.state.history)} {self.text}".encode(errors="replace")
            with suppress(RedisError):
                self.conversation.store.command(
                    "SET", keys.progress(self.conversation.id), value, "EX", SHOWN_FOR
                )
            self.next_write = time.monotonic() + SHOW_EVERY
