import json

from nod.conversation.turns import Prompt
from workers.models.client import Model

PROMPT = Prompt(system="s")


def body_of(config, history, prompt=PROMPT, encoder=None):
    encoder = encoder or Model(config).encoder()
    return json.loads(encoder.request(encoder.dialect.body(config, prompt, 100), history))
