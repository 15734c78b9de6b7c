"""When each schedule will next tick."""

import time
from collections.abc import Mapping

from bot.triggers.schedules import configured, made_in_chat
from nod.config.schema import Config
from nod.conversation.values import Schedule
from nod.cron import Cron, next_tick
from nod.store.connection import Store
from nod_cli.doctor.report import Findings, ok, warning


def check_configured(config: Config) -> Findings:
    return _next_ticks(configured(config))


def check_made_in_chat(config: Config, store: Store) -> Findings:
    made = made_in_chat(store)
    running = {name: each for name, each in made.items() if config.access.opens(each.channel)}
    yield from _next_ticks(running)
    for each in made.values():
        if each not in running.values():
            yield warning(f"A schedule in {each.channel} does not run, because [access] closes that channel.")


def _next_ticks(schedules: Mapping[str, Schedule]) -> Findings:
    for name, each in schedules.items():
        cron = Cron(each.cron, each.timezone)
        when = f"{cron.in_words}. Next: {cron.local(next_tick(cron, time.time()))}"
        yield ok(f"The schedule {name} in {each.channel}: {when}.")
