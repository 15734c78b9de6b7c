"""Every check, in order."""

import logging
import os
import sys

from bot.slack.directory import Directory, rotas_in
from nod.config.environment import Environment, drop_slack_variables
from nod.config.load import config_path, load_config
from nod.config.schema import Config
from nod.masking import learn_secrets
from nod.runtime.logs import configure_logs
from nod_cli.doctor import clients, model, schedules, slack, storage, tools, triggers, variables
from nod_cli.doctor.people import People
from nod_cli.doctor.report import Report, ok, warning


def examine(live_in: str = "", wait: float = 0) -> bool:
    """With a channel, it also tries the real path there, and waits that many seconds for a tap."""
    configure_logs()
    logging.disable()  # the report says it all, with no traceback
    report = Report(sys.stdout)
    config = environment = directory = None
    with report.attempting("Config"):
        config = _config()
        report.add("Config", ok(f"{config_path()} is valid."))
        learn_secrets(config.secret_variables)
    with report.attempting("Environment"):
        environment = Environment.read()
    report.check("Environment", variables.check_env_file)
    if config:
        present = {name for name, value in os.environ.items() if value.strip()}
        report.check("Environment", variables.check_named, config, present)
        report.check("Trigger", triggers.check_secrets, config)
    drop_slack_variables()  # as a worker does before it loads any tool

    if environment:
        directory = _check_slack(report, config, environment)
        bot_user = directory.identity.user if directory else ""
        report.check("Redis", storage.check_redis, environment, bot_user, config)
    else:
        report.add("Not checked", warning("Slack and Redis. Correct the environment first."))
    if config:
        _check_agent(report, config, bool(live_in))
    else:
        report.add(
            "Not checked", warning("The approvers, the model and the tools. Correct the config first.")
        )
    if live_in and directory and config and environment:
        _check_live(report, directory, live_in, config, environment, wait)
    elif live_in:
        report.add("Not checked", warning("The live path. Correct the config and the Slack token first."))
    return report.conclude()


def _check_live(
    report: Report, directory: Directory, channel: str, config: Config, environment: Environment, wait: float
) -> None:
    from nod_cli.doctor import live  # It loads Bolt and every view.

    report.check("Live", live.check_samples, directory)
    with report.attempting("Live"):
        thread = live.Thread(directory, channel)
        for check in (thread.check_messages, thread.check_upload, thread.check_session):
            report.check("Live", check)
        report.check("Live", thread.check_tap, config, environment, storage.a_bot_may_run(environment), wait)


def _config() -> Config:
    try:
        return load_config()
    finally:
        learn_secrets(())  # .env is read even beside a broken config


def _check_slack(report: Report, config: Config | None, environment: Environment) -> Directory | None:
    """Returns None if Nod cannot sign in."""
    directory = None
    report.check("Slack", slack.check_events, environment)
    with report.attempting("Slack"):
        directory, scopes = slack.sign_in(environment)
        report.add("Slack", ok(f"SLACK_BOT_TOKEN works in workspace {directory.identity.team}."))
        report.check("Slack", slack.check_scopes, scopes)
        if config:
            directory.rotas = rotas_in(directory.slack, config.rotas)
            directory.refresh_rotas()
            people = People(config, directory)
            for id in dict.fromkeys((*config.people_named, *directory.rotas)):
                report.check("People", people.check_named, id)
            report.check("Quorum", people.check_quorums)
            report.check("Channel", people.check_channels)
            report.check("Trigger", triggers.check_bots, config, directory)
    return directory


def _check_agent(report: Report, config: Config, live: bool) -> None:
    for each in config.models:
        report.check("Model", model.check_model, each, live)
    report.check("Instructions", tools.check_texts, config)
    report.check("Triggers", schedules.check_configured, config)
    report.check("Hooks", tools.check_hooks, config)
    inventory = tools.Inventory(config)
    report.check("Tools", inventory.check_own)
    report.check("Command", tools.check_commands, config)
    report.check("Toolsets", tools.check_toolsets, config)
    report.check("MCP", inventory.check_servers)
    report.check("Runbooks", inventory.check_runbooks)
    report.check("Clients", clients.check_clients, config, inventory.tools)
    report.check("Sandbox", tools.check_scripts, config)
    report.check("Sandbox", tools.check_shell, config)
    report.check("Rules", inventory.check_rules)
    report.check("Trigger", triggers.check_tools, config, inventory.names, bool(inventory.missing))
