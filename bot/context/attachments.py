"""Attached files as text and pictures, with a note for each one that cannot be shown."""

import base64
import re
from collections.abc import Iterable

from bot.context.download import Unreadable, download
from bot.context.files import file_ref
from bot.context.frame import named, quoted
from bot.slack import Refused, SlackApi
from workers.journal.events import FileRef, Picture
from workers.masking import StreamMask

MAX_FILES = 5
MAX_NOTES = 20
MAX_CHARACTERS = 30_000
MAX_TEXT_BYTES = 4 * MAX_CHARACTERS
MAX_IMAGE_BYTES = 3_500_000
MAX_PIXELS = 8000  # on a side; a provider refuses the whole request for one larger image
SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
MAYBE_TEXT = re.compile(r"^$|^text/|(json|xml|yaml|toml|sql|script|[/-]sh|octet-stream|rfc822)$")
TOO_LARGE = f"an image may have at most {MAX_IMAGE_BYTES / 1e6} MB, and {MAX_PIXELS} pixels on a side"
WRONG_KIND = "only text files and PNG, JPEG, GIF and WebP images can be read"


def read_files(slack: SlackApi, files: Iterable[tuple[FileRef, str]]) -> tuple[list[str], list[Picture]]:
    """Each file comes with words for the message that it is attached to. The first ones are preferred."""
    entries: list[str] = []
    pictures: list[Picture] = []
    wanted, downloads = list(files), 0
    for file, where in wanted[: MAX_FILES + MAX_NOTES]:
        try:
            if downloads == MAX_FILES:
                raise Unreadable(f"the limit is {MAX_FILES} files")
            file = file if file.url else resolved(slack, file)
            check_readable(file)
            downloads += 1
            if file.mimetype in SIGNATURES:
                pictures.append(picture(slack, file))
                body = f"[Shown to you as image {len(pictures)} of this message.]"
            else:
                body = text(slack, file)
        except Unreadable as reason:
            body = f"[Not read: {reason}.]"
        entries.append(f"File {named(file.name or file.id)}, attached to {where}:\n{body}")
    if more := len(wanted) - len(entries):
        entries.append(f"[More files left out: {more}.]")
    return entries, pictures


def resolved(slack: SlackApi, stub: FileRef) -> FileRef:
    try:
        return file_ref(slack.call("files.info", file=stub.id)["file"])
    except Refused as refusal:
        raise Unreadable(f"Slack said {refusal.code}") from None


def check_readable(file: FileRef) -> None:
    if not file.url:
        raise Unreadable("Slack offers no download of it")
    if file.mimetype not in SIGNATURES and not MAYBE_TEXT.search(file.mimetype):
        raise Unreadable(WRONG_KIND)
    if file.mimetype in SIGNATURES and file.size > MAX_IMAGE_BYTES:
        raise Unreadable(TOO_LARGE)


def picture(slack: SlackApi, file: FileRef) -> Picture:
    data = download(slack, file, MAX_IMAGE_BYTES)
    kind = next((kind for kind, signature in SIGNATURES.items() if re.match(signature, data)), None)
    if not kind:
        raise Unreadable("its content is not an image")
    # A screenshot of a whole page is a PNG, whose header gives its width and height.
    sides = (data[16:20], data[20:24]) if kind == "image/png" else ()
    if len(data) > MAX_IMAGE_BYTES or any(int.from_bytes(side) > MAX_PIXELS for side in sides):
        raise Unreadable(TOO_LARGE)
    return Picture(id=file.id, media_type=kind, data=base64.b64encode(data).decode())


def text(slack: SlackApi, file: FileRef) -> str:
    data = download(slack, file, MAX_TEXT_BYTES)
    if b"\0" in data:
        raise Unreadable("it is not UTF-8 text")
    decoded, whole = data.decode("utf-8-sig", errors="replace"), len(data) <= MAX_TEXT_BYTES
    # A download that stopped short may end in the first half of a secret.
    shown = decoded if whole else StreamMask().feed(decoded)
    return quoted(shown, MAX_CHARACTERS, whole=whole) or "[It is empty.]"
