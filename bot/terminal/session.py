"""One chat: follow the journals, show what happens, and ask the person whenever a run waits for them."""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from bot.terminal import views
from bot.terminal.frontend import TerminalFrontend
from bot.terminal.screen import Screen
from nod.conversation import events as e
from nod.conversation.calls import Approval, Call
from nod.conversation.fold import Fold
from nod.conversation.posts import Post
from nod.conversation.state import State
from nod.conversation.values import CallRef, File
from nod.errors import SetupError
from nod.store import blobs, journal, rates

LOOK_EVERY = 0.03
FAILED, INTERRUPTED = 1, 128 + signal.SIGINT
ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "": False}
HOLD_ANSWERS: dict[str, Literal["keep", "undo", "retry"]] = {
    "k": "keep",
    "keep": "keep",
    "u": "undo",
    "undo": "undo",
    "t": "retry",
    "try again": "retry",
}


class Session:
    def __init__(self, frontend: TerminalFrontend, check_worker: Callable[[], None]) -> None:
        self.frontend, self.store, self.check_worker = frontend, frontend.store, check_worker
        self.screen = Screen()
        self.id, self.fold = "", Fold()
        self.subagents: dict[str, Fold] = {}
        self.abandoned = ""  # the streamed text of an attempt that failed
        self.interrupted = self.stopping = False
        self.released: CallRef | None = None
        self.status = 0

    def converse(self) -> int:
        if self.screen.interactive:
            self.screen.show(
                "Type a request, or `help`. Ctrl-C stops a run, and at the prompt it leaves.", "cyan"
            )
        while (text := self.screen.ask("> ")) is not None and text.lower() not in ("exit", "quit"):
            if text:
                self.request(text)
        return 0

    def request(self, text: str) -> int:
        """See one request through, and return an exit status."""
        self.interrupted = self.stopping = False
        self.status = 0
        handler = signal.signal(signal.SIGINT, self._interrupt)
        try:
            self.id = self.frontend.say(self.id, text)
            while self._catch_up():
                self.check_worker()
                # this Redis is ours alone
                if cause := next(iter(journal.all_quarantined(self.store).values()), ""):
                    raise SetupError(f"I cannot go on with this conversation. {cause}")
                try:
                    self._attend()
                except KeyboardInterrupt:  # at a card or a question, or for the second time
                    if self.interrupted:
                        raise
                    self.interrupted = True
                time.sleep(LOOK_EVERY)
        finally:
            signal.signal(signal.SIGINT, handler)
            self.screen.end_stream()
        return INTERRUPTED if self.interrupted else self.status

    def _interrupt(self, *_: object) -> None:
        """Ctrl-C is only noted, so that it cannot cut an append in two. A second one leaves."""
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True

    def _stop(self) -> None:
        self.stopping = True
        self.frontend.tap(self.id, "stop")

    # What the person is shown

    def _catch_up(self) -> bool:
        """Returns False once the request has ended."""
        self._follow(self.id, self.fold)
        self._follow_subagents()
        state = self.fold.state
        thinking = state.request and not state.request.turn and not state.stopping
        if thinking and (text := self._streamed()) != self.abandoned:
            self.screen.stream(text)
        return bool(state.current)

    def _streamed(self) -> str:
        return rates.streamed(self.store, self.id, len(self.fold.history.turns))

    def _follow_subagents(self) -> None:
        for id, fold in self.subagents.items():
            self._follow(id, fold)

    def _follow(self, id: str, fold: Fold) -> None:
        for event in map(e.decode, journal.stored_events(self.store, id, fold.state.length)):
            known = len(fold.outbox.posts)
            ends = bool(fold.state.request) and fold.state.ends_request(event)
            fold.apply(event)
            self._show_event(fold.state, event, ends)
            for post in islice(fold.outbox.posts.values(), known, None):
                self._show_post(id, post)

    def _show_event(self, state: State, event: e.Event, ends: bool) -> None:
        screen, role = self.screen, f"[{state.parent.role}] " if state.parent else ""
        match event:
            case e.Replied() if not (state.parent or ends):
                screen.stream(event.reply.text)
                screen.end_stream()
            case e.Retried() if not state.parent:
                self.abandoned = self._streamed()
                screen.show(f"Trying the model again: {views.brief(event.detail)}", "yellow")
            case e.Started() if not ((call := state.calls[event.call]).checks or call.trial_of):
                screen.show(f"{role}{views.place_in_plan(call)}→ {views.call_line(call)}", "cyan")
            case e.Receipt():
                screen.show(views.receipt(state.approvals[event.id]), "cyan")
            case e.Checked():
                place = views.place_in_plan(state.calls[event.call])
                screen.show(f"{place}… not yet · {views.brief(event.text)}", "yellow")
            case e.Queued() | e.Deferred():  # The other obstacles have a notice.
                screen.show(role + views.waiting_line(state.calls[event.call], event), "yellow")
            case e.Suspended() if event.child:
                self.subagents[event.child] = Fold()
            case e.Finished() if not (call := state.calls[event.call]).trial_of:
                if call.child:
                    self._follow_subagents()  # its last calls come before its report
                line = views.outcome_line(call, event, with_text=not ends)
                screen.show(role + views.place_in_plan(call) + line, "green" if call.succeeded else "red")
        if ends and not state.parent:
            well = isinstance(event, e.Replied) or (isinstance(event, e.Finished) and event.outcome == "ok")
            self.status = 0 if well else FAILED

    def _show_post(self, id: str, post: Post) -> None:
        """A card or a question is drawn only when its turn comes to be answered."""
        match post.kind:
            case "answer":
                self.screen.stream(post.text)
                self.screen.end_stream()
            case "notice" | "private":
                self.screen.show("\n".join([post.text, *(item.text for item in post.items)]), "yellow")
            case "output":
                self.screen.show(post.text.rstrip("\n"))
            case "file" if post.file:
                self._save(id, post.file)
            case "file":
                result = self.subagents.get(id, self.fold).state.calls[post.text].result
                whole = blobs.output(self.store, id, post.text)
                text = whole.decode() if whole else result.text if result else ""
                self.screen.show(f"The whole output of {post.title}:\n{text}")

    def _save(self, id: str, file: File) -> None:
        try:
            path = Path(tempfile.mkdtemp(prefix="nod-file-")) / file.name
            path.write_bytes(blobs.content(self.store, id, file))
        except OSError as error:
            self.screen.show(f"Could not save {file.name}: {error}", "red")
        else:
            self.screen.show(f"Saved {path}", "cyan")

    # What the person is asked

    def _attend(self) -> None:
        if self.stopping or self.fold.state.stopping:
            return None
        if self.interrupted:
            self.screen.show("")  # past the terminal's ^C
            return self._stop()
        for id, state, call in self._calls_in_hand():
            if call.approval and call.approval.open:
                return self._decide(id, call.approval, state.parent.role if state.parent else "")
            if call.hold and call.hold.open:
                return self._decide_hold(id, call.hold)
            if call.is_question and not (call.answer or state.inbox):
                return self._answer(call)
            if call.queued and call.queued.holder.releasable:
                if self.released != call.queued.holder:  # a worker has yet to see that
                    return self._release(id, call.queued)
            elif isinstance(call.obstacle, e.Held):
                self.screen.show("Nobody else could end the freeze. Say `unfreeze`, and ask again.", "yellow")
                return self._stop()
        return None

    def _calls_in_hand(self) -> Iterator[tuple[str, State, Call]]:
        """One for each journal, so that nobody is asked about a call that is about to be withdrawn."""
        waited_for = [call.child for call in self.fold.state.calls.values() if call.child and not call.result]
        for id in (self.id, *waited_for):
            state = self.subagents.get(id, self.fold).state
            call = state.request and state.request.in_hand
            if call and not any(each.halts_turn for each in call.earlier):
                yield id, state, call

    def _decide(self, id: str, approval: Approval, role: str) -> None:
        self.screen.drop_typeahead()
        self.screen.show(views.card(approval, role), "yellow")
        while (word := (self.screen.ask("Approve? [y/N] ") or "").lower().rstrip(".!")) not in ANSWERS:
            if word == "stop":
                return self._stop()
            self.screen.show("Answer y or n.")
        return self.frontend.tap(id, "approve" if ANSWERS[word] else "deny", approval.asked.id)

    def _decide_hold(self, id: str, card: Approval) -> None:
        self.screen.drop_typeahead()
        self.screen.show(
            f"On hold: Nod cannot tell whether the change worked. {views.brief(card.asked.why)}", "yellow"
        )
        while (
            word := self.screen.ask("Keep, undo or try again? [k/u/t] ")
        ) is not None and word.lower() != "stop":
            if choice := HOLD_ANSWERS.get(word.lower().rstrip(".!")):
                return self.frontend.tap(id, choice, card.asked.id)
        return self._stop()

    def _release(self, id: str, queued: e.Queued) -> None:
        self.screen.drop_typeahead()
        self.screen.show(f"{queued.holder.tool} holds it, and may still be running.", "yellow")
        if not ANSWERS.get((self.screen.ask("Release the lock? [y/N] ") or "").lower().rstrip(".!")):
            return self._stop()
        self.released = queued.holder
        return self.frontend.tap(id, "release", queued.call)

    def _answer(self, call: Call) -> None:
        assert call.suspension
        self.screen.show(views.question(call.suspension), "yellow")
        choices = call.suspension.choices
        # A choice's own text goes before a number, since the choices may be numbers themselves.
        numbers = {str(n + 1): n for n in range(len(choices))}
        numbers |= {choice.strip().lower(): n for n, choice in enumerate(choices)}
        while (text := self.screen.ask("Your answer: ")) == "":
            pass
        if text is None:
            self._stop()
        elif text.lower() in numbers:
            self.frontend.tap(self.id, "choose", call.id, str(numbers[text.lower()]))
        else:
            self.frontend.say(self.id, text, addressed=False)
