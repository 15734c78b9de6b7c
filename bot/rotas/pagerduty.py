"""Who is on call in a PagerDuty schedule. PagerDuty has applied its layers and overrides."""

import httpx
from pydantic import BaseModel, ValidationError

from bot.rotas.source import Shift, Unreadable, fetch, secret
from nod.config.rotas import RotaConfig


class Reference(BaseModel):
    id: str
    summary: str = ""
    name: str = ""
    email: str = ""


class Entry(BaseModel):
    user: Reference
    schedule: Reference | None = None


class Page(BaseModel):
    oncalls: list[Entry]
    more: bool = False


def shifts(rota: RotaConfig, deadline: float) -> set[Shift]:
    """PagerDuty lists a person once for each escalation policy and level that uses the schedule."""
    token = secret(rota.secret_variable)
    if not (token.isascii() and token.isprintable()):
        raise Unreadable(f"{rota.token_env} is not one line of ASCII")
    headers = {"Authorization": f"Token token={token}", "Accept": "application/vnd.pagerduty+json;version=2"}
    entries: list[Entry] = []
    while True:
        query = {"schedule_ids[]": rota.pagerduty, "include[]": "users", "limit": 100, "offset": len(entries)}
        url = httpx.URL(f"{rota.url.rstrip('/')}/oncalls", params=query)
        try:
            page = Page.model_validate_json(fetch("PagerDuty", url, deadline, headers))
        except ValidationError:
            raise Unreadable("PagerDuty's answer is not a list of who is on call") from None
        entries += page.oncalls
        if not page.more:
            break
    users = (each.user for each in entries if each.schedule and each.schedule.id == rota.pagerduty)
    return {
        Shift(
            user.name or user.summary or user.id, (user.id, user.email, user.name, user.summary), user.email
        )
        for user in users
    }
