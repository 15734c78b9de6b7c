"""`nod runs show`: each event in a few words."""

from typing import assert_never

from nod.audit.chain import iso
from nod.conversation import events as e
from nod.conversation.events import Event
from nod.conversation.state import State
from nod.conversation.values import Person
from nod.data import Json
from nod.terminal import as_json, show
from nod.terminal import as_json as quoted
from nod_cli.runs.stored import Stored, load, moment, resolve
from nod_cli.store import operator_store

LONGEST = 400  # characters of one event


def show_run(written: str, json: bool) -> None:
    with operator_store() as store:
        run = load(store, resolve(store, written))
    if json:
        more = {
            "subagents": run.subagents,
            "fault": run.fault or None,
            "events": list(map(_fields, run.events)),
        }
        print(as_json(run.summary() | more))
    else:
        _print_timeline(run)


def _fields(event: Event | bytes) -> Json:
    if isinstance(event, bytes):
        return {"type": "unreadable", "stored": event.decode(errors="replace")}
    return {"type": event.type, "time": iso(moment(event.at))} | event.model_dump(mode="json")


def _print_timeline(run: Stored) -> None:
    show("Conversation {id}: {status}, asked by {requester} in {channel}".format_map(run.summary()))
    if run.fault:
        show(run.fault)
    if run.quarantined:
        show(f"Set aside. {run.quarantined}")
    narrator, day, before = Narrator(run.state), None, None
    for event in run.events:
        if isinstance(event, bytes):
            show(f"{'':22}{'unreadable':<11}{_shortened(event.decode(errors='replace'))}")
            continue
        when = moment(event.at)
        if day != when.date():
            show()
            show(f"{(day := when.date())} (UTC)")
        gap = "" if before is None else f"+{duration(event.at - before)}"
        show(f"{when:%H:%M:%S}  {gap:>10}  {event.type:<11}{_shortened(narrator.tell(event))}")
        before = event.at


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}… (--json has it all)"


class Narrator:
    """Takes a journal's events in order, even those of one that could be folded only in part."""

    def __init__(self, state: State) -> None:
        self.taps: dict[str, e.Tapped] = {}
        self.asked: dict[str, e.Asked] = {}
        self.began: dict[str, float] = {}
        self.tools = {id: call.name for id, call in state.calls.items()}

    def tell(self, event: e.Event) -> str:
        match event:
            case e.Received():
                files = f", with {len(event.files)} file(s)" if event.files else ""
                return f"from {event.user} in {event.place.channel}{files}: {quoted(event.text)}"
            case e.Tapped():
                self.taps[event.id] = event
                return f"{event.user} tapped {event.action}{_quote(event.arguments or event.note)}"
            case e.Said():
                return f"{_who(event.person)}: {quoted(event.text)}"
            case e.Voted():
                if (tap := self.taps.get(event.of)) and (card := self.asked.get(tap.approval)):
                    waited = duration(tap.at - card.at)
                    vote = f"{_who(event.person)} voted to {tap.action} card {card.id}"
                    return f"{vote}, after {waited}{_quote(event.refusal)}"
                return f"{_who(event.person)} voted"
            case e.Reviewed():
                return f"{_who(event.person)} was shown the whole call"
            case e.UndoRequested():
                return f"{_who(event.person)} asked to undo the plan on card {event.undoes}{_quote(event.journal)}"
            case e.Revoked() | e.Acknowledged() | e.Investigated() | e.Owned() | e.SilenceRequested():
                return f"by {_who(event.person)}"
            case e.Rated():
                return f"{'right' if event.right else 'wrong'}, says {_who(event.person)}"
            case e.Released():
                return f"the lock {quoted(event.lock)}, by {_who(event.person)}"
            case e.Removed():
                return f"the {event.item.kind} {quoted(event.item.text)}, by {_who(event.person)}"
            case e.HandledByBot():
                return f"not passed on to the model{_quote(event.answer)}"
            case e.FreezeChanged():
                return f"{_who(event.person)} turned the freeze {'on' if event.frozen else 'off'}"
            case e.Stopped():
                return f"by {_who(event.person)}"
            case e.Chose():
                return f"{_who(event.person)} picked an answer"
            case e.Posted():
                return f"card {event.approval} is at {event.link}"
            case e.Redraw():
                return f"message {event.message} is drawn again"
            case e.Commanded():
                return f"{event.tool} {quoted(event.arguments)}{_quote(event.unreadable)}"
            case e.Previewing():
                return f"dry run of {', '.join(map(self._call, event.calls))}"
            case e.Previewed():
                return "the dry run has ended"
            case e.Asked():
                self.asked[event.id] = event
                terms = f"{event.terms.quorum} of {', '.join(event.terms.approvers)}"
                call = f"{self._call(event.call)} {quoted(event.arguments)}"
                return f"card {event.id} needs {terms} for {call}{_quote(event.why)}"
            case e.Escalated():
                return f"card {event.approval} goes to more approvers"
            case e.Edited():
                verdict = "refused" if event.refusal else "accepted"
                return f"the edit of card {event.approval} is {verdict}{_quote(event.refusal)}"
            case e.Held():
                return f"{self._call(event.call)} waits for the end of {event.by}'s freeze"
            case e.Started():
                self.began.setdefault(event.call, event.at)
                approved = (
                    f", approved on card {event.permit.approval}"
                    if event.permit and event.permit.approval
                    else ""
                )
                return (
                    self._call(event.call) + (f", under rule {event.rule}" if event.rule else "") + approved
                )
            case e.Paused():
                return f"{self._call(event.call)} calls {event.tool} {quoted(event.arguments)}"
            case e.Finished():
                return f"{self._call(event.call)}: {event.outcome}{self._took(event)}{_quote(event.text)}"
            case e.Objected():
                return f"a hook says {event.action} to {self._call(event.call)}{_quote(event.reason)}"
            case e.Deferred():
                return f"{self._call(event.call)} is left to a worker that has its tool"
            case e.Stalled(on="slack"):
                return f"{self._call(event.call)} waits for the bot or for Slack"
            case e.Stalled():
                return f"{self._call(event.call)} waits for Redis's replicas"
            case e.Announced():
                return f"the hooks were told of {event.count} event(s)"
            case e.Suspended():
                self.began.setdefault(event.call, event.at)
                if event.child:
                    cause = f"subagent {event.child} ({event.role})"
                else:
                    cause = "an answer" if event.text else duration(event.until - event.at)
                return f"{self._call(event.call)} waits for {cause}{_quote(event.text)}"
            case e.Delegated():
                return f"by conversation {event.conversation}, to {event.role}: {quoted(event.text)}"
            case e.SubagentDenied():
                return f"{event.call.tool} {quoted(event.call.arguments)}"
            case e.Returned():
                how = "reported" if event.ok else "failed"
                return (
                    f"the subagent of {self._call(event.call)} {how}{self._took(event)}{_quote(event.text)}"
                )
            case e.Restored():
                return "from a backup: the cards and grants above are void"
            case e.Planned():
                return f"{self._call(event.call)} has {len(event.steps)} step(s): {quoted(event.title)}"
            case e.Unverified():
                return "Slack does not answer, so the latest message or tap waits"
            case e.Reverifying():
                return "a call waits until its requesters have been verified again"
            case e.Reverified():
                barred = (f"{_who(each)} is barred" for each in event.barred)
                return ", ".join([*map(_who, event.people), *barred])
            case e.Probing():
                return f"the checks of {self._call(event.call)} are tried beforehand"
            case e.UndoChanged():
                return f"{self._call(event.call)} now has the undo {quoted(event.undo and event.undo.model_dump())}"
            case e.OnHold():
                return f"card {event.id} asks what becomes of {self._call(event.call)}{_quote(event.why)}"
            case e.HoldDecided():
                return (
                    f"{_who(event.person)} chose {tap.action if (tap := self.taps.get(event.of)) else 'one'}"
                )
            case e.UndoEnded():
                return f"the undo of the plan on card {event.undoes}{_quote(event.text)}"
            case e.UndoLapsed():
                return f"card {event.undoes} no longer offers Undo"
            case e.Checked():
                return f"{self._call(event.call)} has not passed yet{_quote(event.text)}"
            case e.Covered():
                return (
                    f"call {event.name}, by the grant on card {event.approval}: {event.outcome or 'started'}"
                )
            case e.Lapsed():
                return f"the grant on card {event.approval}: {event.why}"
            case e.Cleared():
                return f"{self._call(event.call)} is allowed, and waits for the client to start it"
            case e.Queued():
                return f"{self._call(event.call)} waits for the lock {quoted(event.lock)} of {event.holder.conversation}"
            case e.Called(client=client, call=wanted):
                return f"by {client.name}: {wanted.tool}, to be run by {client.run_by}{_quote(client.reason)}"
            case e.Claimed():
                return f"the client is ready to start, with the nonce {quoted(event.nonce)}"
            case e.Reported():
                return f"by {event.client}: {event.outcome}{_quote(event.text)}"
            case e.Withdrawn():
                return f"because {event.client} no longer waits" if event.abandoned else f"by {event.client}"
            case e.Triggered():
                return f"by {event.trigger}: {quoted(event.title)}" + (
                    f", and only listed{_quote(event.held)}" if event.held else ""
                )
            case e.Updated() if event.muted:
                return "a silence was made" if event.muted.seconds else "a silence may have been lifted"
            case e.Updated() if event.silence or event.unmuted:
                return "its silence has ended" if event.unmuted else "a tap on Silence did not mute it"
            case e.Updated() if event.labels is not None:
                return "the labels that its alerts share have changed"
            case e.Updated():
                counts = {
                    "new": event.alerts,
                    "firing": event.heard,
                    "resolved": event.resolved,
                    "stale": event.stale,
                }
                told = ", ".join(f"{len(alerts)} {words}" for words, alerts in counts.items() if alerts)
                return told or f"{event.count} alert(s) firing"
            case e.Admitted():
                return "there is room for its run"
            case e.Paged():
                return f"tier {event.tier + 1}: {', '.join(event.to) or 'nobody'}{_quote(event.why)}"
            case e.SubagentAsked():
                return f"a card of {self._call(event.call)} waits"
            case e.Resolved():
                return "the subagents are told" if event.relayed else "the alert is over"
            case e.Listed():
                return f"{event.conversation} is {event.status}{_quote(event.title)}"
            case e.Heard():
                return f"the model gets {event.count} message(s)"
            case e.Replied():
                reply = event.reply
                calls = "".join(f", calls {call.name} {quoted(call.arguments)}" for call in reply.calls)
                end = "" if reply.stop in ("tools", "done") else f", {reply.stop}"
                return f"{event.usage.total} tokens{end}{calls}{_quote(reply.text or reply.detail)}"
            case e.SideAnswer():
                return f"answered while a call waits{_quote(event.text)}"
            case e.SideCallsRequested():
                return "to answer while a call waits" + "".join(
                    f", calls {c.name} {quoted(c.arguments)}" for c in event.reply.calls
                )
            case e.Retried():
                return f"{event.cause}{_quote(event.detail or event.notice)}"
            case e.Compacted():
                return f"{event.count} turn(s) become a summary{_quote(event.summary)}"
            case e.Ended():
                return quoted(event.text)
            case e.Skipped():
                return f"by {event.trigger}{_quote(event.text)}"
            case e.SubagentUndoing():
                return f"{event.journal} has {'ended' if event.ended else 'begun'}"
            case e.Prepared():
                return f"Nod's own {event.purpose}" + "".join(
                    f", calls {each.tool} {quoted(each.arguments)}" for each in event.calls
                )
            case e.Receipt():
                return f"{self._call(event.call)} is shown in the thread, with no card"
            case e.Drafted():
                return f"{event.person.name} gets {event.file.title}"
            case e.TrustChanged():
                return quoted(event.text)
        assert_never(event)

    def _call(self, id: str) -> str:
        return f"{self.tools[id]} (call {id})" if id in self.tools else f"call {id}"

    def _took(self, event: e.Finished | e.Returned) -> str:
        return f" in {duration(event.at - self.began[event.call])}" if event.call in self.began else ""


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0):.2f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"


def _who(person: Person) -> str:
    return f"{person.name} ({person.id})" if person.name else person.id


def _quote(text: object) -> str:
    return f": {quoted(text)}" if text else ""
