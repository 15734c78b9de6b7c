"""Slack's tokens and scopes."""

import json

from bot.slack.api import DirectApi, SlackRejected, refuse_rotating
from bot.slack.directory import Directory, Identity
from nod.config.environment import Environment
from nod.errors import SetupError
from nod_cli.doctor.report import Findings, failure, ok, warning
from nod_cli.init import MANIFEST, STARTER

BOT_TOKEN_FIX = (
    "Copy the Bot User OAuth Token (xoxb-…) from your Slack app's OAuth & Permissions page into .env."
)
SECRET_FIX = "Copy the Signing Secret from your Slack app's Basic Information page."
APP_TOKEN_FIX = (
    "Create an app-level token (xapp-…) with connections:write on your Slack app's Basic Information page."
)
OPTIONAL_SCOPES = {"users:read.email", "assistant:write"}  # Only rotas and agent sessions need these.

KINDS = {
    "xoxb-": "a bot token, which belongs in SLACK_BOT_TOKEN",
    "xapp-": "an app-level token, which belongs in SLACK_APP_TOKEN",
    "xoxp-": "a user's token, which Nod does not use",
}


def refuse_other_kinds(variable: str, value: str, prefix: str, fix: str) -> None:
    """Slack's answer does not say that two values were swapped, and auth.test takes any kind of token."""
    if (kind := KINDS.get(value[:5])) and value[:5] != prefix:
        raise SetupError(f"{variable} holds {kind}. {fix}")


def sign_in(environment: Environment) -> tuple[Directory, str | None]:
    """Also returns the token's scopes, as Slack lists them."""
    if not environment.slack_bot_token:
        raise SetupError(f"SLACK_BOT_TOKEN is not set. {BOT_TOKEN_FIX}")
    refuse_rotating(environment.slack_bot_token)
    refuse_other_kinds("SLACK_BOT_TOKEN", environment.slack_bot_token, "xoxb-", BOT_TOKEN_FIX)
    api = DirectApi(environment.slack_bot_token, environment.slack_api_url)
    try:
        me = api.respond("auth.test")
    except SlackRejected as refusal:
        raise SetupError(f"Slack rejects SLACK_BOT_TOKEN ({refusal.code}). {BOT_TOKEN_FIX}") from None
    if not me.get("bot_id"):
        raise SetupError(f"SLACK_BOT_TOKEN is not a bot's token. {BOT_TOKEN_FIX}")
    headers = {name.lower(): value for name, value in me.headers.items()}
    return Directory(api, Identity.of(api.call("auth.test"))), headers.get("x-oauth-scopes")


def check_scopes(granted: str | None) -> Findings:
    needed = set(json.loads((STARTER / MANIFEST).read_bytes())["oauth_config"]["scopes"]["bot"])
    needed -= OPTIONAL_SCOPES
    if granted is None:
        yield warning(f"Slack did not list the token's scopes. Compare them with {MANIFEST} yourself.")
    elif missing := sorted(needed - {scope.strip() for scope in granted.split(",")}):
        yield failure(
            f"The bot token lacks {', '.join(missing)}. Add that under OAuth & Permissions, and reinstall the app."
        )
    else:
        yield ok(f"The bot token has all {len(needed)} scopes.")


def check_events(environment: Environment) -> Findings:
    if token := environment.slack_app_token:
        refuse_other_kinds("SLACK_APP_TOKEN", token, "xapp-", APP_TOKEN_FIX)
        try:
            # This only asks for an address. Connecting would take events away from the bots.
            DirectApi(token, environment.slack_api_url).respond("apps.connections.open", app_token=token)
            yield ok("SLACK_APP_TOKEN works, for Socket Mode.")
        except SlackRejected as refusal:
            yield failure(f"Slack rejects SLACK_APP_TOKEN ({refusal.code}). {APP_TOKEN_FIX}")
    elif secret := environment.slack_signing_secret:
        refuse_other_kinds("SLACK_SIGNING_SECRET", secret, "", SECRET_FIX)
        yield ok("SLACK_SIGNING_SECRET is set, for HTTP mode. Only a request from Slack can prove it right.")
    else:
        yield failure(f"Set SLACK_APP_TOKEN, or SLACK_SIGNING_SECRET for HTTP mode. {APP_TOKEN_FIX}")
