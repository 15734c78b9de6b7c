"""Follow the journal from the cursor: post what is new, in order, and update what has changed."""

from contextlib import suppress

from bot.delivery.courier import Courier
from bot.delivery.ledger import Ledger
from bot.slack import Later, Refused, SlackApi
from bot.views.messages import messages_for
from workers.journal.conversation import Conversation


def deliver(conversation: Conversation, ledger: Ledger, slack: SlackApi, bot_id: str) -> list[Later]:
    """Returns what has to be tried again. One throttled method holds up nothing that uses another."""
    state, cursor = conversation.state, ledger.number("cursor")
    delays: list[Later] = []
    posting = True
    for key, post in state.posts.items():
        if post.changed <= cursor:
            continue
        courier = Courier(conversation, ledger, slack, bot_id, key, post)
        for message in messages_for(key, post, conversation.id):
            takes_its_turn = not (message.private or ledger.get("sent", message.key))
            if takes_its_turn and not posting:
                continue
            try:
                courier.show(message)
            except Later as delay:
                delays.append(delay)
                posting = posting and not takes_its_turn
    try:
        delete_doubles(ledger, slack)
    except Later as delay:
        delays.append(delay)
    if not delays and cursor != state.length:
        ledger.change({"cursor": state.length, "failures": None})
    return delays


def delete_doubles(ledger: Ledger, slack: SlackApi) -> None:
    for name, double in ledger.doubles().items():
        with suppress(Refused):
            slack.call("chat.delete", channel=double.channel, ts=double.ts)
        ledger.change({name: None})
