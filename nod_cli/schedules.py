"""`nod schedules`: every schedule that was made in chat, wherever it runs."""

from nod.cron import Cron
from nod.errors import SetupError
from nod.store import channel_items
from nod.terminal import as_json, show
from nod_cli.store import operator_store


def list_schedules(json: bool) -> None:
    with operator_store() as store:
        schedules = channel_items.schedules(store)
    if json:
        print(as_json([each.model_dump(mode="json", exclude={"kind"}) for each in schedules]))
        return
    for each in schedules:
        when = Cron(each.cron, each.timezone).in_words
        show(f"{each.id}  in {each.channel}, by {each.author.name} ({each.author.id}): {when}")
        show(f"    {as_json(each.text)}")
    show(f"{len(schedules)} schedule(s) from chat. Those in nod.toml are not listed.")


def cancel_schedule(written: str) -> None:
    with operator_store() as store:
        found = [each for each in channel_items.schedules(store) if each.id == written.strip().lower()]
        if not found:
            raise SetupError(f"There is no schedule {written!r}. `nod schedules list` shows their ids.")
        channel_items.remove_as_operator(store, found[0])
    show(f"Cancelled {found[0].id}. A run that has begun goes on until someone says stop in its thread.")
