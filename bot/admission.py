"""Whether a message is served at all."""

from bot.directory import NotServed
from workers.approvals.terms import Person
from workers.config.rules import AccessConfig
from workers.config.schema import LimitsConfig
from workers.journal import keys
from workers.journal.events import Received
from workers.journal.store import Store, patiently


def check_access(access: AccessConfig, person: Person, channel: str) -> None:
    if access.users and not person.among(access.users):
        raise NotServed("You are not among the people who may use me here, so I did nothing.")
    allowed = ", ".join(f"<#{id}>" for id in access.channels[:20]) or "a channel"
    if channel.startswith("D"):
        if not access.direct_messages:
            raise NotServed(f"I do not take requests in direct messages. Ask me in {allowed}.")
    elif access.channels and channel not in access.channels:
        raise NotServed(f"I do not take requests in this channel. Ask me in {allowed}.")


def check_limits(limits: LimitsConfig, store: Store, received: Received) -> None:
    if len(received.text) > limits.message:
        raise NotServed(f"That message is longer than {limits.message:,} characters, so I did nothing.")
    if patiently(lambda: recent_requests(store, received)) > limits.requests_per_minute:
        raise NotServed(
            f"You have sent more than {limits.requests_per_minute} requests in a minute, so I left this one "
            "out. Send it again shortly."
        )


def recent_requests(store: Store, received: Received) -> int:
    """In the minute up to this one. Counted by id, so that verifying a message twice counts it once."""
    key = keys.requests(received.user)
    with store.redis.pipeline() as together:
        together.zadd(key, {received.id: received.at})
        together.zremrangebyscore(key, "-inf", received.at - 600)
        together.expire(key, 600)
        together.zcount(key, received.at - 60, received.at)
        return int(together.execute()[-1])
