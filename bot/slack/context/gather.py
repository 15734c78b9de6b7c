"""What a message to Nod refers to: the thread that it has not yet read, and attached files."""

from collections.abc import Collection
from decimal import Decimal

from bot.slack.api import SlackRejected
from bot.slack.context.attachments import file_refs, read_files
from bot.slack.context.frame import framed, named, quoted
from bot.slack.context.incoming import as_typed, flatten
from bot.slack.directory import Directory
from nod.conversation.events import Received
from nod.conversation.values import Picture
from nod.data import Json
from nod.masking import mask
from nod.text import utc

MAX_MESSAGES = 50  # besides the root
MAX_CHARACTERS = 40_000
MAX_OF_ONE = 12_000


def gather(
    directory: Directory, received: Received, since: str, known: Collection[str], include_own: bool
) -> tuple[str, tuple[Picture, ...], tuple[str, ...]]:
    """Returns the material, its pictures, and its kinds as rules know them from `sources`."""
    try:
        messages = [
            message
            for message in thread(directory, received, since)
            if message["ts"] not in known and (include_own or not is_own(directory, message))
        ]
        entries = transcript(directory, messages, received.place.thread)
    except SlackRejected as refusal:
        messages, entries = [], [f"[The thread could not be read: Slack said {refusal.code}.]"]
    if received.attached:
        what = "The message that you are asked about" if received.shortcut else "Part of the message to you"
        entries.append(f"{what}:\n{quoted(as_typed(received.attached, directory.name), MAX_OF_ONE)}")
    files = {file.id: (file, "the message to you") for file in received.files}
    for message in reversed(messages):
        for file in file_refs(message):
            files.setdefault(file.id, (file, f"the message of {when(message)}"))
    attached, pictures = read_files(directory.slack, files.values())
    return framed(entries + attached), tuple(pictures), ("file",) * bool(files) + ("thread",) * bool(entries)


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
    )
    # Slack sends the root whatever the range, and may send it on every page.
    after, before = Decimal(since or 0), Decimal(received.ts)
    found = {ts: message for message in replies if after < (ts := Decimal(message["ts"])) < before}
    return [found[ts] for ts in sorted(found)]


def transcript(directory: Directory, messages: list[Json], root_ts: str) -> list[str]:
    """The root, then as many of the newest replies as fit."""
    root = [entry(directory, message) for message in messages if message["ts"] == root_ts]
    replies = messages[len(root) :]
    room = MAX_CHARACTERS - sum(map(len, root))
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
