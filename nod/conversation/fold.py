"""The fold: a conversation's events, taken in order, give its state. No I/O, no clock, no config."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from nod.conversation import events as e
from nod.conversation.calls import Approval, Call, Vote
from nod.conversation.posts import Post, Text
from nod.conversation.state import ROOT, Message, Pictured, State
from nod.conversation.turns import ToolResult, UserText
from nod.data import Json
from nod.masking import mask

FROZEN = "Nod is frozen: only read-only calls will start, anywhere, until an approver says /nod unfreeze."
UNFROZEN = "Nod is no longer frozen. Held calls go on."


def arrived(state: State, event: e.Arrival) -> None:
    if isinstance(event, e.Received) and not event.addressed:
        about_to_begin = any(
            isinstance(each, e.Received) and each.addressed for each in state.arrivals.values()
        )
        if not (state.current or about_to_begin):
            return  # outside a run, a plain reply is not for Nod
        if state.is_requester(event.user):
            state.from_requesters.add(event.id)
    state.arrivals[event.id] = event


def said(state: State, event: e.Said) -> None:
    received = state.arrivals.pop(event.of)
    assert isinstance(received, e.Received)
    place = received.place
    state.said_at.append(received.ts)
    if not place.thread:
        state.posts[ROOT] = Post(Text("request", event.text), place, event.person.id, state.length)
    # A worker may know secrets that the bot, which stored this, does not.
    state.inbox.append(
        Message(
            event.person,
            mask(event.text),
            place,
            state.length,
            received.at,
            mask(event.material),
            event.pictures,
        )
    )


def stopped(state: State, event: e.Stopped) -> None:
    if arrival := state.arrivals.pop(event.of, None):
        effect = "No further tool will start." if state.current else "Nothing was running."
        text = f"Stopped by {event.person.name}. {effect}"
        state.posts[str(state.length)] = Post(
            Text("notice", text), arrival.place, event.person.id, state.length
        )
    state.inbox = []
    if state.request:
        state.request.stopped_by = event.person
        for call in state.request.turn:
            call.innermost.stopped = True


def announced(state: State, event: e.Announced) -> None:
    del state.happenings[: event.count]


def dismissed(state: State, event: e.Dismissed) -> None:
    arrival = state.arrivals.pop(event.of)
    if event.answer:
        state.tell_privately(arrival, event.answer)


def switched(state: State, event: e.Switched) -> None:
    place = state.arrivals.pop(event.of).place
    text = Text("notice", f"{event.person.name}: {FROZEN if event.frozen else UNFROZEN}")
    state.posts[str(state.length)] = Post(text, place, event.person.id, state.length)


def redraw(state: State, event: e.Redraw) -> None:
    if post := state.posts.get(event.message):
        post.changed, post.redraws = state.length, post.redraws + 1


def heard(state: State, event: e.Heard) -> None:
    if event.prompt != state.prompt:
        state.drop_reasoning()
        state.prompt = event.prompt
    messages, state.inbox = state.inbox[: event.count], state.inbox[event.count :]
    if not state.request:
        state.begin(messages[0], event.hooked)
    for message in messages:
        state.history.append(message.turn)
        state.under_way.instruction = message
        state.under_way.people[message.person.id] = message.person


def retried(state: State, event: e.Retried) -> None:
    state.under_way.retries.append(event)
    if event.notice:
        state.show(Text("notice", event.notice))
    if event.cause == "correction":
        state.history.append(UserText(f"[Nod] {event.detail} Try again: call a tool, or answer."))
    elif event.cause == "pictures":
        note = "\n[Nod] The attached images are left out, because the model refused the request with them."
        state.history = [
            UserText(turn.text + note) if isinstance(turn, Pictured) else turn for turn in state.history
        ]
        state.drop_reasoning()
    elif event.cause == "reasoning":
        state.drop_reasoning()


def compacted(state: State, event: e.Compacted) -> None:
    state.history[: event.count] = [UserText(event.summary)]
    state.measured = (0, 0)
    state.drop_reasoning()


def ended(state: State, event: e.Ended) -> None:
    state.end("stopped" if state.stopping else "failed", Text("notice", event.text))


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


def asked(state: State, event: e.Asked) -> None:
    call, request = state.calls[event.call], state.under_way
    state.touch_cards(call)
    follows_edit = call.edits and not call.approval
    earlier = call.approval
    approval = call.approval = Approval(
        event, call, request.requesters(call), request.explanation, hooked=request.hooked
    )
    if earlier:
        state.note_card(earlier)
    call.held_by = ""
    if follows_edit:
        editor = call.edits[-1]
        seen = state.approvals[
            editor.tap.approval
        ].asked  # the editor has seen no other preview or definition
        unchanged = seen.preview == event.preview and seen.definition.same_as(event.definition)
        if unchanged and editor.person.among(approval.deciders) and not approval.objection(editor.person):
            approval.approvals.append(editor)
    state.approvals[event.id] = approval
    state.show(approval, event.id)


def previewing(state: State, event: e.Previewing) -> None:
    for id in event.calls:
        state.calls[id].dry_runs += 1


def previewed(state: State, event: e.Previewed) -> None:
    for id in event.calls:
        state.calls[id].dry_runs = 0


def vote_in(state: State, event: e.Voted) -> tuple[Approval, Vote]:
    tap = state.arrivals[event.of]
    assert isinstance(tap, e.Tapped)
    return state.approvals[tap.approval], Vote(event.person, tap)


def voted(state: State, event: e.Voted) -> None:
    approval, vote = vote_in(state, event)
    del state.arrivals[event.of]
    if refusal := approval.refusal(vote):
        state.tell_privately(vote.tap, refusal)
        return
    match vote.tap.action:
        case "approve":
            approval.approvals.append(vote)
        case "deny":
            approval.denial = vote
        case "edit":
            approval.edit = vote
    state.touch_cards(approval.call)
    state.note_card(approval)


def posted(state: State, event: e.Posted) -> None:
    state.approvals[event.approval].link = event.link
    state.note_card(state.approvals[event.approval])


def objected(state: State, event: e.Objected) -> None:
    state.calls[event.call].objection = event


def escalated(state: State, event: e.Escalated) -> None:
    approval = state.approvals[event.approval]
    approval.escalated = True
    state.note_card(approval)
    state.touch_cards(approval.call)


def edited(state: State, event: e.Edited) -> None:
    approval = state.approvals[event.approval]
    call, edit = approval.call, approval.edit
    assert edit
    state.touch_cards(call)
    if event.refusal:
        approval.edit = None
        state.tell_privately(edit.tap, f"Your edit was not accepted, and the card stands. {event.refusal}")
    else:
        call.edits.append(edit)
        call.arguments, call.approval = edit.tap.arguments, None
        state.note_card(approval)


def suspended(state: State, event: e.Suspended) -> None:
    call = state.calls[event.call]
    call.suspension = event
    if call.is_question:
        state.show(call, call.id)


def chose(state: State, event: e.Chose) -> None:
    tap = state.arrivals.pop(event.of)
    assert isinstance(tap, e.Tapped)
    call = state.calls[tap.approval]
    if call.answer or call.result:
        state.tell_privately(tap, "This question is already settled, so your tap changed nothing.")
        return
    assert call.suspension
    choice = call.suspension.choices[int(tap.note)]
    call.answer = e.Returned(call=call.id, ok=True, text=f"{event.person.name} chose: {choice}")
    state.under_way.bystanders.append(event.person)


def delegated(state: State, event: e.Delegated) -> None:
    state.parent = event
    state.inbox.append(Message(event.people[0], event.text, event.place, state.length, event.at))


def returned(state: State, event: e.Returned) -> None:
    state.calls[event.call].answer = event
    if state.request:
        state.request.cost.tokens += event.tokens
        state.request.deny(event.denied)


def aside(state: State, event: e.Aside) -> None:
    if state.set_aside(event.said):
        state.under_way.asides.append(UserText(f"[Nod] While the calls waited, you answered: {event.text}"))
        state.show(Text("answer", event.text))


FOLDS: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.Received: arrived,
    e.Tapped: arrived,
    e.Said: said,
    e.Dismissed: dismissed,
    e.Switched: switched,
    e.Redraw: redraw,
    e.Stopped: stopped,
    e.Announced: announced,
    e.Heard: heard,
    e.Retried: retried,
    e.Compacted: compacted,
    e.Ended: ended,
    e.Replied: replied,
    e.Commanded: commanded,
    e.Held: held,
    e.Started: started,
    e.Paused: paused,
    e.Finished: finished,
    e.Previewing: previewing,
    e.Previewed: previewed,
    e.Asked: asked,
    e.Voted: voted,
    e.Escalated: escalated,
    e.Edited: edited,
    e.Posted: posted,
    e.Objected: objected,
    e.Suspended: suspended,
    e.Chose: chose,
    e.Delegated: delegated,
    e.Returned: returned,
    e.Aside: aside,
}


def apply(state: State, event: e.Event) -> None:
    if request := state.request:
        request.cost.seconds[request.phase] += max(event.at - state.last_at, 0)
        request.cost.tokens += event.usage.total if isinstance(event, e.Spending) else 0
    state.length += 1
    state.last_at = event.at
    FOLDS[type(event)](state, event)


def fold(state: State, stored: Iterable[bytes]) -> State:
    for event in stored:
        apply(state, e.decode(event))
        state.size += len(event)
    return state
