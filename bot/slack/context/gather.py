"""What a message to Nod refers to: the thread that it has not yet read, other threads, and attached files."""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple
from zoneinfo import ZoneInfo

from bot.slack.api import SlackRejected, SlackRetryable
from bot.slack.context.attachments import file_refs, read_files
from bot.slack.context.frame import framed, named, quoted
from bot.slack.context.incoming import as_typed, besides_text, flatten
from bot.slack.context.other_threads import (
    MAX_THREADS,
    earlier_direct_threads,
    forwarded_from,
    linked_threads,
    may_quote,
)
from bot.slack.delivery.sender import marks
from bot.slack.directory import Directory
from nod.config.rules import AccessConfig
from nod.conversation.events import Received
from nod.conversation.values import Person, Picture, Place
from nod.data import Json
from nod.masking import mask
from nod.text import utc

MAX_MESSAGES = 50  # besides the root
MAX_CHARACTERS = 40_000
MAX_OF_ONE = 12_000


class Gathered(NamedTuple):
    material: str
    pictures: tuple[Picture, ...]
    sources: tuple[str, ...]  # the kinds of material, as rules know them
    others: list[Place]  # the other threads that it quotes
    unsigned: set[Place]  # those of forwards that Nod may have written, which name no conversation
    posters: set[str]  # the conversations whose posts it quotes; a card may stand far from its own thread


def gather(
    directory: Directory,
    access: AccessConfig,
    received: Received,
    since: str,
    known: Collection[str],
    include_own: bool,
) -> Gathered:
    try:
        messages = [
            message
            for message in thread(directory, received, since)
            if message["ts"] not in known and (include_own or not is_own(directory, message))
        ]
        entries = transcript(directory, messages, received.place.thread)
    except SlackRejected as refusal:
        messages, entries = [], [f"[The thread could not be read: Slack said {refusal.code}.]"]
    quotes, others, read = other_threads(directory, access, received)
    entries += quotes
    # A forward or a link's preview quotes its thread, even one that is not read.
    forwards = (besides_text(each) for each in messages + read if not is_own(directory, each))
    others += linked_threads(received, received.attached, *forwards)
    unsigned = set(received.forwards)
    for message in messages + read:
        unsigned.update(forwarded_from(message, directory.identity))
    if received.attached:
        what = "The message that you are asked about" if received.shortcut else "Part of the message to you"
        entries.append(f"{what}:\n{quoted(as_typed(received.attached, directory.name), MAX_OF_ONE)}")
    files = {file.id: (file, "the message to you") for file in received.files}
    for message in reversed(messages):
        for file in file_refs(message):
            files.setdefault(file.id, (file, f"the message of {when(message)}"))
    attached, pictures = read_files(directory.slack, files.values())
    sources = ("file",) * bool(files) + ("thread",) * bool(entries)
    return Gathered(
        framed(entries + attached),
        tuple(pictures),
        sources,
        others,
        unsigned,
        posters(directory, messages + read),
    )


def posters(directory: Directory, messages: list[Json]) -> set[str]:
    found = (str(each) for message in messages if is_own(directory, message) for each in marks(message))
    return {each.split(":")[1] for each in found if each.startswith("nod:")}


def other_threads(
    directory: Directory, access: AccessConfig, received: Received
) -> tuple[list[str], list[Place], list[Json]]:
    """Returns the entries, and the threads and messages that were read. A refusal says nothing about the channel."""
    entries: list[str] = []
    read: list[Json] = []
    wanted: dict[Place, str] = {}
    try:
        wanted = dict.fromkeys(
            earlier_direct_threads(directory, received), "An earlier exchange in this direct message"
        )
    except SlackRejected as refusal:
        if refusal.code != "channel_not_found":  # A slash command can come from two people's own messages.
            entries.append(f"[The earlier direct messages could not be read: Slack said {refusal.code}.]")
    for number, place in enumerate(
        linked_threads(received, received.text, received.attached)[: MAX_THREADS + 1], 1
    ):
        if number > MAX_THREADS:
            entries.append(f"[Only the first {MAX_THREADS} linked threads were read.]")
        elif may_quote(directory, access, place.channel, received.place.channel):
            wanted[place] = f"The thread of link {number}"
        else:
            entries.append(
                f"[The thread of link {number} was not read: not everyone here is known to have access.]"
            )
    for place, what in wanted.items():
        try:
            found = directory.slack.pages(
                "conversations.replies",
                "messages",
                channel=place.channel,
                ts=place.thread,
                include_all_metadata=True,
            )
            messages = sorted(
                {each["ts"]: each for each in found}.values(), key=lambda each: Decimal(each["ts"])
            )
            quotes = transcript(directory, messages, place.thread, MAX_CHARACTERS // len(wanted))
            entries += [f"[{what} begins.]", *quotes, f"[{what} ends.]"]
            read += messages
        except SlackRejected as refusal:
            entries.append(f"[{what} could not be read: Slack said {refusal.code}.]")
    return entries, list(wanted), read


def setting(directory: Directory, received: Received, person: Person) -> str:
    """Tells the model where the message was written, and what "at nine" means to its author."""
    facts = []
    with suppress(SlackRetryable):
        id = received.place.channel
        channel = {"is_im": True} if id.startswith("D") else directory.channel(id)
        if channel.get("is_im") or channel.get("is_mpim"):
            facts.append("a direct message")
        elif name := channel.get("name"):
            facts.append(f"channel {named(f'#{name}')}")
    with suppress(ValueError, KeyError):
        local = datetime.fromtimestamp(received.at, ZoneInfo(zone := directory.timezone(person.id)))
        facts.append(f"author's time {local:%a %H:%M}, zone {zone}")
    return f"[Setting: {'; '.join(facts)}]" if facts else ""


def to_store(markup: str) -> str:
    """It keeps well over what is shown of a message, so that the model is still told of a cut."""
    return mask(markup)[: 5 * MAX_OF_ONE]


def thread(directory: Directory, received: Received, since: str) -> list[Json]:
    place = received.place
    if not received.ts or place.thread in ("", received.ts):
        return []
    replies = directory.slack.pages(
        "conversations.replies",
        "messages",
        channel=place.channel,
        ts=place.thread,
        oldest=since or None,
        latest=received.ts,
        include_all_metadata=True,
    )
    # Slack sends the root whatever the range, and may send it on every page.
    after, before = Decimal(since or 0), Decimal(received.ts)
    found = {ts: message for message in replies if after < (ts := Decimal(message["ts"])) < before}
    return [found[ts] for ts in sorted(found)]


def transcript(
    directory: Directory, messages: list[Json], root_ts: str, room: int = MAX_CHARACTERS
) -> list[str]:
    """The root, then as many of the newest replies as fit."""
    root = [entry(directory, message) for message in messages if message["ts"] == root_ts]
    replies = messages[len(root) :]
    room -= sum(map(len, root))
    newest: list[str] = []
    for message in reversed(replies[-MAX_MESSAGES:]):
        text = entry(directory, message)
        if (room := room - len(text)) < 0:
            break
        newest.insert(0, text)
    missing = len(replies) - len(newest)
    return root + ([f"[Earlier messages left out for length: {missing}.]"] if missing else []) + newest


def entry(directory: Directory, message: Json) -> str:
    body = quoted(flatten(message, directory.name), MAX_OF_ONE) or "[No text.]"
    return f"Message from {author(directory, message)} at {when(message)}:\n{body}"


def author(directory: Directory, message: Json) -> str:
    user, bot = message.get("user"), message.get("bot_id")
    name = message.get("username") or (message.get("bot_profile") or {}).get("name")
    if user and not directory.is_bot(user):
        name, kind = None, "a person, through an app" if bot else "a person"
    else:
        kind = "you" if is_own(directory, message) else "a bot"
    return (
        f"{named(name or (directory.name(user) if user else 'unnamed'))} ({user or bot or 'no id'}, {kind})"
    )


def is_own(directory: Directory, message: Json) -> bool:
    me = directory.identity
    return message.get("bot_id") == me.bot or message.get("user") == me.user


def when(message: Json) -> str:
    return utc(float(message["ts"]), seconds=True)
