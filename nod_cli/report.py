"""`nod report`: what Nod did, how well, and at what cost."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial

from bot.triggers.schedules import is_schedule
from nod.audit.chain import iso
from nod.audit.report import Figures, report_on
from nod.audit.runs import Trail
from nod.config.load import load_config
from nod.store.audit import entries
from nod.terminal import as_json, show
from nod.text import on_one_line, utc
from nod_cli.options import moment
from nod_cli.store import operator_store
from nod_cli.tables import show_table

SIDE_BY_SIDE = 6


def show_report(since: str, json: bool) -> None:
    start, config = moment("--since", since), load_config(stand_in=True)
    trail = Trail(partial(is_schedule, config))
    with operator_store() as store:
        for entry in entries(store, start):
            trail.read(entry)
    report = report_on(trail.runs, config.prices, trail.unreadable)
    if json:
        print(as_json({"since": iso(start)} | asdict(report)))
        return
    show(f"Since {utc(start.timestamp())}")
    show_figures("In all", {"": report.total})
    for heading, groups in (
        ("Trigger", report.triggers),
        ("Channel", report.channels),
        ("Runbook", report.runbooks),
    ):
        show_figures(heading, groups)
    alerts = [
        [on_one_line(each.alert, 70), f"{each.incidents:,}", each.called_noise.in_words()]
        for each in report.noisiest_alerts
    ]
    models = [
        [name, f"{m.replies:,}", m.input_tokens.in_words(), m.output_tokens.in_words(), m.cost.in_words(2)]
        for name, m in report.models.items()
    ]
    show_part(["Noisiest alerts", "Incidents", "Called noise"], alerts)
    show_part(["Model", "Replies", "Tokens in", "Tokens out", "Cost"], models)
    for line in ["", *report.gaps] if report.gaps else ():
        show(line)


def show_figures(heading: str, groups: Mapping[str, Figures]) -> None:
    names = list(groups)
    for some in (names[n : n + SIDE_BY_SIDE] for n in range(0, len(names), SIDE_BY_SIDE)):
        columns = [groups[name].in_words() for name in some]
        show_part(
            [heading, *some], [[f"  {label}", *(each[label] for each in columns)] for label in columns[0]]
        )


def show_part(heading: list[str], rows: list[list[str]]) -> None:
    if rows:
        show()
        show_table([heading, *rows])
