"""What people do in a scenario. A step is called with its case, and persists until Nod acknowledges."""

import json
from dataclasses import dataclass

from nod_demo.slack import forms, payloads

TRY_AGAIN_AFTER = 0.3
ATTEMPTS = 200
GRANT = "Approve for 1h"


def mention(case, user, words):
    """Returns whether Nod acknowledged it."""
    slack, root = case.world.slack, case.thread.root
    message = slack.say(
        user, case.thread.channel, f"<@{slack.bot_user_id}> {words}", thread_ts=root and root.ts
    )
    case.thread.root = root or message
    for _ in range(ATTEMPTS):
        if message.acked or case.world.over.wait(TRY_AGAIN_AFTER):
            break
        slack.redeliver(message)
    acked = message.acked
    if case.doubles:
        slack.redeliver(message)
    return acked


def deliver(case, payload):
    """Returns whether Nod acknowledged it."""
    for _ in range(ATTEMPTS):
        if any([case.world.slack.send(payload).ok for _ in range(1 + case.doubles)]):  # noqa: C419 (send all)
            return True
        if case.world.over.wait(TRY_AGAIN_AFTER):
            break
    return False


def say(text):
    def step(case):
        if mention(case, case.requester, words := f"{text} {case.thread.tag}"):
            case.requests.append(words)

    return step


def read_answer(case):
    case.world.wait(lambda: case.answers)


def read_card(tool, words=""):
    def step(case):
        case.world.wait(lambda: any(words in card.shown for card in case.cards(tool)) or case.answered)

    return step


def keep_tapping(user, label, unless=None):
    """Wherever the button shows until the answer comes, since faults decide whether and how often it does."""

    def step(case):
        slack = case.world.slack
        while not (case.answered or case.world.over.wait(TRY_AGAIN_AFTER)):
            with slack.lock:
                posts = [p for p in case.posts if label in p.buttons and not (unless and unless in p.shown)]
                taps = [slack.tap_payload(user, post, label) for post in posts]
            for tap in taps:
                deliver(case, tap)

    return step


@dataclass(frozen=True)
class Tap:
    user: str
    tool: str
    label: str = "Approve"
    refused: str = ""  # words in the private reply, if this tap must not count
    enough: bool = True  # false if it leaves the quorum unmet

    def __call__(self, case):
        world = case.world
        for _ in range(ATTEMPTS):
            world.wait(lambda: case.cards(self.tool) or case.answered)
            if not (taps := self._payloads(case)):
                return
            if self.label in ("Approve", GRANT) and self.enough and not self.refused:
                case.note_approval(self.tool)
            if any([world.slack.send(tap).ok for tap in taps]):  # noqa: C419 (send them all)
                self._acknowledged(case)
                return
            if world.over.wait(TRY_AGAIN_AFTER):
                return

    def _acknowledged(self, case):
        case.votes.append(self)
        if self.refused:  # so that a tap which wrongly counts has the time to show it
            case.world.wait(lambda: case.was_told(self.user, self.refused) or case.answered)

    def _payloads(self, case):
        """Nothing once the button has gone. Doubled, a tap is both delivered twice and made twice."""
        slack = case.world.slack
        with slack.lock:
            cards = case.cards(self.tool)
            if not (cards and all(self.label in card.buttons + card.menu for card in cards)):
                return []
            first, second = (slack.tap_payload(self.user, cards[0], self.label) for _ in range(2))
        return [first, first, second] if case.doubles else [first]


@dataclass(frozen=True)
class LateTap(Tap):
    """Made once the request is over, on a screen that still shows the card as it was."""

    meanwhile: tuple = ()  # steps

    def __call__(self, case):
        read_card(self.tool)(case)
        stale = self._payloads(case)
        for step in self.meanwhile:
            step(case)
        case.world.wait(lambda: case.answered)
        if stale and deliver(case, stale[0]):
            case.votes.append(self)
            case.world.wait(lambda: case.was_told(self.user, self.refused))


@dataclass(frozen=True)
class Edit(Tap):
    """Changes the call's target. Saving an edit approves it too."""

    label: str = "Edit"

    def __call__(self, case):
        read_card(self.tool)(case)
        for _ in range(ATTEMPTS):
            if view := self._open_modal(case):
                case.note_approval(self.tool)
                if deliver(case, self._submission(case, view)):
                    self._acknowledged(case)
                return
            if case.world.over.wait(TRY_AGAIN_AFTER):
                return

    def _open_modal(self, case):
        """A person has one modal, which another conversation may have taken over."""
        slack = case.world.slack
        for payload in self._payloads(case)[:1]:
            slack.send(payload)
        view = slack.modal(self.user)
        return view if case.target(self.tool) in json.dumps(view) else None

    def _submission(self, case, view):
        inputs = {b["label"]["text"]: b["block_id"] for b in view["blocks"] if b["type"] == "input"}
        state, _ = forms.fill(view, {inputs["name"]: case.final_target(self.tool)})
        with case.world.slack.lock:
            envelope = payloads.interaction(case.world.slack, "view_submission", self.user)
        return envelope | {"view": view | {"state": {"values": state}}, "response_urls": []}
