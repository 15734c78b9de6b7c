"""The audit trail's records of an event. They must make sense after the conversation is gone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, get_args

from nod.conversation import events as e
from nod.conversation.alerts import names_of
from nod.conversation.calls import Call
from nod.conversation.incidents import conclusion_in
from nod.conversation.origin import SLACK, Origin
from nod.conversation.state import State
from nod.conversation.values import ChannelItem, Facts, Permit, Person, Place, Terms
from nod.data import Json

LONGEST_TEXT, MOST_ALERTS = 2000, 20
# Their records tell the report what later ones will hold.
BEGINNINGS = (e.Said, e.Triggered, e.SilenceRequested)


def audit_records(state: State, event: e.Event) -> Iterable[Json]:
    """An event that is in neither table is recorded whole."""
    made = list(usage_of(state, event)) if state.request and state.ends_request(event) else []
    if records := RECORDS.get(type(event)):
        made += records(state, event)
    elif not isinstance(event, NOT_AUDITED):
        made += [{"kind": event.type} | event.model_dump(mode="json", exclude={"type", "at"})]
    if not made:
        return ()
    place, parent = place_of(state, event), state.parent
    shared: Json = {
        "name": event.person.name if isinstance(event, e.Verified) else "",
        "thread": thread_link(place.channel, place.thread) if place and place.thread else "",
        "parent": parent.conversation if parent else "",
    }
    shared |= {"format": e.FORMAT_VERSION} if isinstance(event, BEGINNINGS) else {}
    return [record | {name: value for name, value in shared.items() if value} for record in made]


def place_of(state: State, event: e.Event) -> Place | None:
    """It is the request's place, since a card may be tapped in another channel."""
    arrival = state.arrivals.get(event.of) if isinstance(event, e.Verified | e.HandledByBot) else None
    if isinstance(arrival, e.Tapped) and (approval := state.approvals.get(arrival.approval)):
        return approval.place
    source = arrival or state.current or state.parent
    return source.place if source else None


def thread_link(channel: str, ts: str) -> str:
    """The link works without a workspace's name, which only the bot could look up."""
    return f"https://slack.com/archives/{channel}/p{ts.replace('.', '')}"


def said(state: State, event: e.Said) -> Iterator[Json]:
    channel = state.arrivals[event.of].place.channel
    yield {
        "kind": "request",
        "person": event.person.id,
        "channel": channel,
        "text": event.text[:LONGEST_TEXT],
    }


def triggered(_: State, event: e.Triggered) -> Iterator[Json]:
    origin, place = Origin.trigger(event.trigger), event.place
    where = {"channel": place.channel, "thread": place.thread and thread_link(place.channel, place.thread)}
    yield {
        "kind": "trigger",
        "person": origin,
        "origin": origin,
        **where,
        "text": event.title,
        "reason": event.held,
        "scheduled": event.scheduled or None,
        "alerts": tuple(names_of(event.alerts)[:MOST_ALERTS]),
    }


def joined(_: State, event: e.Updated) -> Iterator[Json]:
    """An alert that only repeats is left out."""
    if event.material and (names := names_of(event.alerts)):
        yield {"kind": "joined", "alerts": names[:MOST_ALERTS]}


def usage_of(state: State, last: e.Event) -> Iterator[Json]:
    """Yields what each model's replies in a request took, and none of their words."""
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in (*state.under_way.cost.replies, *([last.usage] if isinstance(last, e.Spending) else [])):
        if each.model:
            used[each.model].update(
                each.model_dump(exclude={"model"}), replies=1, uncounted=int(not each.total)
            )
    conclusion = state.incident and (conclusion_in(state.request, last, 0) or state.incident.conclusion)
    noise = {"noise": conclusion.noise} if conclusion else {}
    return ({"kind": "usage", "model": model, **+counts, **noise} for model, counts in used.items())


def rated(_: State, event: e.Rated) -> Iterator[Json]:
    decision = "right" if event.right else "wrong"
    yield {"kind": "rating", "person": event.person.id, "conclusion": event.conclusion, "decision": decision}


def called(_: State, event: e.Called) -> Iterator[Json]:
    client, origin = event.client, Origin.client(event.client.name)
    asked = {"tool": event.call.tool, "run_by": client.run_by, "text": client.reason}
    yield {"kind": "request", "person": origin, "origin": origin, "channel": event.place.channel, **asked}


def dismissed(state: State, event: e.HandledByBot) -> Iterator[Json]:
    if isinstance(tap := state.arrivals[event.of], e.Tapped):
        tool = state.approvals[tap.approval].call.name if tap.approval in state.approvals else ""
        yield {"kind": "refused_tap", "tool": tool, **tapped(tap), "reason": event.answer}


def voted(state: State, event: e.Voted | e.Reviewed) -> Iterator[Json]:
    approval, vote = state.vote_in(event)
    refusal = event.refusal if isinstance(event, e.Voted) else ""
    kind = (
        "refused_tap"
        if refusal
        else vote.tap.action
        if vote.tap.action in ("edit", "review", "break_glass")
        else "vote"
    )
    approves = {"approves": True} if isinstance(event, e.Voted) and event.approves else {}
    yield {"kind": kind, **about(state, approval.call), **tapped(vote.tap), "reason": refusal, **approves}
    if isinstance(event, e.Voted) and event.grants and (terms := approval.terms.grant):
        scope = {"arguments": approval.call.arguments, "grant": terms.model_dump(exclude={"rule"})}
        yield {"kind": "grant", **about(state, approval.call), **tapped(vote.tap), **scope}


def on_card(
    state: State, event: e.UndoRequested | e.HoldDecided | e.Drafted | e.Revoked | e.Acknowledged
) -> Iterator[Json]:
    approval, vote = state.vote_in(event)
    yield {"kind": vote.tap.action, **about(state, approval.call), **tapped(vote.tap)}


def released(state: State, event: e.Released) -> Iterator[Json]:
    holder = f"{event.holder.conversation}:{event.holder.call}"
    yield {
        "kind": "release",
        "person": event.person.id,
        "tool": event.holder.tool,
        "lock": event.lock,
        "held_by": holder,
    }


def edited(state: State, event: e.Edited) -> Iterator[Json]:
    approval = state.approvals[event.approval]
    if event.refusal and approval.edit:
        refused = {**tapped(approval.edit.tap), "name": approval.edit.person.name, "reason": event.refusal}
        yield {"kind": "refused_tap", **about(state, approval.call), **refused}


def escalated(state: State, event: e.Escalated) -> Iterator[Json]:
    yield {
        "kind": "escalation",
        **about(state, state.approvals[event.approval].call),
        "approval": event.approval,
    }


def asked(state: State, event: e.Asked) -> Iterator[Json]:
    yield judged(state, state.calls[event.call], "ask", event.terms.rule) | {
        "approval": event.id,
        "reason": event.why,
        "demands": demands((event.terms, *event.also)),
    }

    for step in event.steps:
        yield judged(state, state.calls[step.call], "ask" if step.asks else "allow", step.rule) | {
            "approval": event.id
        }


def started(state: State, event: e.Started) -> Iterator[Json]:
    call = state.calls[event.call]
    permit = event.permit or Permit(kind="rule")
    start: Json = {"kind": "start", "permit": permit.kind, "approval": permit.approval, "locks": permit.locks}
    start |= {"nonce": event.nonce, "plan": True if call.plan else None}
    if card := state.approvals.get(permit.approval):  # a subagent's grant is in its parent's journal
        start["approved_by"] = [vote.person.id for vote in card.approved_by]
    if permit.kind in ("rule", "grant"):  # no card has recorded its verdict
        yield judged(state, call, "allow" if permit.kind == "rule" else "ask", event.rule) | start
    else:
        yield {**start, **about(state, call), "arguments": call.arguments}


def finished(state: State, event: e.Finished) -> Iterator[Json]:
    call = state.calls[event.call]
    if event.rule is not None:
        verdict = "invalid" if event.outcome == "invalid" else "deny"
        yield judged(state, call, verdict, event.rule) | {"reason": event.text[:LONGEST_TEXT]}
    if event.keeps:
        yield {"kind": event.keeps.kind, **about(state, call), **kept(event.keeps)}
    yield {
        "kind": "outcome",
        **about(state, call),
        "outcome": event.outcome,
        "verified": event.verified or None,
    }


def kept(item: ChannelItem) -> Json:
    return {"item": item.id} | item.model_dump(include={"channel", "text", "cron", "timezone"})


def removed(item: ChannelItem, by: str) -> Json:
    return {"kind": f"{item.kind}_removed", "person": by, **kept(item)}


RECORDS: dict[type, Callable[[State, Any], Iterable[Json]]] = {
    e.Said: said,
    e.Stopped: lambda _, event: [{"kind": "stop", "person": event.person.id}],
    e.FreezeChanged: lambda _, event: [
        {"kind": "freeze" if event.frozen else "unfreeze", "person": event.person.id}
    ],
    e.HandledByBot: dismissed,
    e.Voted: voted,
    e.Reviewed: voted,
    e.Edited: edited,
    e.Escalated: escalated,
    e.UndoRequested: on_card,
    e.HoldDecided: on_card,
    e.OnHold: lambda state, event: [
        {"kind": "hold", **about(state, state.calls[event.call]), "approval": event.id, "reason": event.why}
    ],
    e.Drafted: on_card,
    e.TrustChanged: lambda _, event: [
        {"kind": "trust", "runbook": event.runbook, "channel": event.place.channel, "text": event.text}
    ],
    e.Revoked: on_card,
    e.Acknowledged: on_card,
    e.Released: released,
    e.Removed: lambda _, event: [removed(event.item, event.person.id)],
    e.Skipped: lambda _, event: [
        {"kind": "skipped", "person": Origin.trigger(event.trigger), "reason": event.text}
    ],
    e.Lapsed: lambda _, event: [{"kind": "grant_ended", "approval": event.approval, "reason": event.why}],
    e.Reverified: lambda _, event: [{"kind": "barred", "person": each.id} for each in event.barred],
    e.Restored: lambda *_: [{"kind": "restored"}],
    e.Called: called,
    e.Reported: lambda _, event: [
        {"kind": "finish", "person": Origin.client(event.client), "outcome": event.outcome}
        | ({"reason": event.text} if event.handed_over else {})
    ],
    e.Withdrawn: lambda _, event: [
        {"kind": "withdraw", "person": Origin.client(event.client)}
        | ({"reason": event.text} if event.abandoned else {})
    ],
    e.Triggered: triggered,
    e.Resolved: lambda _, event: () if event.relayed else [{"kind": "resolved"}],
    e.Investigated: lambda _, event: [
        {"kind": "investigate", "person": event.person.id, "name": event.person.name}
    ],
    e.Admitted: lambda *_: [{"kind": "investigate"}],
    e.Paged: lambda _, event: [{"kind": "paged", "text": " ".join(event.to), "reason": event.why}],
    e.Owned: lambda _, event: [{"kind": "owned", "person": event.person.id}],
    e.SilenceRequested: lambda _, event: [
        {"kind": "request", "person": event.person.id, "channel": event.place.channel, "text": "Silence"}
    ],
    e.Updated: joined,
    e.Rated: rated,
    e.Asked: asked,
    e.Started: started,
    e.Finished: finished,
}
NOT_AUDITED = (
    *(e.Received, e.Tapped),  # until they are verified
    *(e.Heard, *get_args(e.Spending)),  # The request has a record, and so has its usage.
    *(
        e.Commanded,
        e.Prepared,
        e.Receipt,
        e.Paused,
        e.Objected,
        e.Held,
        e.Deferred,
        e.Stalled,
        e.Previewing,
        e.Previewed,
    ),  # the call's own records follow
    *(
        e.Suspended,
        e.Chose,
        e.Delegated,
        e.SubagentDenied,
        e.SubagentUndoing,
        e.Returned,
    ),  # likewise, and who answered is among the requesters
    *(
        e.Planned,
        e.Probing,
        e.UndoChanged,
        e.Checked,
        e.Covered,
        e.Queued,
    ),  # each start and outcome has its own record
    *(e.Cleared, e.Claimed),  # the start names the nonce
    e.Listed,  # counts
    e.Reverifying,  # Each verdict's record has the groups that it was given.
    e.SubagentAsked,  # its card has a record
    *(e.Posted, e.Redraw, e.Unverified, e.Announced, e.UndoEnded, e.UndoLapsed),  # bookkeeping
)


def about(state: State, call: Call) -> Json:
    request = state.request
    asked = request and ((call.for_side_question and request.asker) or request.instruction)
    requester = asked.person.id if asked else ""
    step_of = call.outer.id if call.outer and call.outer.plan else ""
    plan = call.plan or call.of_plan
    runbook = plan.runbook if plan else ""
    return {"person": requester, "tool": call.name, "call": call.id, "step_of": step_of, "runbook": runbook}


def tapped(tap: e.Tapped) -> Json:
    edit = {"arguments": tap.arguments} if tap.action == "edit" else {}
    return {"person": tap.user, "approval": tap.approval, "decision": tap.action, "note": tap.note, **edit}


def judged(state: State, call: Call, verdict: str, rule: int) -> Json:
    """The record has the facts, so that the call can be judged again under other rules. The time is the record's own."""
    facts = state.under_way.facts(call, 0)
    person, *others = facts.requesters
    objections = (each.objection for each in (call, *(call.plan.calls if call.plan else ())))
    return about(state, call) | {
        "kind": "verdict",
        "verdict": verdict,
        "rule": rule,
        "hook": max((each.action for each in objections if each), default=""),  # "deny" before "ask"
        "arguments": facts.arguments,
        "channel": facts.channel,
        "origin": "" if facts.origin == SLACK else facts.origin,
        "sources": facts.sources,
        "alert": facts.alert or None,
        "unknown": facts.unknown,
        "plan": True if call.plan else None,  # its steps have verdicts of their own
        "groups": person.groups,
        "not_in": person.not_in,
        "also_requested_by": tuple(other.model_dump(exclude_defaults=True) for other in others),
    }


def demands(all_terms: Iterable[Terms]) -> list[Json]:
    """Whose votes a card needs."""
    return [
        {
            "quorum": terms.quorum,
            "approvers": sorted(set(terms.approvers)),
            "self_approve": terms.self_approve,
        }
        for terms in all_terms
    ]


def recorded_facts(record: Json, at: float) -> Facts:
    person = Person(
        id=record.get("person", ""), groups=record.get("groups", ()), not_in=record.get("not_in", ())
    )
    return Facts(
        tool=record["tool"],
        arguments=record.get("arguments") or {},
        requesters=(person, *record.get("also_requested_by", ())),
        channel=record.get("channel", ""),
        origin=record.get("origin", SLACK),
        at=at,
        sources=record.get("sources", ()),
        runbook=record.get("runbook", "") if record.get("step_of") else "",
        alert=record.get("alert") or {},
        unknown=record.get("unknown", ()),
    )
