"""Who someone is, according to Slack rather than to the payload that names them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import structlog

from bot.slack import Refused, SlackApi
from workers.approvals.terms import Person
from workers.base import Json

log = structlog.get_logger()

CACHE_SECONDS = 60


@dataclass(frozen=True)
class Identity:
    """Nod's own, from auth.test."""

    user: str
    bot: str
    team: str
    enterprise: str | None


class NotServed(Exception):
    """The message is for that person, and empty if it is a bot."""


class People:
    def __init__(self, slack: SlackApi, identity: Identity) -> None:
        self.slack, self.identity = slack, identity
        self._cached = lru_cache(maxsize=2048)(
            lambda _period, method, **arguments: slack.call(method, **arguments)
        )

    def verify(self, user: str, groups: Iterable[str], fresh: bool = False) -> Person:
        """A member of this organisation, with those of the groups that they are in. Votes ask `fresh`."""
        try:
            info = self._ask(fresh, "users.info", user=user)["user"]
        except Refused as refusal:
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
        joined = tuple(group for group in sorted(groups) if user in self._members(group, fresh))
        return Person(id=user, name=display_name(info), groups=joined)

    def name(self, user: str) -> str:
        try:
            return display_name(self._ask(False, "users.info", user=user)["user"])
        except Refused:
            return "someone"

    def _is_colleague(self, info: Json) -> bool:
        enterprise = (info.get("enterprise_user") or {}).get("enterprise_id")
        return info.get("team_id") == self.identity.team or bool(
            enterprise and enterprise == self.identity.enterprise
        )

    def _members(self, group: str, fresh: bool) -> list[str]:
        try:
            return list(
                self._ask(fresh, "usergroups.users.list", usergroup=group, team_id=self.identity.team)[
                    "users"
                ]
            )
        except Refused as refusal:
            log.error(
                "cannot read a user group, so nobody counts as a member", group=group, error=refusal.code
            )
            return []

    def _ask(self, fresh: bool, method: str, **arguments: str) -> Json:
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
