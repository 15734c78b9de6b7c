"""What people do in a scenario. A step is called with its case, and persists until Nod acknowledges."""

from dataclasses import dataclass

TRY_AGAIN_AFTER = 0.3
ATTEMPTS = 200


def say(text):
    def step(case):
        slack, root = case.world.slack, case.thread.root
        words = f"{text} {case.thread.tag}"
        message = slack.say(
            case.requester, case.thread.channel, f"<@{slack.bot_user_id}> {words}", thread_ts=root and root.ts
        )
        case.thread.root = root or message
        for _ in range(ATTEMPTS):
            if message.acked or case.world.over.wait(TRY_AGAIN_AFTER):
                break
            slack.redeliver(message)
        if message.acked:
            case.requests.append(words)
        if case.doubles:
            slack.redeliver(message)

    return step


def read_answer(case):
    case.world.wait(lambda: case.answers)


@dataclass(frozen=True)
class Tap:
    user: str
    tool: str
    label: str = "Approve"
    refused: str = ""  # words in the private reply, if this tap must not count

    def __call__(self, case):
        world = case.world
        for _ in range(ATTEMPTS):
            world.wait(lambda: case.cards(self.tool))
            if not (payloads := self._payloads(case)):
                return
            if self.label == "Approve" and not self.refused:
                case.approved_at.setdefault(self.tool, world.ledger_length())
            if any([world.slack.send(payload).ok for payload in payloads]):  # noqa: C419 (send them all)
                case.votes.append(self)
                if self.refused:  # so that a tap which wrongly counts has the time to show it
                    world.wait(lambda: case.was_told(self.user, self.refused) or case.answered)
                return
            if world.over.wait(TRY_AGAIN_AFTER):
                return

    def _payloads(self, case):
        """Nothing once the button has gone. Doubled, a tap is both delivered twice and made twice."""
        slack = case.world.slack
        with slack.lock:
            cards = case.cards(self.tool)
            if not (cards and all(self.label in card.buttons for card in cards)):
                return []
            first, second = (slack.tap_payload(self.user, cards[0], self.label) for _ in range(2))
        return [first, first, second] if case.doubles else [first]
