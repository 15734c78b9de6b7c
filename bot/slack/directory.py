"""Who someone is and what they can see, according to Slack rather than to a payload."""

import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import structlog

from bot.slack.api import SlackApi, SlackRejected, SlackRetryable
from nod.conversation.values import Person
from nod.data import Json
from nod.errors import NotServed

log = structlog.get_logger()

CACHE_SECONDS = 60


@dataclass(frozen=True)
class Identity:
    """Nod's own."""

    user: str
    bot: str
    team: str
    enterprise: str | None

    @classmethod
    def of(cls, auth_test: Json) -> Self:
        return cls(
            auth_test["user_id"], auth_test["bot_id"], auth_test["team_id"], auth_test.get("enterprise_id")
        )


class Directory:
    def __init__(self, slack: SlackApi, identity: Identity) -> None:
        self.slack, self.identity = slack, identity
        self._cached = lru_cache(maxsize=2048)(
            lambda _period, method, **arguments: slack.call(method, **arguments)
        )

    def verify(self, user: str, named: Iterable[str], deciders: Collection[str] = ()) -> Person:
        """A member of this organisation, and which of the named groups they are in.

        For a vote, give its `deciders`: the person and those groups are then looked up afresh.
        """
        try:
            info = self._ask("users.info", bool(deciders), user=user)["user"]
        except SlackRejected as refusal:
            raise NotServed(
                f"I could not verify who you are (Slack said {refusal.code}), so I did nothing."
            ) from None
        if info.get("is_bot") or info.get("deleted") or user == "USLACKBOT":
            raise NotServed("")
        if info.get("is_restricted") or info.get("is_ultra_restricted"):
            raise NotServed(
                "I work only for full members of this workspace, not for guests, so I did nothing."
            )
        if info.get("is_stranger") or not self._is_colleague(info):
            raise NotServed("I work only for people in the organisation that installed me, so I did nothing.")
        groups = sorted({id for id in (*named, *deciders) if id.startswith("S")})
        found = {
            group: self.members(group, fresh=group in deciders and user not in deciders) for group in groups
        }
        known = {group: user in members for group, members in found.items() if members is not None}
        joined, others = (tuple(group for group in known if known[group] is side) for side in (True, False))
        return Person(id=user, name=display_name(info), groups=joined, not_in=others)

    def name(self, user: str) -> str:
        try:
            return display_name(self._ask("users.info", user=user)["user"])
        except SlackRejected:
            return "someone"

    def members(self, group: str, fresh: bool = False) -> list[str] | None:
        try:
            return list(
                self._ask("usergroups.users.list", fresh, usergroup=group, team_id=self.identity.team)[
                    "users"
                ]
            )
        except SlackRejected as refusal:
            log.error(
                "cannot read a user group, so nobody counts as a member", group=group, error=refusal.code
            )
            return None

    def everyone_in(self, ids: Iterable[str]) -> set[str]:
        return {user for id in ids for user in ((self.members(id) or []) if id.startswith("S") else [id])}

    def is_bot(self, user: str) -> bool:
        try:
            return user == "USLACKBOT" or bool(self._ask("users.info", user=user)["user"].get("is_bot"))
        except SlackRejected:
            return True

    def channel(self, id: str, fresh: bool = False) -> Json:
        """Empty if Slack will not say, as for a private place that Nod is not in."""
        try:
            return dict(self._ask("conversations.info", fresh, channel=id)["channel"])
        except SlackRejected:
            return {}

    def is_public(self, channel: str) -> bool:
        info = self.channel(channel)
        return bool(info) and not any(info.get(kind) for kind in ("is_im", "is_mpim", "is_private"))

    def who_can_see(self, channel: str, users: set[str]) -> set[str]:
        """In doubt, nobody."""
        return users if self.is_public(channel) else self.who_is_in(channel, users)

    def who_is_in(self, channel: str, users: set[str]) -> set[str]:
        """A mention notifies only these. In doubt, nobody."""
        if (info := self.channel(channel)).get("is_im"):
            return users & {info.get("user")}
        try:
            return users.intersection(self.slack.pages("conversations.members", "members", channel=channel))
        except SlackRejected:
            return set()

    def link(self, channel: str, ts: str) -> str:
        try:
            return str(self._ask("chat.getPermalink", channel=channel, message_ts=ts)["permalink"])
        except (SlackRejected, SlackRetryable):
            return f"https://slack.com/archives/{channel}/p{ts.replace('.', '')}"

    def _is_colleague(self, info: Json) -> bool:
        enterprise = (info.get("enterprise_user") or {}).get("enterprise_id")
        return info.get("team_id") == self.identity.team or bool(
            enterprise and enterprise == self.identity.enterprise
        )

    def _ask(self, method: str, fresh: bool = False, **arguments: str) -> Json:
        if fresh:
            return self.slack.call(method, **arguments)
        answer: Json = self._cached(time.monotonic() // CACHE_SECONDS, method, **arguments)
        return answer


def display_name(info: Json) -> str:
    profile = info.get("profile") or {}
    name = (
        profile.get("display_name") or profile.get("real_name") or info.get("real_name") or info.get("name")
    )
    return " ".join(str(name or info["id"]).split())
