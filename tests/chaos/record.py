"""What a run did to its processes, and what Slack saw of each bot. Only this can excuse a finding."""

import math
import time
from dataclasses import dataclass

REPAIR_SECONDS = 2  # a bot that lives this long after a late write, with Redis there, has no excuse


@dataclass
class Span:
    process: object
    start: float
    end: float = math.inf

    def overlap(self, start, end):
        return max(0, min(self.end, end) - max(self.start, start))


@dataclass(frozen=True)
class Write:
    bot: object
    at: float
    method: str
    channel: str
    subject: object  # a post's metadata, or the ts of the message that is updated


class Record:
    def __init__(self):
        self.freezes, self.outages, self.writes = [], [], []
        self.deaths = {}
        self.trust_lost = []  # when each deletion of the runbook's record began and ended
        self.stopped = set()  # with SIGTERM, which excuses nothing

    def died(self, process):
        self.deaths[process] = time.monotonic()

    def froze(self, process):
        self.freezes.append(Span(process, time.monotonic()))

    def thawed(self, process):
        next(span for span in reversed(self.freezes) if span.process is process).end = time.monotonic()

    def wrote(self, bot, method, arguments):
        subject = arguments.get("ts") or arguments.get("metadata")
        self.writes.append(Write(bot, time.monotonic(), method, arguments["channel"], subject))

    def worker_was_cut(self, start, end):
        killed = (process for process, at in self.deaths.items() if start <= at <= end)
        frozen = (span.process for span in self.freezes if span.overlap(start, end))
        return any(process.side == "worker" for process in (*killed, *frozen))

    def beyond_repair(self, channel):
        """The stated limit of delivery: a bot froze, another overtook it, it wrote late, and then it died."""
        writes = [write for write in self.writes if write.channel == channel]
        return [write for write in writes if self._overtaken(write, writes) and self._died_soon_after(write)]

    def _overtaken(self, write, writes):
        return any(
            other.bot is not write.bot
            and other.subject == write.subject
            and freeze.start < other.at < write.at
            for freeze in self.freezes
            if freeze.process is write.bot and freeze.start < write.at < freeze.end + REPAIR_SECONDS
            for other in writes
        )

    def _died_soon_after(self, write):
        if (death := self.deaths.get(write.bot)) is None:
            return False
        helpless = [*self.outages, *(span for span in self.freezes if span.process is write.bot)]
        return death - write.at - sum(span.overlap(write.at, death) for span in helpless) < REPAIR_SECONDS
