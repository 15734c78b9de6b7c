"""A tool's whole output, as a file in the thread."""

import httpx

from bot.delivery.ledger import Ledger, Sent
from bot.slack import TIMEOUT, Later, Refused, SlackApi
from workers.journal import keys
from workers.journal.posts import Text
from workers.journal.store import patiently
from workers.outgoing import ssl_context


def upload(key: str, file: Text, to: Sent, ledger: Ledger, slack: SlackApi) -> None:
    """Completing an upload works only once, so repeating that last step cannot double the file."""
    conversation = ledger.conversation
    earlier = ledger.get("upload", key)
    if not (uploaded := earlier):
        content = patiently(
            lambda: conversation.store.command("GET", keys.output(conversation.id, file.text))
        )
        if content is None:
            raise Refused("output_not_kept")
        slot = slack.call("files.getUploadURLExternal", filename=f"{file.title}.txt", length=len(content))
        try:
            httpx.post(
                slot["upload_url"], content=content, timeout=TIMEOUT * 6, verify=ssl_context()
            ).raise_for_status()
        except httpx.HTTPError as error:
            raise Later(f"file upload: {error}") from None
        ledger.change({f"upload:{key}": (uploaded := Sent(channel=to.channel, ts=slot["file_id"]))})
    try:
        files = [{"id": uploaded.ts, "title": f"Output of {file.title}"}]
        slack.call(
            "files.completeUploadExternal", files=files, channel_id=to.channel, thread_ts=to.thread or None
        )
    except Refused:
        if not earlier:
            raise
    ledger.change({f"sent:{key}": to})
