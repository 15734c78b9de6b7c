"""Follow the journal from the cursor: post what is new, in order, and update what has changed."""

from collections.abc import Iterable
from contextlib import suppress

from bot.delivery.courier import Courier
from bot.delivery.ledger import Ledger
from bot.delivery.progress import remove_old_progress
from bot.delivery.routing import routed
from bot.directory import Directory
from bot.slack import Later, Refused
from bot.views.messages import Message, messages_for
from workers.journal.calls import Approval
from workers.journal.posts import Post


class Delivery:
    """One pass. A throttled method holds up nothing that uses another."""

    def __init__(self, ledger: Ledger, directory: Directory) -> None:
        self.ledger, self.directory = ledger, directory
        self.delays: list[Later] = []
        self._posting = True

    def run(self) -> list[Later]:
        """Returns what has to be tried again."""
        state, cursor = self.ledger.conversation.state, self.ledger.number("cursor")
        changed = {key: post for key, post in state.posts.items() if post.changed > cursor}
        for key, post in changed.items():
            try:
                self._show(key, post)
            except Later as delay:
                self.delays.append(delay)
        try:
            self._delete_doubles()
            if self._posting:  # not before the answer is there
                remove_old_progress(self.ledger, self.directory)
        except Later as delay:
            self.delays.append(delay)
        if not self.delays and (changed or self.ledger.number("failures")):
            self.ledger.change({"cursor": state.length, "failures": None})
        return self.delays

    def _show(self, key: str, post: Post) -> None:
        ledger = self.ledger
        courier = Courier(ledger, self.directory, key, post)
        for message in self._messages(key, post):
            takes_its_turn = not (message.private or ledger.get("sent", message.key))
            if takes_its_turn and not self._posting:
                continue
            try:
                courier.show(message)
            except Later as delay:
                self.delays.append(delay)
                self._posting = self._posting and not takes_its_turn

    def _messages(self, key: str, post: Post) -> Iterable[Message]:
        messages = messages_for(key, post, self.ledger.conversation.id)
        if isinstance(post.content, Approval):
            return routed(messages[0], post.content, post.place.channel, self.ledger, self.directory)
        return messages

    def _delete_doubles(self) -> None:
        for name, double in self.ledger.doubles().items():
            with suppress(Refused):
                self.directory.slack.call("chat.delete", channel=double.channel, ts=double.ts)
            self.ledger.change({name: None})
