"""Slack's published rate limits, as an `intercept` for the stand-in."""

import threading
import time

from nod_demo.slack import Throttle
from tests.benchmarks.installation import kind_of

TIER_2, TIER_3, TIER_4 = 20, 50, 100  # calls a minute
PER_MINUTE = {
    **dict.fromkeys(["usergroups.list", "usergroups.users.list"], TIER_2),
    **dict.fromkeys(["chat.delete", "chat.update", "conversations.info", "conversations.open"], TIER_3),
    **dict.fromkeys(["conversations.history", "conversations.replies"], TIER_3),
    **dict.fromkeys(["users.info", "conversations.members", "chat.postEphemeral"], TIER_4),
    **dict.fromkeys(["views.open", "views.publish"], TIER_4),
    # These have no tier. For posts, Slack says "several hundred" in a workspace; the others are assumed.
    "chat.postMessage": 300,
    **dict.fromkeys(["agents.sessions.setStatus", "chat.getPermalink"], TIER_4),
}
POSTS_AT_ONCE = 3  # Slack allows one a second in each channel, and "short bursts"


class SlackLimits:
    def __init__(self):
        self.lock = threading.Lock()
        self.buckets = {}
        self.held_back = set()  # threads whose card or answer was throttled, and is not out yet
        self.throttled = 0
        self.overtaken = 0  # times that progress was posted meanwhile

    def __call__(self, method, arguments):
        with self.lock:
            if method != "chat.postMessage":
                tier = PER_MINUTE.get(method, TIER_3)
                return self.take(method, tier / 60, tier)
            fault, thread = self.take(arguments["channel"], 1, POSTS_AT_ONCE), arguments.get("thread_ts")
            if kind_of(arguments) == "progress":
                self.overtaken += bool(self.held_back) and not fault
            elif fault:
                self.held_back.add(thread)
                self.throttled += 1
            else:
                self.held_back.discard(thread)
            return fault

    def take(self, name, rate, size):
        now = time.monotonic()
        left, then = self.buckets.get(name, (size, now))
        left = min(size, left + (now - then) * rate)
        self.buckets[name] = (left - 1 if left >= 1 else left, now)
        return None if left >= 1 else Throttle((1 - left) / rate)
