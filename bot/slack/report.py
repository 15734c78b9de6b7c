"""`/nod report`: the report for one channel, which names nothing from any other."""

import threading
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from bot.slack.views.blocks import moment, notification, visible
from bot.triggers.schedules import is_schedule
from nod.audit.chain import BrokenArchive, position, time_of
from nod.audit.report import Figures, Report, report_on
from nod.audit.runs import Trail
from nod.config.schema import Config
from nod.errors import NotServed
from nod.store import audit
from nod.store.connection import Store

MAX_RECORDS = 100_000  # of all channels; reading more would keep the bot from its other work
ONE_AT_A_TIME = threading.Lock()  # Reports must not take every thread from the cards.
LISTED = 5
TOO_MUCH = (
    "That period holds too much to read here. Try `/nod report 1d`, or have the operator run `nod report`."
)
NO_ARCHIVE = "The bot cannot read the audit trail's archive, so this begins later. `nod report` reads it all."
BRIEFLY = ("Incidents", "Plans run", "Plans verified", "Plans undone", "Median time to a verified fix")


def channel_report(config: Config, store: Store, channel: str, since: float) -> str:
    if not ONE_AT_A_TIME.acquire(blocking=False):
        raise NotServed("I am making another report. Ask again in a few seconds.")
    try:
        trail, gaps = read_trail(config, store, since), []
    except BrokenArchive:  # It may lie on a disk that only the operator's commands have.
        since = time_of(audit.archive_of(store).last_id).timestamp()
        trail, gaps = read_trail(config, store, since, skip_archive=True), [NO_ARCHIVE]
    finally:
        ONE_AT_A_TIME.release()
    report = report_on([run for run in trail.runs if run.channel == channel], config.prices, trail.unreadable)
    lines = [f"*This channel, since {moment(since)}*", *report_lines(report)]
    return "\n".join([*lines, *gaps, *(notification(gap, 500) for gap in report.gaps)])


def read_trail(config: Config, store: Store, since: float, skip_archive: bool = False) -> Trail:
    trail = Trail(partial(is_schedule, config))
    found = (
        audit.entries_after(store, position(audit.archive_of(store).last_id))
        if skip_archive
        else audit.entries(store, datetime.fromtimestamp(since, UTC))
    )
    for entry in islice(found, MAX_RECORDS):
        trail.read(entry)
    if next(found, None):
        raise NotServed(TOO_MUCH)
    return trail


def report_lines(report: Report) -> list[str]:
    def name(text: str) -> str:
        return notification(visible(text), 80)

    def briefly(figures: Figures) -> str:
        words = figures.in_words()
        return " · ".join(f"{label.lower()} {words[label]}" for label in BRIEFLY)

    parts = {
        "Triggers": [f"{name(key)}: {briefly(each)}" for key, each in report.triggers.items()],
        "Runbooks": [f"{name(key)}: {briefly(each)}" for key, each in report.runbooks.items()],
        "Noisiest alerts": [
            f"{name(each.alert)}: {each.incidents:,}" for each in report.noisiest_alerts[:LISTED]
        ],
        "Models": [
            f"{name(key)}: tokens in {each.input_tokens.in_words()} · out {each.output_tokens.in_words()}"
            f" · cost {each.cost.in_words(2)}"
            for key, each in report.models.items()
        ],
    }
    lines = [f"{label}: {value}" for label, value in report.total.in_words().items()]
    for heading, rows in parts.items():
        more = [f"and {len(rows) - LISTED} more"] if rows[LISTED:] else []
        lines += [f"*{heading}*", *(f"• {row}" for row in (*rows[:LISTED], *more))] if rows else []
    return lines
