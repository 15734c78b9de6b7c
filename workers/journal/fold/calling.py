"""Calls, from the reply that asks for them to the results that the model reads."""

import json

from workers.base import Json
from workers.journal import events as e
from workers.journal.calls import Call
from workers.journal.posts import Text
from workers.journal.state import State
from workers.models.types import ToolResult, UserText

CUT_OFF = "(This answer was cut off at the model's output limit. Ask me to go on.)"


def replied(state: State, event: e.Replied) -> None:
    reply, request = event.reply, state.under_way
    request.retries = []
    request.explanation = reply.text
    if reply.raw is None:
        state.drop_reasoning()
    state.history.append(reply)
    if reply.usage.input:
        state.measured = (reply.usage.total, len(state.history))
    for wanted in reply.calls:
        add_call(state, request.turn, wanted.name, wanted.arguments, wanted.error).provider_id = wanted.id
    if reply.stop in ("done", "cut"):
        text = reply.text + (f"\n\n{CUT_OFF}" if reply.stop == "cut" else "")
        state.end("answered", Text("answer", text, cost=request.cost if request.calls else None))


def commanded(state: State, event: e.Commanded) -> None:
    state.begin(state.inbox.pop(0), event.hooked, direct=True)
    add_call(state, state.under_way.turn, event.tool, event.arguments, event.unreadable)


def paused(state: State, event: e.Paused) -> None:
    script = state.calls[event.call]
    script.inner = add_call(state, [], event.tool, event.arguments)
    script.inner.outer = script
    script.outermost.made.append(script.inner)


def add_call(state: State, turn: list[Call], name: str, arguments: Json, unreadable: str = "") -> Call:
    call = Call(
        f"{state.length}.{len(turn)}", name, arguments, turn, unreadable=unreadable, proposed=arguments
    )
    state.calls[call.id] = call
    state.under_way.calls.append(call)
    turn.append(call)
    return call


def held(state: State, event: e.Held) -> None:
    call = state.calls[event.call]
    call.held_by = event.by
    state.touch_cards(call)
    if not call.approval:
        state.show(
            Text("notice", f"{call.name} is held, because Nod is frozen. It goes on after /nod unfreeze.")
        )


def started(state: State, event: e.Started) -> None:
    call = state.calls[event.call]
    call.starts.append(event)
    call.held_by = ""
    state.touch_cards(call)


def finished(state: State, event: e.Finished) -> None:
    call, request = state.calls[event.call], state.under_way
    call.result = event
    state.touch_cards(call)
    remember_outcome(state, call, event)
    typed = request.direct and not call.outer
    if shared := event.shares or (call.id if typed and event.cut else ""):
        state.show(Text("file", shared, title=state.calls[shared].name), f"{state.length}-file")
    if typed:
        record = f"[Nod] That was a typed call, made without you. Its result: {told(call)}"
        state.history += [request.instruction.turn, UserText(record), *request.asides]
        state.end(event.outcome, Text("output", event.text, title=f"{call.name}: {event.outcome}"))
        return
    if event.outcome == "unknown" and not call.made:
        state.show(Text("notice", f"{call.name}: {event.text}"))
    if all(each.result for each in request.turn):
        state.history += [
            ToolResult(each.provider_id, told(each), not each.succeeded) for each in request.turn
        ]
        state.history += request.asides
        request.people |= {person.id: person for person in request.bystanders}
        request.turn, request.asides, request.bystanders = [], [], []


def remember_outcome(state: State, call: Call, event: e.Finished) -> None:
    request = state.under_way
    if call.approval:
        state.note_card(call.approval)
    if call.is_question:
        state.posts[call.id].changed = state.length
        state.set_aside(event.said)
    if request.hooked and call.starts:
        state.happenings.append(
            ("after_tool", request.details(call) | {"outcome": event.outcome, "result": event.text})
        )
    if event.outcome == "denied":
        request.deny(e.Denial(tool=call.name, arguments=each) for each in (call.arguments, call.proposed))
    if not call.outer and event.outcome != "withdrawn" and (request.failures or not call.succeeded):
        same = json.dumps([call.name, call.proposed], sort_keys=True)
        request.failures[same] = 0 if call.succeeded else request.failures[same] + 1


def told(call: Call) -> str:
    assert call.result
    edits = (
        f"[Nod] {each.edits[-1].person.name} edited the call of {each.name}. "
        f"Its arguments were {json.dumps(each.arguments, ensure_ascii=False)}.\n"
        for each in (call, *call.made)
        if each.edits
    )
    return "".join(edits) + call.result.text
