"""The `nod` command.

Each command imports what it needs when it runs: start-up stays quick, the bot
loads no tool code, and a worker loads no Slack library.
"""

import math
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nod.errors import SetupError, StoreUnavailable
from nod_cli.clients.api import GaveUp
from nod_cli.clients.asking import leave, say
from nod_cli.clients.usage import duration, run_gate
from nod_cli.runs.status import Status
from nod_cli.up.child import hold_lifeline

app = typer.Typer(
    help="A Slack agent that asks before it acts.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def show_version(wanted: bool) -> None:
    from importlib.metadata import version

    if wanted:
        typer.echo(f"nod {version('nod')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The web page's port.")] = None,
) -> None:
    """Try Nod in your browser, against a local stand-in for Slack."""
    from nod_cli.up.supervise import up
    from nod_demo.launch import launch

    raise typer.Exit(launch(port, up))


@app.command()
def init() -> None:
    """Write a starter config, an example tool file and the Slack manifest."""
    from nod.config.load import config_path
    from nod_cli.init import write_starter

    write_starter(config_path())


@app.command()
def chat(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="Make this one request, then exit.")
    ] = None,
) -> None:
    """Talk to Nod in this terminal, with no Slack. Your model and tools run for real, and you approve."""
    from nod_cli.chat import chat

    text = " ".join(words).strip() if words else None
    if text == "":
        raise typer.BadParameter("TEXT is blank. Write a request, or leave it out to get a prompt.")
    raise typer.Exit(chat(text))


@app.command(hidden=True)
def chat_worker() -> None:
    """The worker that `nod chat` starts."""
    from nod.config.environment import Environment
    from nod_cli.chat import chat_config
    from workers.serve import serve

    serve(chat_config(), Environment.read())


@app.command()
def doctor(
    live: Annotated[
        str | None,
        typer.Option(metavar="CHANNEL", help="Also try the real path, in a thread of this channel (its id)."),
    ] = None,
    wait: Annotated[str, typer.Option(help="How long --live waits for a tap.")] = "60s",
) -> None:
    """Check the installation, and say how to fix what is wrong. Exits with 1 on any failure."""
    from nod_cli.doctor.examine import examine
    from nod_cli.options import channel_id, seconds

    channel = "" if live is None else channel_id("--live", live)
    raise typer.Exit(0 if examine(channel, seconds("--wait", wait)) else 1)


tools = typer.Typer()
app.add_typer(tools, name="tools")


@tools.callback(invoke_without_command=True)
def list_tools(context: typer.Context) -> None:
    """List the tools, each with the rules that apply to it."""
    from nod.config.load import load_config
    from nod_cli.tools import show_tools

    if not context.invoked_subcommand:
        show_tools(load_config(stand_in=True))


@tools.command()
def saved() -> None:
    """List the saved tools, with their code."""
    from nod_cli.tools import list_saved

    list_saved()


@tools.command()
def remove(name: str) -> None:
    """Remove a saved tool."""
    from nod_cli.tools import remove_saved

    remove_saved(name)


@app.command()
def up() -> None:
    """Start and watch one bot and one worker, and a private Redis unless REDIS_URL is set. SIGHUP reloads."""
    from nod_cli.up.reload import Files
    from nod_cli.up.supervise import up

    files = Files()  # reports a mistake once instead of once for each side
    grace = files.config.workers.grace
    raise typer.Exit(up(os.environ, grace, lambda: typer.echo("Nod is up. Ctrl-C stops it."), files))


@app.command(hidden=True)
def rehearse() -> None:
    """The check that `nod up` makes before a reload."""
    from nod_cli.up.reload import rehearse

    rehearse()
    os._exit(0)  # a tool file may have started a thread


@app.command()
def bot() -> None:
    """Run only the side that talks to Slack, against REDIS_URL."""
    from bot.serve import serve
    from nod.config.environment import Environment
    from nod.config.load import load_config

    serve(load_config(), Environment.read())


@app.command()
def worker() -> None:
    """Run only the side that calls the model and the tools, against REDIS_URL."""
    from nod.config.environment import Environment
    from nod.config.load import load_config
    from workers.serve import serve

    serve(load_config(), Environment.read())


@app.command(
    add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
)
def gate() -> None:
    """Ask a running Nod, wait for approval, then run a program here. Also a hook for Claude Code."""
    raise typer.Exit(run_gate(sys.argv[sys.argv.index("gate") + 1 :]))


@app.command()
def export_gate(file: Path) -> None:
    """Write `nod gate` to FILE, as one program that needs only Python."""
    from nod_cli.clients.one_file import export_gate

    export_gate(file)


@app.command()
def call(
    tool: str,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown on the card.")] = None,
    timeout: Annotated[
        float | None, typer.Option(parser=duration, metavar="TIME", help="Give up after, say, 30m.")
    ] = None,
) -> None:
    """Have a running Nod run one of its tools, and print the result. Needs NOD_URL and NOD_TOKEN."""
    from nod_cli.clients.call import call_tool

    call_tool(tool, words or [], reason, timeout or math.inf)


@app.command()
def mcp(
    wait: Annotated[
        float | None,
        typer.Option(parser=duration, metavar="TIME", help="Answer 'pending' after this; 40s by default."),
    ] = None,
) -> None:
    """Offer a running Nod's tools to an MCP client, on stdio. Needs NOD_URL and NOD_TOKEN."""
    from nod_cli.clients.mcp import serve_mcp

    serve_mcp(wait or 40)  # many MCP clients give up at 60 s


@app.command()
def backup(file: Path) -> None:
    """Write a snapshot of the private Redis to FILE. Nod may be running."""
    from nod_cli.backup import backup

    backup(file)


@app.command()
def restore(
    file: Annotated[Path | None, typer.Argument(help="A backup, for the private Redis.")] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Redis already holds a snapshot that you restored yourself.")
    ] = False,
    archive: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="The audit archive, if the backup does not know it.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on though the audit archive's newer files are lost.")
    ] = False,
) -> None:
    """Go back to a backup, with Nod stopped. Calls that may have run since are asked about again."""
    from nod.config.values import written_path
    from nod_cli.backup import restore, restore_in_place

    if in_place == bool(file):
        raise typer.BadParameter("Give either a FILE or --in-place.")
    folder = None if archive is None else written_path("--archive", archive)
    restore(file, folder, force) if file else restore_in_place(folder, force)


runs = typer.Typer(help="Look at and remove stored conversations.", no_args_is_help=True)
app.add_typer(runs, name="runs")
RunId = Annotated[str, typer.Argument(help="The conversation's id, or a Slack link to its thread.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@runs.command("list")
def list_runs(
    status: Annotated[list[Status] | None, typer.Option(case_sensitive=False, help="Repeatable.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N", show_default=True)] = 20,
    json: AsJson = False,
) -> None:
    """List conversations, the most recently active first."""
    from nod_cli.runs.commands import list_runs

    list_runs(status or (), limit, json)


@runs.command()
def show(id: RunId, json: AsJson = False) -> None:
    """Show all that happened in a conversation."""
    from nod_cli.runs.timeline import show_run

    show_run(id, json)


@runs.command()
def resume(id: RunId) -> None:
    """Bring back a conversation that was set aside, with its subagents."""
    from nod_cli.runs.commands import resume_run

    resume_run(id)


@runs.command()
def purge(id: RunId) -> None:
    """Remove a conversation now, with its subagents."""
    from nod_cli.runs.commands import purge_run

    purge_run(id)


runbooks = typer.Typer(help="List the runbooks, and draft new ones.", no_args_is_help=True)
app.add_typer(runbooks, name="runbooks")


@runbooks.command("list")
def list_runbooks() -> None:
    """List them, each with its trigger and its record."""
    from nod.config.load import load_config
    from nod_cli.runbooks import list_runbooks

    list_runbooks(load_config(stand_in=True))


@runbooks.command()
def draft(id: RunId) -> None:
    """Print a runbook's file, made from a conversation's latest verified plan."""
    from nod_cli.runbooks import draft_runbook

    draft_runbook(id)


schedules = typer.Typer(help="List and cancel the schedules that were made in chat.", no_args_is_help=True)
app.add_typer(schedules, name="schedules")


@schedules.command("list")
def list_schedules(json: AsJson = False) -> None:
    """List them, in every channel."""
    from nod_cli import schedules

    schedules.list_schedules(json)


@schedules.command()
def cancel(id: str) -> None:
    """Cancel one."""
    from nod_cli import schedules

    schedules.cancel_schedule(id)


audit = typer.Typer(help="Export, check and archive the audit trail.", no_args_is_help=True)
app.add_typer(audit, name="audit")
TIME_HELP = "An ISO date or time (UTC unless it says otherwise), or a duration ago such as 7d."


class Format(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


@audit.command()
def export(
    since: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only records before this.")] = None,
    person: Annotated[str | None, typer.Option(metavar="ID", help="Who acted or approved.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="GLOB", help="A tool's name, or a glob.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="LINK", help="A link to a message in it.")] = None,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.jsonl,
) -> None:
    """Write the records to standard output, oldest first."""
    from nod_cli.audit import export

    export(since, until, person, tool, thread, as_csv=format is Format.csv)


@audit.command()
def verify(
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A head that you kept elsewhere.")] = None,
) -> None:
    """Check the hash chain, and print its head. Exits with 1 if the trail was changed."""
    from nod_cli.audit import check

    raise typer.Exit(0 if check(head) else 1)


@audit.command()
def archive(
    to: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Where the files lie. Redis remembers it.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"Only records before this. {TIME_HELP}")
    ] = None,
) -> None:
    """Move chained records from Redis to compressed files. The other commands still read them."""
    from nod.config.values import written_path
    from nod_cli.audit import archive

    archive(None if to is None else written_path("--to", to), until)


policy = typer.Typer(help="Try the rules without running anything.", no_args_is_help=True)
app.add_typer(policy, name="policy")


@policy.command()
def explain(
    tool: str,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    user: Annotated[str | None, typer.Option("--as", metavar="ID", help="The requester.")] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A group of theirs. Repeatable.")
    ] = None,
    channel: Annotated[str | None, typer.Option(metavar="ID", help="Where they ask.")] = None,
    at: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
    origin: Annotated[
        str | None, typer.Option(metavar="NAME", help="How the request came; slack by default.")
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A tool whose result was read, or thread or file. Repeatable."),
    ] = None,
    runbook: Annotated[
        str | None, typer.Option(metavar="NAME", help="The runbook that the call is a step of.")
    ] = None,
    alert: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=VALUE", help="A label of the alert. Repeatable.")
    ] = None,
    verified: Annotated[
        int, typer.Option(min=0, metavar="N", help="The runbook's verified runs in a row, for `earn`.")
    ] = 0,
    used: Annotated[int, typer.Option(min=0, metavar="N", help="The uses so far of a `limit`.")] = 0,
    json: AsJson = False,
) -> None:
    """Say which rule decides a call, and why."""
    from nod.config.load import load_config
    from nod_cli.policy.explain import explain_call, named_values
    from nod_cli.policy.judging import Past
    from nod_cli.policy.supposed import Setting

    setting = Setting(
        user, group or [], channel, at, origin, source or [], runbook, named_values(alert or [], "label")
    )
    explain_call(load_config(stand_in=True), tool, words or [], setting, Past(verified, used), json)


@policy.command()
def replay(file: Annotated[Path, typer.Argument(metavar="NEW.toml")], json: AsJson = False) -> None:
    """Judge past calls by another config's rules, and list each change of verdict, quorum or approvers."""
    from nod_cli.policy.replay import replay_calls

    replay_calls(file, json)


@policy.command("test")
def run_cases(file: Path) -> None:
    """Check the rules against a file of cases, and name dead rules. Exits with 1 if a case fails."""
    from nod.config.load import load_config
    from nod_cli.policy.cases import run_cases

    raise typer.Exit(0 if run_cases(load_config(stand_in=True), file) else 1)


@policy.command()
def suggest(
    at_least: Annotated[int, typer.Option("--min", min=1, metavar="N", help="Cards for one call.")] = 3,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=TIME_HELP)] = None,
) -> None:
    """Print the calls, plans and runbooks that are always approved, with advice, and the calls that never are."""
    from nod.config.load import load_config
    from nod_cli.policy.suggest import suggest_rules

    suggest_rules(load_config(stand_in=True), at_least, since)


evals = typer.Typer(help="Record runs as cases, and replay them against any model.", no_args_is_help=True)
app.add_typer(evals, name="eval")


@evals.command("record")
def record_case(
    id: RunId, to: Annotated[str, typer.Option(metavar="FOLDER", help="Where cases lie.")]
) -> None:
    """Save a run as a case: its request, its tools' results, and what was approved or denied."""
    from nod.config.values import written_path
    from nod_cli.evals.record import record

    record(id, written_path("--to", to))


@evals.command("run")
def run_evaluation(
    folder: Annotated[
        Path | None, typer.Argument(help="A folder of cases, or one case. By default, Nod's own ten.")
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A model's name, or a .toml file with a \\[model]. Repeatable."),
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Tries for each case.")] = 1,
    json: AsJson = False,
) -> None:
    """Replay cases against a model. None of your tools or hooks runs. Exits with 1 if a case fails."""
    from nod_cli.evals.run import evaluate

    raise typer.Exit(0 if evaluate(folder, model or [], repeat, json) else 1)


@app.command()
def report(
    since: Annotated[str, typer.Option(metavar="TIME", help=TIME_HELP)] = "30d", json: AsJson = False
) -> None:
    """Say what Nod did, how well, and at what cost."""
    from nod_cli.report import show_report

    show_report(since, json)


def main() -> None:
    hold_lifeline()
    try:
        app(prog_name="nod")
    except SetupError as error:
        typer.echo(f"nod: {error}", err=True)
        sys.exit(os.EX_CONFIG)
    except GaveUp as error:
        say(str(error))
        leave(error.status)
    except StoreUnavailable as error:
        typer.echo(f"nod: Redis is away or full: {error}", err=True)
        sys.exit(os.EX_UNAVAILABLE)
