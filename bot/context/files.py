"""The files that a message names."""

from workers.base import Json
from workers.journal.events import FileRef


def file_refs(event: Json) -> tuple[FileRef, ...]:
    return tuple(file_ref(file) for file in event.get("files") or () if file.get("id"))


def file_ref(file: Json) -> FileRef:
    """A Slack Connect stub has nothing but its id."""
    return FileRef(
        id=file["id"],
        name=file.get("name") or file.get("title") or "",
        mimetype=file.get("mimetype") or "",
        size=file.get("size") or 0,
        url=file.get("url_private_download") or file.get("url_private") or "",
    )
