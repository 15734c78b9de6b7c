"""A check and its readings, in words. A value is a tool's result, so only the thread is shown it."""

from dataclasses import dataclass

from bot.slack.views.call import one_line
from nod.conversation.calls import Call
from nod.conversation.values import Reading, Step
from nod.policy.checks import RELATIONS, comparisons, in_words, subject_of

VERDICTS = {"true": "true", "false": "false", "unknown": "unreadable"}


def latest(check: Call) -> Reading | None:
    """What the check last read, once its plan had started."""
    if check.result and check.result.reading:
        return check.result.reading
    if (hold := check.hold) and not (hold.decision and hold.decision.tap.action == "retry"):
        return None  # The try that led to the hold was not kept, and an earlier one would mislead.
    return Reading(verdict=check.checks[-1].verdict, text=check.checks[-1].text) if check.checks else None


@dataclass(frozen=True)
class Wording:
    call: Call
    in_thread: bool

    @property
    def check(self) -> Step:
        """In the thread, a short condition has the values that it took from earlier steps."""
        check, bound = self.call.check, self.call.until
        assert check
        return (
            check.model_copy(update={"until": bound}) if self.in_thread and 0 < len(bound) <= 300 else check
        )

    @property
    def wanted(self) -> str:
        """It is empty if the condition is more than plain comparisons."""
        if self.check.until_resolved:
            return "the alerts resolve"
        return one_line(self.check.in_words or in_words(self.check.until), 300)

    @property
    def subject(self) -> str:
        """What the condition compares, if that is just one thing."""
        compared = comparisons(self.check.until)
        return subject_of(compared[0][0]) if len(compared) == 1 else ""

    def has_value(self, reading: Reading) -> bool:
        """The values behind a check that has its own words would mean nothing to a person."""
        return (
            self.in_thread and bool(self.wanted) and reading.verdict != "unknown" and not self.check.in_words
        )

    def value(self, reading: Reading) -> str:
        if not self.has_value(reading):
            return VERDICTS[reading.verdict]
        return one_line(reading.text.removeprefix(f"{self.subject} is "), 200)

    def shortfall(self, reading: Reading) -> str:
        """Says how a false reading differs from what is wanted."""
        if not self.has_value(reading):
            return f"it is not true that {self.wanted}" if self.check.in_words else "the check is false"
        if not self.subject:
            return self.value(reading)
        [(_, sign, literal)] = comparisons(self.check.until)
        needs = {"==": "needs", "!=": "needs anything but"}.get(sign) or f"needs to be {RELATIONS[sign][3:]}"
        return one_line(f"{self.subject} is {self.value(reading)}, {needs} {literal}", 400)

    def failure(self, before: Reading | None, after: Reading) -> str:
        if after.verdict != "false":
            return "the check did not stay true" if after.verdict == "true" else "the check could not be read"
        if self.check.until_resolved:
            return "the alerts did not resolve"
        if self.subject and self.has_value(after) and before and before.text == after.text:
            return one_line(f"{self.subject} stayed at {self.value(after)}", 400)
        return self.shortfall(after)
