"""The other threads that a message leans on: those that it links to, and the direct messages just before it."""

import re
from collections.abc import Iterator

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.delivery.sender import marks
from bot.slack.directory import Directory, Identity, is_open
from nod.config.rules import AccessConfig
from nod.conversation.events import Received
from nod.conversation.posts import ROOT
from nod.conversation.values import Place
from nod.data import Json

LINK = re.compile(r"/archives/([CGD][A-Z0-9]+)/p(\d{10})(\d{6})(?:\?[^\s|>]*?thread_ts=(\d{10}\.\d{6}))?")
MAX_THREADS = 3  # of each kind
FOLLOWS_WITHIN = 2 * 3600
MAX_LOOKUPS = 100  # of people, for one link


def threads_in(*texts: str) -> list[Place]:
    found = LINK.findall("\n".join(texts))
    return [Place(channel=id, thread=root or f"{seconds}.{rest}") for id, seconds, rest, root in found]


def linked_threads(received: Received, *texts: str) -> list[Place]:
    return [place for place in dict.fromkeys(threads_in(*texts)) if place != received.place]


def forwarded_from(message: Json, me: Identity) -> tuple[Place, ...]:
    """The threads of its forwards and previews, unless Slack says that someone other than Nod wrote those."""
    places: list[Place] = []
    for each in message.get("attachments") or ():
        if (each.get("author_id") or me.user) in (me.user, me.bot):
            places += threads_in(each.get("from_url") or "")
        for inner in (each, *(block.get("message", {}) for block in each.get("message_blocks") or ())):
            places += forwarded_from(inner, me)
    return tuple(places)


def earlier_direct_threads(directory: Directory, received: Received) -> list[Place]:
    """Returns, oldest first, only what this person began. A card that was copied to them belongs to another place."""
    channel = received.place.channel
    if not (channel.startswith("D") and received.ts == received.place.thread):  # A slash command has neither.
        return []
    now = received.ts or f"{received.at:.6f}"

    def follows(root: Json) -> bool:
        own = root.get("user") == received.user or any(str(each).endswith(f":{ROOT}") for each in marks(root))
        return own and float(root.get("latest_reply") or root["ts"]) > float(now) - FOLLOWS_WITHIN

    page = directory.slack.call(
        "conversations.history", channel=channel, latest=now, limit=30, include_all_metadata=True
    )
    roots = [root["ts"] for root in page["messages"] if follows(root)]
    return [Place(channel=channel, thread=ts) for ts in reversed(roots[:MAX_THREADS])]


def may_quote(directory: Directory, access: AccessConfig, source: str, here: str) -> bool:
    """Whether everyone who can read `here` can read `source` too. In doubt, they cannot."""
    if source == here:
        return True
    if not access.opens(source):
        return False
    try:
        origin, place = (directory.channel(each, fresh=True) for each in (source, here))
        if not (origin and place) or place.get("is_ext_shared") or place.get("is_org_shared"):
            return False
        if is_open(place) and not is_open(origin):
            return False
        others = {*members(directory, here)} - {*members(directory, source), directory.identity.user}
        if not is_open(origin):
            return not others
        return len(others) <= MAX_LOOKUPS and all(map(directory.sees_public_channels, others))
    except (SlackRejected, SlackRetryable):
        return False


def members(directory: Directory, channel: str) -> Iterator[str]:
    return directory.slack.pages("conversations.members", "members", channel=channel)
