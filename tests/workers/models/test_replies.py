import json

import pytest

from nod.conversation.turns import Reply, ToolResult, UserText
from nod_demo.model import Call, Say
from workers.models.errors import ModelError

RESTART = Call("restart", {"unit": "api"})


def chunks(*deltas, finish="tool_calls"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    events = [json.dumps({"choices": [choice]}, ensure_ascii=False) for choice in choices]
    return "".join(f"data: {event}\n\n" for event in [*events, "[DONE]"]).encode(errors="backslashreplace")


def fragment(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def answered(reply):
    return [UserText("hello"), reply, *(ToolResult(call.id, "fine", False) for call in reply.calls)]


@pytest.mark.parametrize(
    ("stop", "calls", "expected"),
    [
        (None, [], "done"),
        (None, [RESTART], "tools"),
        ("length", [], "cut"),
        ("length", [RESTART], "cut_call"),
        ("refusal", [RESTART], "refused"),
        ("pause", [RESTART], "pause"),
        ("window", [RESTART], "window"),
        ("something_new", [RESTART], "invalid"),
    ],
)
def test_stops_and_their_replay(ask, provider, stop, calls, expected):
    reply = ask(provider, Say("Looking into it.", calls, stop, thinking="Hmm."))
    if (provider, expected) == ("openai-responses", "pause"):
        pytest.skip("this dialect has no pause")
    assert reply.stop == expected
    assert bool(reply.calls) == (expected == "tools")
    assert reply.usage.input and reply.usage.output
    assert ask(provider, Say("ok"), answered(reply)).text == "ok"


@pytest.mark.parametrize(
    ("provider", "stop", "calls", "expected"),
    [
        ("anthropic", "tool_use", [], "done"),
        ("anthropic", "end_turn", [RESTART], "done"),
        ("anthropic", "stop_sequence", [], "done"),
        ("anthropic", "compaction", [], "pause"),
        ("anthropic", "server_timeout", [RESTART], "invalid"),
        ("anthropic", "schema_enforcement_failed", [RESTART], "invalid"),
        ("openai", "stop", [RESTART], "tools"),
        ("openai", "tool_calls", [], "done"),
        ("openai", "content_filter", [RESTART], "refused"),
        ("openai", "function_call", [], "invalid"),
    ],
)
def test_stops_of_one_dialect(ask, provider, stop, calls, expected):
    reply = ask(provider, Say("text", calls, stop))
    assert (reply.stop, bool(reply.calls)) == (expected, expected == "tools")


def test_an_error_finish_is_transient(ask):
    with pytest.raises(ModelError) as raised:
        ask("openai", Say(calls=[RESTART], stop="error"))
    assert raised.value.fault == "transient"


@pytest.mark.parametrize(
    "written",
    [
        '{"a": ',
        "[1]",
        "null",
        '{"a": NaN}',
        '{"a": 1e999}',
        "{}{}",
        '{"a":' * 33 + "1" + "}" * 33,
        "[" * 50_000,
    ],
    ids=lambda written: written[:12],
)
def test_unreadable_arguments_become_an_error_that_can_be_replayed(ask, provider, written):
    reply = ask(provider, Say(calls=[Call("restart", written)]))
    assert reply.calls[0].error and reply.calls[0].arguments == {}
    ask(provider, Say("ok"), answered(reply))


def test_the_deepest_allowed_arguments_can_be_stored(ask, provider):
    reply = ask(provider, Say(calls=[Call("restart", '{"a":' * 32 + "1" + "}" * 32)]))
    assert not reply.calls[0].error
    assert Reply.model_validate_json(reply.model_dump_json()) == reply


def test_missing_malformed_and_used_ids_are_replaced(ask, provider):
    history = answered(ask(provider, Say(calls=[Call("restart", id="old")])))
    offered = ["new", "new", "old", "", "a.b:0", "x" * 41]
    reply = ask(provider, Say(calls=[Call("restart", id=call_id) for call_id in offered]), history)
    ids = [call.id for call in reply.calls]
    assert ids[0] == "new" and len(set(ids)) == 6 and not set(ids[1:]) & set(offered)
    ask(provider, Say("ok"), history + answered(reply)[1:])


@pytest.mark.parametrize("name", ["re.start", "", "x" * 200])
def test_an_impossible_name_is_reported_as_written_and_can_be_replayed(ask, provider, name):
    reply = ask(provider, Say(calls=[Call(name)]))
    assert reply.calls[0].name == name
    ask(provider, Say("ok"), answered(reply))


def test_lone_surrogates_are_cleaned_both_ways(ask, server, provider):
    reply = ask(provider, Say("a\ud800", [Call("restart", {"\udc00": "b\ud800"})]), [UserText("c\ud800")])
    assert (reply.text, reply.calls[0].arguments) == ("a\ufffd", {"\ufffd": "b\ufffd"})
    assert server.requests[-1].latest == "c\ufffd"


def test_a_split_surrogate_pair_and_a_line_separator_survive(ask):
    stream = chunks({"content": "a\u2028\ud83d"}, {"content": "\ude00"}, finish="stop")
    assert ask("openai", stream).text == "a\u2028\U0001f600"


def test_an_enormous_reply_is_not_kept(ask, provider):
    reply = ask(provider, Say("x" * 2_200_000, [RESTART]))
    assert (reply.stop, reply.text, reply.calls) == ("invalid", "", ())


def test_parallel_calls_at_one_index(ask):
    reply = ask(
        "openai", chunks(*(fragment(f'{{"n": {n}}}', "restart", index=0, id=f"c{n}") for n in (1, 2)))
    )
    assert [call.arguments for call in reply.calls] == [{"n": 1}, {"n": 2}]


def test_a_new_id_on_each_fragment_of_one_call(ask):
    reply = ask(
        "openai", chunks(fragment('{"n"', "restart", index=0, id="a"), fragment(": 1}", index=0, id="b"))
    )
    assert [(call.id, call.arguments) for call in reply.calls] == [("a", {"n": 1})]


def test_empty_reasoning_and_thought_signatures_are_kept(ask):
    extra = {"google": {"thought_signature": "sig"}}
    reply = ask("openai", chunks({"reasoning_content": ""}, fragment("{}", "restart", extra_content=extra)))
    assert reply.raw["reasoning_content"] == ""
    assert reply.raw["tool_calls"][0]["extra_content"] == extra
