"""Attached files as text and pictures, with a note for each one that cannot be shown."""

import base64
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import chardet
import httpx

from bot.slack.api import TIMEOUT, SlackApi, SlackRejected
from bot.slack.context.frame import named, quoted
from nod.conversation.values import FileRef, Picture
from nod.data import Json
from nod.files import without_nuls
from nod.images import MAX_IMAGE_BYTES, SIGNATURES, TOO_LARGE, image_type, too_large
from nod.masking import StreamMask
from nod.network import client

MAX_FILES = 5
MAX_NOTES = 20
MAX_CHARACTERS = 30_000
MAX_TEXT_BYTES = 4 * MAX_CHARACTERS
MAYBE_TEXT = re.compile(r"^$|^text/|(json|xml|yaml|toml|sql|script|[/-]sh|octet-stream|rfc822)$")
# Given every code page there is, the detector takes a short Western text for Hebrew or EBCDIC.
IN_USE = chardet.EncodingEra.MODERN_WEB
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
    except SlackRejected as refusal:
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
    if not (kind := image_type(data)):
        raise Unreadable("its content is not an image")
    if too_large(data):
        raise Unreadable(TOO_LARGE)
    return Picture(id=file.id, media_type=kind, data=base64.b64encode(data).decode())


def text(slack: SlackApi, file: FileRef) -> str:
    data = download(slack, file, MAX_TEXT_BYTES)
    encoding = encoding_of(data)
    decoded, whole = without_nuls(data.decode(encoding, errors="replace")), len(data) <= MAX_TEXT_BYTES
    if decoded is None:
        raise Unreadable("it is not text")
    # A download that stopped short may end in the first half of a secret.
    shown = decoded if whole else StreamMask().feed(decoded)
    certain = decoded.isascii() or encoding.lower().startswith("utf")
    note = "" if certain else f"[Not Unicode. Read as {encoding}, which is a guess.]\n"
    return note + (quoted(shown, MAX_CHARACTERS, whole=whole) or "[It is empty.]")


def encoding_of(data: bytes) -> str:
    """The detector rules UTF-8 out for one stray byte, which a log often has."""
    as_utf8 = data.decode(errors="replace")
    stray = as_utf8.count("\N{REPLACEMENT CHARACTER}")
    if 0 < 2 * stray <= sum(not character.isascii() for character in as_utf8):
        return "utf-8-sig"
    # It names none for a text with many control characters, such as a coloured log.
    return chardet.detect(data, encoding_era=IN_USE, prefer_superset=True)["encoding"] or "utf-8"


FILE_HOSTS = ("https://files.slack.com", "https://files-origin.slack.com")  # Grid redirects to the second
ATTEMPTS = 2
REDIRECTS = 3
NO_ACCESS = "Slack asked for a login; the app may lack the files:read scope"


class Unreadable(Exception):
    """The message says why, for the model."""


def download(slack: SlackApi, file: FileRef, limit: int) -> bytes:
    """Reads at most `limit` bytes and one more, which shows that the file is longer."""
    for _ in range(ATTEMPTS):
        with suppress(httpx.HTTPError, httpx.InvalidURL, TimeoutError):
            return fetch(slack, file, limit)
    raise Unreadable("the download failed twice")


def fetch(slack: SlackApi, file: FileRef, limit: int) -> bytes:
    url = httpx.URL(file.url)
    trusted = [origin(httpx.URL(host)) for host in (*FILE_HOSTS, slack.client.base_url)]
    if origin(url) not in trusted:
        raise Unreadable("it is kept outside Slack")
    headers = {"Authorization": f"Bearer {slack.client.token}"}
    for _ in range(REDIRECTS + 1):
        with client(url, timeout=TIMEOUT) as http, http.stream("GET", url, headers=headers) as response:
            if not response.next_request:
                return content(response, file, limit)
            url = response.next_request.url
        if origin(url) not in trusted:
            break
    raise Unreadable("Slack redirected the download; the app may lack the files:read scope")


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def content(response: httpx.Response, file: FileRef, limit: int) -> bytes:
    response.raise_for_status()
    # The login page comes with a success status.
    is_page = response.headers.get("Content-Type", "").startswith("text/html")
    is_download = response.headers.get("Content-Disposition", "").startswith("attachment")
    if is_page and not (file.mimetype == "text/html" and is_download):
        raise Unreadable(NO_ACCESS)
    data, deadline = bytearray(), time.monotonic() + TIMEOUT
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > limit:
            break
        if time.monotonic() > deadline:
            raise TimeoutError
    return bytes(data[: limit + 1])


FILE_LINK = re.compile(r"https://[\w.-]+\.slack\.com/files(?:-pri/\w+-|/\w+/)(F\w+)")


def file_refs(message: Json) -> tuple[FileRef, ...]:
    """Its own files, those of what it forwards, and the uploads that its blocks show."""
    return tuple({file["id"]: file_ref(file) for file in files_in(message) if file.get("id")}.values())


def files_in(node: Any) -> Iterator[Json]:
    if isinstance(node, list):
        for each in node:
            yield from files_in(each)
    elif isinstance(node, dict):
        yield from node.get("files") or ()
        image = node.get("slack_file") or {"url": node.get("image_url")}
        linked = FILE_LINK.match(image.get("url") or "")
        yield {"id": linked[1] if linked else image.get("id")}
        yield from files_in([part for key, part in node.items() if key not in ("files", "metadata", "root")])


def file_ref(file: Json) -> FileRef:
    """A Slack Connect stub has nothing but its id."""
    return FileRef(
        id=file["id"],
        name=file.get("name") or file.get("title") or "",
        mimetype=file.get("mimetype") or "",
        size=file.get("size") or 0,
        url=file.get("url_private_download") or file.get("url_private") or "",
    )
