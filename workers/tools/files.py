"""Bytes from a tool: text if that is what they are, and otherwise a file for the thread."""

import mimetypes
import re
from base64 import b64encode
from contextlib import suppress

from nod.conversation.values import File
from nod.files import without_nuls
from nod.images import TOO_LARGE, image_type, too_large
from nod.masking import holds_secret, mask
from workers.tools.tool import Result

MAX_FILE_BYTES = 10_000_000  # for all the files of one result, since they go into Redis in one append
MAX_FILES = 10
OTHER_SIGNATURES = {
    b"%PDF-": "application/pdf",
    b"PK\x03\x04": "application/zip",
    b"\x1f\x8b": "application/gzip",
}
TAR_SIGNATURE_AT = 257  # an archive of texts would pass for a log with holes
ENDINGS = {"application/gzip": ".gz", "image/webp": ".webp"}  # Python's own table lacks these


def sniffed_type(data: bytes) -> str:
    others = (kind for signature, kind in OTHER_SIGNATURES.items() if data.startswith(signature))
    return image_type(data) or next(others, "")


def plain_text(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        if not sniffed_type(data) and not data.startswith(b"ustar", TAR_SIGNATURE_AT):
            return without_nuls(data.decode())
    return None


class Files:
    """Gathers the files of one result."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.kept: list[File] = []

    def add(self, data: bytes, media_type: str = "", title: str = "") -> str:
        """Returns the words that stand for the file in the result's text."""
        if why := self.refusal(data):
            return f"[A file was returned, but not kept: {why}.]"
        declared = media_type if re.fullmatch(r"[\w.+-]{1,30}/[\w.+-]{1,90}", media_type) else ""
        kind = sniffed_type(data) or mask(declared) or "application/octet-stream"
        number = f"-{len(self.kept) + 1}" if self.kept else ""
        file = File(
            id="",  # given once the call is known
            media_type=kind,
            data=b64encode(data).decode(),
            name=f"{self.tool}{number}{ENDINGS.get(kind) or mimetypes.guess_extension(kind) or '.bin'}",
            title=title,
            size=len(data),
            for_model=bool(image_type(data)) and not too_large(data),
        )
        self.kept.append(file)
        unseen = f" Only people see it: {TOO_LARGE}." if image_type(data) and not file.for_model else ""
        return f"[The file {file.name} ({kind}, {file.size:,} bytes) goes to the thread.{unseen}]"

    def refusal(self, data: bytes) -> str:
        if not data:
            return "it is empty"
        if len(self.kept) == MAX_FILES:
            return f"a call may return at most {MAX_FILES} files"
        if len(data) + sum(file.size for file in self.kept) > MAX_FILE_BYTES:
            return f"the files of a call may have at most {MAX_FILE_BYTES / 1e6:g} MB"
        # Masking would damage the file. Without its NULs, UTF-16 reads as ASCII.
        if holds_secret(data.replace(b"\0", b"").decode(errors="replace")):
            return "it holds a secret"
        return ""


def file_result(tool: str, data: bytes, media_type: str = "") -> Result:
    files = Files(tool)
    text = files.add(data, media_type)
    return Result("ok", text, files=tuple(files.kept))
