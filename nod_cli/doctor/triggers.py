"""Each trigger's secret, tools and bots. Its channel is checked with the others."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase

from bot.slack.api import SlackRejected
from bot.slack.directory import Directory
from nod.config.schema import Config
from nod_cli.doctor.report import Finding, Findings, failure, ok, warning

LONG_ENOUGH = 16
MAKE_ONE = "Make one with `openssl rand -hex 24`, put it in .env, and give the sender the same."


def check_secrets(config: Config) -> Findings:
    for name, trigger in config.triggers.items():
        if not (variable := trigger.secret_env):
            continue
        if not (secret := os.environ.get(variable, "").strip()):
            fix = "Copy the signing secret into .env." if trigger.source == "pagerduty" else MAKE_ONE
            yield failure(f"{variable} is not set, so triggers.{name} keeps the bot from starting. {fix}")
        elif len(secret) < LONG_ENOUGH:
            yield warning(
                f"{variable}, the secret of triggers.{name}, has fewer than {LONG_ENOUGH} characters, "
                f"and whoever guesses it can start runs. {MAKE_ONE}"
            )
        else:
            yield ok(f"{name} takes deliveries at POST /triggers/{name}, with the secret in {variable}.")


def check_tools(config: Config, tools: Collection[str], incomplete: bool) -> Findings:
    doubt = " Or it is for a tool that did not load." * incomplete
    for name, trigger in config.triggers.items():
        for glob in trigger.tools:
            if not any(fnmatchcase(tool, glob) for tool in tools):
                yield warning(
                    f"{glob!r} in triggers.{name}.tools matches no tool. Check its spelling.{doubt}"
                )


def check_bots(config: Config, directory: Directory) -> Findings:
    for name, trigger in config.triggers.items():
        for id in trigger.bots or ():
            yield _check_bot(f"{id} in triggers.{name}.bots", id, directory)


def _check_bot(where: str, id: str, directory: Directory) -> Finding:
    fix = 'Use "Copy member ID" in the profile of the bot that posts the alerts.'
    if id in (directory.identity.bot, directory.identity.user):
        return failure(f"{where} is Nod, whose own messages start nothing. {fix}")
    kind = "bot" if id.startswith("B") else "user"
    try:
        info = directory.slack.call(f"{kind}s.info", **{kind: id})[kind]
    except SlackRejected as refusal:
        return failure(f"Cannot find {where} ({refusal.code}). {fix}")
    if info.get("deleted"):
        return failure(f"{where} is deactivated. {fix}")
    if kind == "user" and not info.get("is_bot"):
        return failure(f"{where} is a person, not a bot. {fix}")
    return ok(f"{where} is the bot {info.get('name')}.")
