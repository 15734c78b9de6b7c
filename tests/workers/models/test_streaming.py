import threading
import time

import pytest

from nod.conversation.turns import Image, UserText
from nod_demo.model import HttpError, Say, Stall
from workers.models.errors import Interrupted, ModelError

SLOW = [Say("late", delay=60), Stall(60), Say("word " * 99, pause=0.2)]


def test_text_arrives_in_pieces_without_reasoning(ask, provider):
    pieces = []
    say = Say("The disk on db-1 is full.", thinking="Hmm.", usage=(70, 9))
    reply = ask(provider, say, options={"on_text": pieces.append})
    assert len(pieces) > 1 and all(pieces) and "".join(pieces) == reply.text == say.text
    assert (reply.usage.input, reply.usage.output) == (70, 9) and reply.usage.model


@pytest.mark.parametrize("kind", ["application/json", "text/plain", "Text/Event-Stream"])
@pytest.mark.parametrize("start", ["", "\n: waiting\n\n"])
def test_a_good_stream_is_read_under_any_content_type(ask, kind, start):
    stream = 'data: {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'
    assert ask("openai", HttpError(200, start + stream, {"content-type": kind})).text == "ok"


def test_forbidding_calls_keeps_the_tools(ask, server, provider):
    ask(provider, Say("ok"), options={"tools_allowed": False})
    assert (server.requests[-1].tools, server.requests[-1].tools_allowed) == (["restart"], False)


def test_images_arrive_with_or_without_text(ask, server, provider):
    history = [UserText("look", (Image("image/png", "AAAA"),)), UserText("", (Image("image/gif", "AAAA"),))]
    ask(provider, Say("ok"), history)
    assert (server.requests[-1].texts, server.requests[-1].images) == (["look"], ["image/png", "image/gif"])


@pytest.mark.parametrize("answer", SLOW)
def test_stop_cuts_a_reused_connection(ask, server, provider, answer):
    ask(provider, Say("first"))
    hangups, began = server.hangups, time.monotonic()
    with pytest.raises(Interrupted):
        ask(provider, answer, options={"stopped": lambda: len(server.requests) == 2})
    assert time.monotonic() - began < 2
    while server.hangups == hangups:
        assert time.monotonic() - began < 20
        time.sleep(0.01)
    assert ask(provider, Say("next")).text == "next"
    assert [thread.name for thread in threading.enumerate()].count("model-watcher") == 1


def test_nothing_is_sent_once_stopped(ask, server):
    with pytest.raises(Interrupted):
        ask("openai", Say("ok"), options={"stopped": lambda: True})
    assert not server.requests


@pytest.mark.parametrize("answer", SLOW)
def test_the_deadline_covers_the_whole_reply(ask, answer):
    with pytest.raises(ModelError, match=r"model\.timeout"):
        ask("openai", answer, timeout="1s")
