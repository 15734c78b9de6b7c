"""Tells a channel when one of its runbooks has earned trust, or lost it."""

from nod.conversation.events import TrustChanged
from nod.conversation.values import Guard, Place
from nod.store import trust
from nod.store.commit import commit
from nod.store.connection import Store, new_id
from workers.agent.run import Agent
from workers.agent.runbook_tool import runbooks_in


def tell_of_trust(store: Store, agent: Agent) -> None:
    """Every worker looks, and the guard lets one of them tell."""
    config = agent.config
    earns = {rule.earn for rule in config.rules if rule.earn}
    triggers = {each.name: each.book.on.trigger for each in runbooks_in(agent.toolbox.fixed) if each.book.on}
    for runbook in trust.recorded(store):
        fields = trust.fields_of(store, runbook)
        streak, text = trust.news_in(runbook, fields, earns)
        if str(streak) == fields.get("told", "0"):
            continue
        notices = []
        if text:  # A record that was lost has no news, and no channel either.
            channel = config.triggers[triggers[runbook]].channel if runbook in triggers else fields["channel"]
            notices.append((new_id(), TrustChanged(runbook=runbook, place=Place(channel=channel), text=text)))
        told = Guard(subject="told", name=runbook, expected=fields.get("told", ""))
        commit(store, notices, [told], [trust.telling(runbook, streak)])
