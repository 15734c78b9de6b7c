import random

import pytest

from nod.config.schema import ModelConfig
from nod.conversation.turns import Image, Reply, ToolCall, ToolResult, UserText
from tests.workers.models.bodies import PROMPT, body_of
from workers.models.client import Model
from workers.models.dialect import sendable

THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm.", "signature": "s"}]}


def exchange(dice, number):
    ids = [f"call_{number}_{each}" for each in range(dice.randint(1, 2))]
    calling = Reply(
        stop="tools", calls=tuple(ToolCall(id=id, name="look", arguments={"n": id}) for id in ids)
    )
    results = [ToolResult(id, dice.choice(["", 'a "b" é']), dice.random() < 0.2) for id in ids]
    others = [
        UserText(dice.choice([" ", f"Go on, {number}."])),
        UserText("", (Image("image/png", "AAAA"),)),
        Reply(stop="done", text=dice.choice(["", "Done."])),
        Reply(stop="pause", dialect="anthropic", raw=THOUGHT),
    ]
    return [calling, *results] if dice.random() < 0.6 else [dice.choice(others)]


@pytest.mark.parametrize("seed", range(5))
def test_a_history_encoded_in_steps_is_the_same_as_one_encoded_whole(provider, seed):
    dice, config = random.Random(seed), ModelConfig(provider=provider, name="gemini-3")
    encoder, history = Model(config).encoder(), [UserText("hello")]
    dialect = encoder.dialect
    for number in range(60):
        at = dice.randrange(len(history))
        match dice.randrange(10):
            case 0:
                history = [UserText(f"Summary {number}."), *history[at:]]
            case 1:
                history = history[: at + 1]
            case 2:
                history = [*history[:at], UserText(f"Changed {number}."), *history[at + 1 :]]
        history = [*history, *exchange(dice, number)[: dice.choice([0, 3, 3, 3])]]
        whole = dialect.body(config, PROMPT, 100)
        messages = dialect.messages(config, sendable(history, dialect.resumes, models_turn=False))
        whole[dialect.history_field] = whole.get(dialect.history_field, []) + dialect.mark_end(
            config, messages
        )
        assert body_of(config, history, encoder=encoder) == whole
        assert {call.id for turn in history for call in getattr(turn, "calls", ())} <= encoder.ids
