"""The `nod` command.

Each command imports what it needs when it runs: start-up stays quick, the bot
loads no tool code, and a worker loads no Slack library.
"""

import os
import sys
from typing import Annotated

import typer

from bot.up import lifeline
from workers.base import SetupError

app = typer.Typer(
    help="A Slack agent that asks before it acts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.command()
def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The web page's port.")] = None,
) -> None:
    """Try Nod in your browser, against a local stand-in for Slack."""
    from bot.demo.launch import launch

    raise typer.Exit(launch(port))


@app.command()
def init() -> None:
    """Write a starter config, an example tool file and the Slack manifest."""
    from bot.cli.init import write_starter
    from workers.config.load import config_path

    write_starter(config_path())


@app.command()
def tools() -> None:
    """List the tools, each with the rules that apply to it."""
    from bot.cli.tools import show_tools
    from workers.config.load import load_config

    show_tools(load_config())


@app.command()
def up() -> None:
    """Start and watch one bot and one worker, and a private Redis unless REDIS_URL is set."""
    from bot.up.supervise import up
    from workers.config.load import load_config

    load_config()  # reads .env, and reports a mistake once instead of once for each side
    raise typer.Exit(up(os.environ, on_ready=lambda: typer.echo("Nod is up. Ctrl-C stops it.")))


@app.command()
def bot() -> None:
    """Run only the side that talks to Slack, against REDIS_URL."""
    from bot.serve import serve
    from workers.config.environment import Environment
    from workers.config.load import load_config

    serve(load_config(), Environment.read())


@app.command()
def worker() -> None:
    """Run only the side that calls the model and the tools, against REDIS_URL."""
    from workers.config.environment import Environment
    from workers.config.load import load_config
    from workers.serve import serve

    serve(load_config(), Environment.read())


runs = typer.Typer(help="Look at and remove stored conversations.", no_args_is_help=True)
app.add_typer(runs, name="runs")


@runs.command()
def purge(id: Annotated[str, typer.Argument(help="The conversation's id.")]) -> None:
    """Remove a conversation now."""
    from bot.cli.runs import purge_run

    purge_run(id)


def main() -> None:
    lifeline.hold()
    try:
        app(prog_name="nod")
    except SetupError as error:
        typer.echo(f"nod: {error}", err=True)
        sys.exit(os.EX_CONFIG)
