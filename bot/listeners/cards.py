"""A card's buttons, and the modals that they open."""

import re
from contextlib import suppress
from typing import Any

from slack_bolt import Ack, App, Respond
from slack_sdk import WebClient

from bot.views.blocks import plain
from bot.views.buttons import APPROVE, CHOOSE, DENY, EDIT, NOTE, REVIEW, STOP, CardRef
from bot.views.forms import edit_modal, edited_arguments, modal, note_modal, typed_in
from bot.views.review import review_modal, review_pages
from workers.base import TOO_DEEP, Json, too_deep
from workers.journal.calls import Approval
from workers.journal.events import Tapped
from workers.journal.store import Store

GONE = "This conversation has been removed, so your tap changed nothing."
MODALS = {REVIEW: review_modal, NOTE: note_modal, EDIT: edit_modal}


class CardListeners:
    def __init__(self, store: Store) -> None:
        self.store = store

    def register(self, app: App) -> None:
        for action in (APPROVE, DENY, STOP, re.compile(f"{CHOOSE}-")):
            app.action(action)(self.tap)
        for kind in MODALS:
            app.action(kind)(self.open_modal)
            app.view(kind)(self.submit)

    def tap(self, ack: Ack, body: Json, action: Json, respond: Respond) -> None:
        kind, _, choice = action["action_id"].partition("-")
        if not self._store_tap(body, CardRef.tapped(body, action), action=kind, note=choice):
            tell(respond, GONE)
        ack()

    def open_modal(self, ack: Ack, body: Json, action: Json, client: WebClient, respond: Respond) -> None:
        """Here rather than in a job, because the trigger that opens a modal lasts three seconds."""
        card = CardRef.tapped(body, action)
        if approval := self._approval(card):
            client.views_open(trigger_id=body["trigger_id"], view=MODALS[action["action_id"]](approval, card))
        else:
            tell(respond, GONE)
        ack()

    def submit(self, ack: Ack, body: Json, view: Json) -> None:
        card, kind = CardRef.model_validate_json(view["private_metadata"]), view["callback_id"]
        approval, typed = self._approval(card), typed_in(view)
        if not approval:
            ack(response_action="update", view=modal(kind, card, "Nod", None, plain(GONE)))
            return
        if kind == NOTE:
            self._store_tap(body, card, action="deny", note=typed[NOTE].strip())
        elif kind == EDIT:
            arguments = edited_arguments(approval.asked, typed)
            if arguments is None or too_deep(arguments):
                error = TOO_DEEP if arguments else "Nothing has changed. Use Approve on the card."
                ack(response_action="errors", errors={next(iter(typed)): error})
                return
            self._store_tap(body, card, action="edit", arguments=arguments)
        elif card.page + 1 < len(review_pages(approval)):
            ack(
                response_action="update",
                view=review_modal(approval, card.model_copy(update={"page": card.page + 1})),
            )
            return
        else:
            self._store_tap(body, card, action="approve")
        ack()

    def _approval(self, card: CardRef) -> Approval | None:
        return self.store.state(card.conversation).approvals.get(card.approval)

    def _store_tap(self, body: Json, card: CardRef, **decision: Any) -> bool:
        id = body["trigger_id"]
        tap = Tapped(id=id, user=body["user"]["id"], place=card.place, approval=card.approval, **decision)
        return self.store.receive(tap, once=id, conversation=card.conversation) is not None


def tell(respond: Respond, text: str) -> None:
    with suppress(OSError):
        respond(text=text, response_type="ephemeral", replace_original=False)
