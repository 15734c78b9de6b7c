"""Takes the buttons of a purged conversation out of Slack. No journal is left for delivery to follow."""

from contextlib import suppress

from bot.slack.api import SlackApi, SlackRejected, SlackRetryable
from bot.slack.delivery.session import set_status
from bot.slack.views.blocks import line, span
from nod.store.connection import Store
from nod.store.ledger import leftovers

REMOVED = (
    "Whoever runs Nod removed this conversation, so this can no longer be answered. "
    "If its call had started, the outcome is unknown."
)


def clear_leftovers(store: Store, slack: SlackApi) -> None:
    with suppress(SlackRetryable):  # The next round tries again.
        for each in leftovers(store):
            sent = each.sent
            with suppress(SlackRejected):
                if each.kind == "session" and not sent.displaced:
                    set_status(slack, sent.channel, sent.thread, "active")
                elif each.kind == "progress" and sent.ts:
                    slack.call("chat.delete", channel=sent.channel, ts=sent.ts)
                elif each.kind == "card" and sent.ts:
                    slack.call(
                        "chat.update",
                        channel=sent.channel,
                        ts=sent.ts,
                        text=REMOVED,
                        blocks=[line(span(REMOVED))],
                    )
