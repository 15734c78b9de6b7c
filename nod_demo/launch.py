"""`nod demo`: the real bot, worker and Redis against the Slack stand-in and its web page."""

import errno
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import typer

from nod.config.load import load_config
from nod.errors import SetupError
from nod_demo.agent import Agent, chosen_agent
from nod_demo.page.app import Page
from nod_demo.seed import populate, post_alert
from nod_demo.slack import Slack

DEFAULT_PORT = 8765


def launch(port: int | None, up: Callable[..., int]) -> int:
    """`up` is `nod up`, which the command line hands down."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nod-demo-")))
        slack = start_slack(cleanup, port)
        agent = cleanup.enter_context(chosen_agent(folder / "example"))
        people = populate(slack, config := load_config(agent.config_path))
        # The alert is about the example's service, which an operator's own tools cannot see.
        slack.fallback = Page(slack, people, agent, post_alert(slack) if agent.suggestions else None)
        typer.secho(agent.notice, fg="yellow" if agent.real else None)
        env = environment(slack, agent, folder / "data")

        def begin() -> None:
            if monitor := agent.monitor:
                cleanup.enter_context(monitor.watching(f"http://127.0.0.1:{env['PORT']}/triggers/pages"))
                with suppress(RuntimeError):  # The monitor sends the alert again.
                    monitor.break_service()
            typer.secho(f"Open {slack.url} in your browser. Ctrl-C stops the demo.", bold=True)

        return up(env, config.workers.grace, on_ready=begin)


def start_slack(cleanup: ExitStack, port: int | None) -> Slack:
    if port is None:
        with suppress(OSError):
            return cleanup.enter_context(Slack(DEFAULT_PORT))
    try:
        return cleanup.enter_context(Slack(port or 0))
    except OSError as error:
        reason = (
            "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
        )
        raise SetupError(f"Port {port} {reason}. Choose another with --port, or leave it out.") from None


def environment(slack: Slack, agent: Agent, data_dir: Path) -> dict[str, str]:
    """A blank value counts as unset, and keeps a .env from setting the variable."""
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("SLACK_")},
        **agent.keys,
        **({"PAGES_SECRET": agent.monitor.secret} if agent.monitor else {}),
        "NOD_CONFIG": str(agent.config_path),
        "NOD_DATA_DIR": str(data_dir),
        "NOD_HOST": "127.0.0.1",
        "PORT": str(free_port()),
        "NOD_WORKER_PORT": "",
        "REDIS_URL": "",
        "SLACK_API_URL": slack.api_url,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "SLACK_SIGNING_SECRET": "",
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
