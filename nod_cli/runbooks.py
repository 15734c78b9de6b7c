"""`nod runbooks`: each runbook with its record, and a file drafted from a verified plan."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from nod.config.load import load_config
from nod.config.runbooks import Runbook
from nod.config.schema import Config
from nod.conversation.values import Record
from nod.drafts import can_be_saved, draft_of
from nod.errors import SetupError, StoreUnavailable
from nod.masking import learn_secrets, mask
from nod.store.trust import record_of
from nod.terminal import show
from nod_cli.policy.supposed import offline_tools
from nod_cli.runs.stored import load, resolve
from nod_cli.store import operator_store
from workers.agent.runbook_tool import runbooks_in


def list_runbooks(config: Config) -> None:
    books = {each.name: each.book for each in runbooks_in(offline_tools(config))}
    if not books:
        show(
            f"{config.folder / 'runbooks'} holds no runbook. `nod runbooks draft ID` makes one from a verified plan."
        )
        return
    try:
        with operator_store() as store:
            records = {name: record_of(store, name, book.version) for name, book in books.items()}
        ending = f"{len(books)} runbook(s)."
    except (SetupError, StoreUnavailable) as error:
        records, ending = {}, f"The records are not shown, because Redis cannot be read. {error}"
    for name, book in books.items():
        show(f"{name}: {' '.join(book.description.split())}")
        for line in _described(book, records.get(name)):
            show(f"    {line}")
    show(ending)


def _described(book: Runbook, record: Record | None) -> Iterator[str]:
    if on := book.on:
        yield f"Trigger: {on.trigger}" + (f", when {' '.join(on.when.split())}" if on.when else "")
    else:
        yield "Trigger: none, so a person or the model calls it"
    if record and record.runs:
        last = (
            f"{datetime.fromtimestamp(record.last_at, UTC):%Y-%m-%d %H:%M} UTC"
            if record.verified
            else "never"
        )
        yield f"Record: {record.verified} of {record.runs} run(s) verified; streak: {record.streak}; last fix: {last}"
    elif record:
        yield "Record: this version has not run yet"


def draft_runbook(written: str) -> None:
    with suppress(SetupError):  # The journal is masked already. The config may have named more secrets since.
        learn_secrets(load_config(stand_in=True).secret_variables)
    with operator_store() as store:
        run = load(store, resolve(store, written))
    if run.fault:
        raise SetupError(f"{run.id} is damaged. {run.fault}")
    if not (call := next(filter(can_be_saved, reversed(run.state.calls.values())), None)):
        ran = [each.name for each in run.state.calls.values() if each.plan and each.plan.runbook]
        raise SetupError(
            f"{run.id} has no verified plan to draft. A plan counts if one of its checks was false and became "
            "true, and nobody tapped Undo." + (f" {ran[-1]} is a runbook already." if ran else "")
        )
    draft = draft_of(call, run.state)
    for line in mask(draft.text).removesuffix("\n").split("\n"):
        show(line)
