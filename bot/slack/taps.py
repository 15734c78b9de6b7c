"""Taps on cards, and the modals that they open. Each is stored before Slack is acknowledged."""

import html
import re
import time
from contextlib import suppress
from typing import Any

from slack_bolt import Ack, App, Respond
from slack_sdk import WebClient

from bot.slack.api import SlackRetryable
from bot.slack.directory import Directory
from bot.slack.views.blocks import (
    ACKNOWLEDGE,
    APPROVE,
    BREAK_GLASS,
    CHOOSE,
    DENY,
    EDIT,
    GRANT,
    INVESTIGATE,
    KEEP,
    MENU,
    NOTE,
    RELEASE,
    REMOVE,
    RETRY,
    REVIEW,
    REVOKE,
    RIGHT,
    SAVE,
    SILENCE,
    STOP,
    UNDO,
    WRONG,
    CardRef,
    as_button,
)
from bot.slack.views.modals import (
    edit_may_vote,
    edit_modal,
    edited_arguments,
    field_at_fault,
    glass_modal,
    note_modal,
    notice_modal,
    review_modal,
    review_pages,
    typed_in,
)
from nod.conversation.calls import Approval, Status, Vote
from nod.conversation.events import Action, Tapped
from nod.conversation.subagents import run_of
from nod.conversation.values import Place
from nod.data import TOO_DEEP, Json, too_deep
from nod.errors import NotServed, StoreUnavailable
from nod.masking import mask
from nod.policy.votes import Ballot, may_break_glass, why_refused
from nod.store import journal
from nod.store.commit import receive
from nod.store.connection import Store
from nod.text import shorten

GONE = "This conversation has been removed, so your tap changed nothing."
MODALS = {REVIEW: review_modal, NOTE: note_modal, EDIT: edit_modal, BREAK_GLASS: glass_modal}
EDIT_PATIENCE = 1.5  # of the three seconds in which Slack wants its answer


class CardListeners:
    def __init__(self, store: Store, directory: Directory) -> None:
        self.store, self.directory = store, directory

    def register(self, app: App) -> None:
        for action in (
            APPROVE,
            INVESTIGATE,
            SILENCE,
            RIGHT,
            WRONG,
            DENY,
            STOP,
            GRANT,
            REVOKE,
            UNDO,
            KEEP,
            RETRY,
            SAVE,
            RELEASE,
            ACKNOWLEDGE,
            re.compile(f"{CHOOSE}-"),
        ):
            app.action(action)(self.tap)
        app.action(REMOVE)(self.tap)
        for kind in MODALS:
            app.action(kind)(self.open_modal)
            app.view(kind)(self.submit)
        app.action(MENU)(self.choose_from_menu)

    def choose_from_menu(
        self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond
    ) -> None:
        button = as_button(action)
        if button["action_id"] in MODALS:
            self.open_modal(ack, body, button, client, respond)
        else:
            self.tap(ack, body, button, respond)

    def tap(self, ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        kind, _, choice = action["action_id"].partition("-")
        card = CardRef.tapped(body, action)
        if kind == STOP and card.approval:
            state = journal.read(self.store, card.conversation).state
            run, call = run_of(card.conversation, state, state.approvals.get(card.approval))
            card = CardRef(conversation=run, approval=call, place=card.place)
        if kind == SILENCE:  # Its call is shown under the message, which may have no thread yet.
            place = Place(channel=card.place.channel, thread=card.place.thread or body["message"]["ts"])
            card = card.model_copy(update={"place": place})
        if not self._store_tap(body, card, action=kind, note=choice):
            tell(respond, GONE)
        ack()

    def open_modal(self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond) -> None:
        """This is not left to a job, because the trigger that opens a modal lasts three seconds."""
        card = CardRef.tapped(body, action)
        approval, served, kind = (
            self._approval(card),
            self.directory.is_served(body["user"]["id"]),
            action["action_id"],
        )
        if approval and served and kind == BREAK_GLASS and not self._may_break_glass(body, approval):
            self._store_tap(body, card, action=kind)  # to be refused on record, before a reason is typed
            ack()
            return
        if (
            approval
            and served
            and kind in (NOTE, EDIT)
            and (refusal := self._refusal(body, card, approval, kind))
        ):
            client.views_open(trigger_id=body["trigger_id"], view=notice_modal(html.unescape(refusal)))
            tell(respond, refusal)
            ack()
            return
        # A review shows text that was never posted, so it is on record first. So is a refusal, which the job explains.
        on_record = (served and kind in (NOTE, EDIT)) or self._store_tap(body, card, action="review")
        if not (approval and on_record):
            tell(respond, GONE)
        elif served:
            client.views_open(trigger_id=body["trigger_id"], view=MODALS[kind](approval, card))
        ack()

    def submit(self, ack: Ack, body: Json, view: Json) -> None:
        card, kind = CardRef.model_validate_json(view["private_metadata"]), view["callback_id"]
        approval, typed = self._approval(card), typed_in(view)
        if not approval:
            ack(response_action="update", view=notice_modal(GONE))
            return
        if kind == NOTE:
            self._store_tap(body, card, action="deny", note=typed[NOTE].strip())
        elif kind == EDIT:
            arguments = edited_arguments(approval.asked, typed)
            if arguments is None or too_deep(arguments):
                error = TOO_DEEP if arguments else "Nothing has changed. Use Approve on the card."
                ack(response_action="errors", errors={next(iter(typed)): error})
                return
            self._store_tap(body, card, action="edit", arguments=arguments, saw_all=edit_may_vote(approval))
            if refusal := self._refusal_of_edit(card, body["trigger_id"]):
                field = field_at_fault(approval.asked, typed, refusal)
                ack(response_action="errors", errors={field: shorten(refusal, 500)})
                return
        elif card.page + 1 < len(review_pages(approval)):
            ack(
                response_action="update",
                view=MODALS[kind](approval, card.model_copy(update={"page": card.page + 1})),
            )
            return
        elif kind == BREAK_GLASS:
            if not (reason := typed[NOTE].strip()):
                ack(response_action="errors", errors={NOTE: "Give a reason. Every approver will read it."})
                return
            self._store_tap(body, card, action=kind, note=reason)
        else:
            self._store_tap(body, card, action="approve")
        ack()

    def _refusal_of_edit(self, card: CardRef, tap: str) -> str:
        """Only a worker can judge an edit. If it does so in time, what was typed need not be typed again."""
        deadline, fold = time.monotonic() + EDIT_PATIENCE, None
        with suppress(StoreUnavailable):  # the edit is stored, and its refusal is also sent as a message
            while time.monotonic() < deadline:
                fold = journal.read(self.store, card.conversation, fold)
                approval = fold.state.approvals.get(card.approval)
                if tap not in fold.state.arrivals and not (
                    approval and approval.call.status is Status.EDITED
                ):
                    posts = fold.outbox.posts.values()
                    return next((post.text for post in posts if post.tap and post.tap.id == tap), "")
                time.sleep(0.05)
        return ""

    def _refusal(self, body: Json, card: CardRef, approval: Approval, kind: str) -> str:
        """Says why a note or an edit would be refused, before it is typed. In doubt, its submission decides."""
        user, deciders = body["user"]["id"], approval.deciders
        action: Action = "edit" if kind == EDIT else "deny"
        tap = Tapped(
            id="", at=time.time(), user=user, place=card.place, approval=card.approval, action=action
        )
        with suppress(SlackRetryable, NotServed):
            person = self.directory.verify(user, deciders)
            if not person.among(deciders):  # They may have joined a group a moment ago.
                person = self.directory.verify(user, (), deciders)
            refusal = why_refused(approval, Vote(person, tap))
            return refusal and refusal + self.directory.doubts(person, deciders)
        return ""

    def _may_break_glass(self, body: Json, approval: Approval) -> bool:
        named = [id for terms in approval.all_terms for id in terms.break_glass]
        try:
            return may_break_glass(
                self.directory.verify(body["user"]["id"], (), (*named, *approval.deciders)),
                Ballot.of(approval),
            )
        except NotServed:
            return False
        except SlackRetryable:
            return True  # The submission decides.

    def _approval(self, card: CardRef) -> Approval | None:
        return journal.read(self.store, card.conversation).state.approvals.get(card.approval)

    def _store_tap(self, body: Json, card: CardRef, **decision: Any) -> bool:
        id = body["trigger_id"]
        tap = Tapped(id=id, user=body["user"]["id"], place=card.place, approval=card.approval, **decision)
        return receive(self.store, tap, once=id, conversation=card.conversation) is not None


def tell(respond: Respond, text: str) -> None:
    with suppress(OSError):
        respond(text=mask(text), response_type="ephemeral", replace_original=False)
