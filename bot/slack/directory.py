"""Who someone is and what they can see, according to Slack rather than to a payload."""

import threading
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from math import inf
from typing import Self

import structlog
from cachetools import LRUCache
from cachetools.func import ttl_cache

from bot.rotas.rota import OnCall, Rota
from bot.rotas.source import Unreadable
from bot.slack.api import SlackApi, SlackRejected, SlackRetryable, SlackThrottled
from bot.slack.views.blocks import notification
from nod.config.rotas import RotaConfig
from nod.conversation.events import Tapped
from nod.conversation.values import Person
from nod.data import Json
from nod.errors import NotServed
from nod.groups import ROTA, is_group, rota_name

log = structlog.get_logger()

CACHE_SECONDS = 60
ROTA_PATIENCE = 1.5  # seconds for which a job waits for a rota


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


class Groups:
    """Who is in each user group. Slack allows few lookups, so one serves all who were waiting when it began."""

    def __init__(self, slack: SlackApi, team: str) -> None:
        self.slack, self.team = slack, team
        self._known: dict[str, tuple[float, list[str]]] = {}  # with when the lookup began
        self._locks: dict[str, threading.Lock] = {}

    def members(self, group: str, since: float) -> list[str]:
        """The answer is from a lookup that began after `since`, on the monotonic clock."""
        if (members := self._recall(group, since)) is not None:
            return members
        lock = self._locks.setdefault(group, threading.Lock())
        if not lock.acquire(timeout=self.slack.client.timeout):
            raise SlackRetryable(f"the lookup of {group} is slow")
        try:
            members = self._recall(group, since)
            return self._look_up(group) if members is None else members
        finally:
            lock.release()

    def last_known(self, group: str) -> list[str]:
        return self._recall(group, -inf) or []

    def _recall(self, group: str, since: float) -> list[str] | None:
        began, members = self._known.get(group, (since, []))
        return members if began > since else None

    def _look_up(self, group: str) -> list[str]:
        began = time.monotonic()
        try:
            members = list(
                self.slack.call("usergroups.users.list", usergroup=group, team_id=self.team)["users"]
            )
        except SlackThrottled:
            with suppress(SlackRejected, SlackRetryable):
                self._look_up_all()
            if (listed := self._recall(group, began)) is None:
                raise
            return listed
        self._known[group] = began, members
        return members

    def _look_up_all(self) -> None:
        """A larger reply, but under a limit of its own. A list that may be incomplete is not used."""
        began = time.monotonic()
        reply = self.slack.call("usergroups.list", include_users=True, include_count=True, team_id=self.team)
        for each in reply["usergroups"]:
            if "users" in each and str(each.get("user_count")) == str(len(each["users"])):
                self._known[each["id"]] = began, list(each["users"])


def rotas_in(slack: SlackApi, sections: Mapping[str, RotaConfig]) -> dict[str, Rota]:
    """Returns the rotas by their ids, with their people looked up in this workspace."""

    @ttl_cache(maxsize=1024, ttl=10 * CACHE_SECONDS)
    def user_by_email(email: str) -> str:
        return str(slack.call("users.lookupByEmail", email=email)["user"]["id"])

    def find(email: str) -> str | None:
        try:
            return user_by_email(email)
        except SlackRetryable:
            raise Unreadable("Slack did not answer when asked for a person by email") from None
        except SlackRejected as refusal:
            if refusal.code == "users_not_found":
                return None
            raise Unreadable(
                f"Slack will not find people by email ({refusal.code}), which needs the scope users:read.email"
            ) from None

    return {ROTA + name: Rota(name, section, find) for name, section in sections.items()}


class RotaIsSlow(SlackRetryable):
    """The job ends, so that its thread serves others, and comes back for the answer."""

    seconds = 0.5


class Directory:
    def __init__(
        self,
        slack: SlackApi,
        identity: Identity,
        shared_channels: bool = True,
        rotas: Mapping[str, Rota] | None = None,
    ) -> None:
        self.rotas = rotas or {}
        self._refusals: dict[str, str] = {}  # why Slack last refused to list each user group
        self.slack, self.identity, self._shared_channels = slack, identity, shared_channels
        self._groups = Groups(slack, identity.team)
        self._taps: LRUCache[tuple[str, float], float] = LRUCache(maxsize=4096)
        self._taps_lock = threading.Lock()
        self._cached = lru_cache(maxsize=2048)(
            lambda _period, method, **arguments: slack.call(method, **arguments)
        )

    def verify(
        self,
        user: str,
        named: Iterable[str],
        deciders: Collection[str] = (),
        tap: Tapped | None = None,
        within: float = inf,
    ) -> Person:
        """A member of this organisation, and which of the named groups they are in.

        For a vote, give its `deciders`: the person and those groups are then looked up after the tap.
        No lookup is used that is more than `within` seconds old.
        """
        tapped = self._first_seen(tap) if tap else time.monotonic()
        fresh, oldest = within < inf, time.monotonic() - min(within, CACHE_SECONDS)
        try:
            info = self._ask("users.info", fresh or bool(deciders), user=user)["user"]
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
        groups = sorted(filter(is_group, {*named, *deciders}))
        found = {
            group: self.members(group, tapped if group in deciders and user not in deciders else oldest)
            for group in groups
            if not rota_name(group)
        }
        known = {group: user in members for group, members in found.items() if members is not None}
        decides_anyway = user in deciders or any(known.get(id) for id in deciders)
        for id in filter(rota_name, groups):
            on_call = self.on_call(id, tapped if id in deciders else oldest)
            if on_call and (user in on_call.users or not on_call.doubt):
                known[id] = user in on_call.users
            elif not on_call and (
                fresh or (id in deciders and (not decides_anyway or user in self.rotas[id].latest.users))
            ):
                raise RotaIsSlow(f"{id} is slow")
        joined, others = (tuple(group for group in known if known[group] is side) for side in (True, False))
        return Person(id=user, name=display_name(info), groups=joined, not_in=others)

    def is_served(self, user: str) -> bool:
        try:
            self.verify(user, ())
        except NotServed:
            return False
        return True

    def name(self, user: str) -> str:
        try:
            return display_name(self._ask("users.info", user=user)["user"])
        except SlackRejected:
            return "someone"

    def timezone(self, user: str) -> str:
        with suppress(SlackRejected, SlackRetryable):
            return str(self._ask("users.info", user=user)["user"].get("tz") or "")
        return ""

    def on_call(self, rota: str, since: float | None = None) -> OnCall | None:
        """Returns None while the rota is slow to answer."""
        if rota not in self.rotas:
            return OnCall(failure="the config no longer has it")
        since = time.monotonic() - CACHE_SECONDS if since is None else since
        return self.rotas[rota].on_call(since, ROTA_PATIENCE)

    def members(self, group: str, since: float | None = None) -> list[str] | None:
        """Returns who is in a user group or on call in a rota, or None if that cannot be read."""
        if rota_name(group):
            on_call = self.on_call(group, since)
            return list(on_call.users) if on_call and (on_call.users or not on_call.doubt) else None
        try:
            members = self._groups.members(
                group, time.monotonic() - CACHE_SECONDS if since is None else since
            )
        except SlackRejected as refusal:
            log.error(
                "cannot read a user group, so nobody counts as a member", group=group, error=refusal.code
            )
            self._refusals[group] = refusal.code
            return None
        self._refusals.pop(group, None)
        return members

    def why_unreadable(self, group: str) -> str:
        """Returns a sentence, or nothing if the group was read whole. It may quote a calendar, so escape it."""
        if name := rota_name(group):
            why = on_call.doubt if (on_call := self.on_call(group)) else "it is slow to answer"
            return why and f"I cannot tell who is on call for {name}: {why}."
        code = self._refusals.get(group, "")
        return code and f"I cannot tell who is in the user group {group}: Slack said {code}."

    def doubts(self, person: Person, ids: Collection[str]) -> str:
        """Returns escaped sentences to add to a refusal, if they may be in a group that cannot be read."""
        if person.among(ids):
            return ""
        unknown = (id for id in dict.fromkeys(ids) if is_group(id) and id not in person.not_in)
        return "".join(f" {notification(why)}" for id in unknown if (why := self.why_unreadable(id)))

    def everyone_in(self, ids: Iterable[str]) -> set[str]:
        return {user for id in ids for user in ((self.members(id) or []) if is_group(id) else [id])}

    def last_seen_among(self, user: str, ids: Collection[str]) -> bool:
        """It asks nobody, so the answer may be of any age."""
        known = (
            self.rotas[id].latest.users if id in self.rotas else self._groups.last_known(id) for id in ids
        )
        return user in ids or any(user in members for members in known)

    def to_mention(self, ids: Iterable[str]) -> list[str]:
        """Slack cannot mention a rota, so each is replaced by whoever is on call."""
        found = (each for id in ids for each in ((self.members(id) or []) if rota_name(id) else [id]))
        return list(dict.fromkeys(found))

    def await_rotas(self, ids: Iterable[str]) -> None:
        """Call this before choosing once and for all whom to notify, or a slow rota's people would be left out."""
        if slow := [id for id in ids if rota_name(id) and not self.on_call(id)]:
            raise RotaIsSlow(f"{slow[0]} is slow")

    def refresh_rotas(self) -> None:
        for rota in self.rotas.values():
            rota.refresh()

    def is_active(self, user: str) -> bool:
        """Slack takes a mention of a deactivated account without complaint. In doubt, they are tried."""
        try:
            return not self._ask("users.info", user=user)["user"].get("deleted")
        except SlackRejected as refusal:
            return refusal.code != "user_not_found"
        except SlackRetryable:
            return True

    def is_bot(self, user: str) -> bool:
        try:
            return user == "USLACKBOT" or bool(self._ask("users.info", user=user)["user"].get("is_bot"))
        except SlackRejected:
            return True

    def channel(self, id: str, fresh: bool = False) -> Json:
        """Returns nothing if Slack will not say, as for a private place that Nod is not in."""
        try:
            return dict(self._ask("conversations.info", fresh, channel=id)["channel"])
        except SlackRejected:
            return {}

    def require_open(self, channel: str, fresh: bool) -> None:
        """A channel can be shared at any moment. If [access] forbids that, nothing more is shown in it."""
        if not self._shared_channels and self.channel(channel, fresh).get("is_ext_shared"):
            raise SlackRejected("shared_with_another_organisation")

    def is_public(self, channel: str) -> bool:
        return is_open(self.channel(channel))

    def sees_public_channels(self, user: str) -> bool:
        """Guests, and people of other workspaces, see only the channels that they are in."""
        info = self._ask("users.info", user=user)["user"]
        limited = any(info.get(flag) for flag in ("is_restricted", "is_ultra_restricted", "is_stranger"))
        teams = (info.get("team_id"), *(info.get("enterprise_user") or {}).get("teams", ()))
        return self.identity.team in teams and not limited

    def thread_for_note(self, channel: str, thread: str) -> str | None:
        """Slack never shows a private note in a thread with no replies. In doubt, it goes to the channel."""
        with suppress(SlackRejected, SlackRetryable):
            if thread:
                found = self.slack.call("conversations.replies", channel=channel, ts=thread, limit=2)[
                    "messages"
                ]
                return (
                    thread if any(each["ts"] != thread or each.get("reply_count") for each in found) else None
                )
        return None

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

    def _first_seen(self, tap: Tapped) -> float:
        """This process's own clock is used, so that no other can make an older lookup pass for a newer."""
        with self._taps_lock:
            return self._taps.setdefault((tap.id, tap.at), time.monotonic())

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


def is_open(channel: Json) -> bool:
    return bool(channel) and not any(channel.get(kind) for kind in ("is_im", "is_mpim", "is_private"))


def display_name(info: Json) -> str:
    profile = info.get("profile") or {}
    name = (
        profile.get("display_name") or profile.get("real_name") or info.get("real_name") or info.get("name")
    )
    return " ".join(str(name or info["id"]).split())
