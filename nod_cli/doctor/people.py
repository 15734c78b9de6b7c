"""The people, groups and channels that the config names."""

from collections.abc import Iterable
from functools import cache
from itertools import islice
from math import inf

from bot.rotas.source import TIMEOUT
from bot.slack.api import SlackRejected
from bot.slack.directory import Directory, display_name
from nod.config.rules import Demands
from nod.config.schema import Config
from nod.groups import is_group, rota_name
from nod_cli.doctor.report import Findings, failure, ok, warning

UNFIT = {
    "deleted": "is deactivated",
    "is_bot": "is a bot",
    "is_restricted": "is a guest",
    "is_ultra_restricted": "is a guest",
}


class People:
    def __init__(self, config: Config, directory: Directory) -> None:
        self.directory, self.slack = directory, directory.slack
        self.triggers, self.clients = config.triggers, config.clients
        self.served = cache(directory.is_served)
        self.demands: dict[str, Demands] = {"[approvals]": config.approvals} | {
            f"Rule {number}": rule.demands(config.approvals)
            for number, rule in enumerate(config.rules, 1)
            if rule.action == "ask"
        }

    def check_named(self, id: str) -> Findings:
        if rota_name(id):
            return self._check_rota(id)
        return self._check_group(id) if is_group(id) else self._check_user(id)

    def check_quorums(self) -> Findings:
        for where, demands in self.demands.items():
            quorum = demands.quorum
            able = self._count(demands.approvers, quorum + 1)
            tally = f"{where} has a quorum of {quorum}, and {able} who can approve"
            fix = "Add approvers, or lower the quorum."
            if self._count((*demands.approvers, *demands.escalate_to), quorum) < quorum:
                yield failure(f"{tally}. {fix}")
            elif able < quorum:
                yield warning(f"{tally} until a card is escalated. {fix}")
            elif able == quorum and not demands.self_approve:
                yield warning(f"{tally}, so their own requests cannot be approved. {fix}")
            else:
                yield ok(f"{where} has enough approvers for its quorum of {quorum}.")

    def check_channels(self) -> Findings:
        uses = {each.channel: f"triggers.{name} works" for name, each in self.triggers.items()}
        uses |= {each.channel: "cards should go" for each in self.demands.values() if each.channel}
        uses |= {each.channel: f"the cards of clients.{name} go" for name, each in self.clients.items()}
        for id, use in uses.items():
            try:
                channel = self.slack.call("conversations.info", channel=id)["channel"]
            except SlackRejected as refusal:
                yield failure(
                    f"Nod cannot see {id} ({refusal.code}). Correct the id, or type /invite @Nod there."
                )
                continue
            if channel.get("is_archived"):
                yield failure(f"{id} is archived, and is where {use}. Name another channel.")
            elif not channel.get("is_member"):
                yield failure(f"Nod is not in {id}, where {use}. Type /invite @Nod there.")
            else:
                yield ok(f"Nod is in {id} (#{channel.get('name')}).")

    def _check_user(self, id: str) -> Findings:
        try:
            info = self.slack.call("users.info", user=id)["user"]
        except SlackRejected as refusal:
            yield failure(f'Cannot find {id} ({refusal.code}). Use "Copy member ID" in their Slack profile.')
            return
        who = f"{id} ({display_name(info)})"
        if self.served(id):
            yield ok(f"{who} is an active, full member.")
        else:
            why = next((why for flag, why in UNFIT.items() if info.get(flag)), "is outside this organisation")
            yield failure(f"{who} {why}. Name an active, full member in the config instead.")

    def _check_group(self, id: str) -> Findings:
        members = self.directory.members(id)
        if members is None:
            yield failure(f"Cannot read the group {id}. Correct the id, and check the usergroups:read scope.")
        elif members:
            yield ok(f"The group {id} has {len(members)} member(s).")
        else:
            yield warning(f"The group {id} is empty. Add people to it in Slack.")

    def _check_rota(self, id: str) -> Findings:
        rota = self.directory.rotas[id]
        on_call = rota.on_call(-inf, patience=2 * TIMEOUT) or rota.latest
        if on_call.failure:
            yield failure(
                f"{id} approves nobody, because {on_call.failure}. Correct that, or [rotas.{rota.name}]."
            )
        elif on_call.strangers:
            yield failure(f"Someone who is on call in {id} cannot approve: {on_call.doubt}.")
        elif not on_call.users:
            unused = " PagerDuty lists nobody for a wrong id, or a schedule that no escalation policy uses."
            yield warning(f"Nobody is on call in {id} now.{unused * bool(rota.config.pagerduty)}")
        for user in on_call.users:
            if self.served(user):
                yield ok(f"{user} ({self.directory.name(user)}) is on call in {id} now.")
            else:
                yield failure(f"{user} is on call in {id}, but is no active, full member of this workspace.")

    def _count(self, ids: Iterable[str], enough: int) -> int:
        """Stops early, since each person costs a request and a group may be large."""
        return len(list(islice(filter(self.served, sorted(self.directory.everyone_in(ids))), enough)))
