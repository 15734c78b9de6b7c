"""Turning what the bot sent into a message, by whichever route it came."""

from typing import Any

from nod_demo.slack import block_kit
from nod_demo.slack.display import Json
from nod_demo.slack.faults import ApiError, MalformedRequest
from nod_demo.slack.records import File, Message, ReplyToken
from nod_demo.slack.workspace import Workspace

RESPONSE_URL_USES = 5
RESPONSE_URL_SECONDS = 30 * 60


def is_true(value: Any) -> bool:
    return str(value).lower() in ("true", "1")


def is_false(value: Any) -> bool:
    return str(value).lower() in ("false", "0")


def post(slack: Workspace, channel: str, args: Json, *, only_for: str | None = None) -> Message:
    text, blocks, attachments = _content(args)
    message = Message(
        channel=channel,
        ts=slack.new_ts(),
        user=slack.bot_user_id,
        text=text[:40_000],
        thread_ts=args.get("thread_ts"),
        bot_id=slack.bot_id,
        blocks=blocks,
        attachments=attachments,
        metadata=_metadata(args),
        only_for=only_for,
    )
    unfurling_off = is_false(args.get("unfurl_links")) and is_false(args.get("unfurl_media"))
    message.note_effects(
        link_names=is_true(args.get("link_names")) or args.get("parse") == "full",
        may_unfurl=not (unfurling_off or only_for),
    )
    return slack.store(message)


def share(slack: Workspace, channel: str, files: list[File], args: Json) -> None:
    comment, thread_ts = args.get("initial_comment", ""), args.get("thread_ts")
    message = Message(
        channel, slack.new_ts(), slack.bot_user_id, comment, thread_ts, slack.bot_id, files=files
    )
    message.note_effects(link_names=False, may_unfurl=True)
    slack.store(message)


def update(slack: Workspace, message: Message, args: Json) -> None:
    text, blocks, attachments = _content(args)
    # Slack may count bytes here, so this does.
    if (size := len(text.encode(errors="replace"))) > 4000:
        raise MalformedRequest("msg_too_long", f"{size} bytes of text is over 4000")
    if blocks and _has_rich_text(message.blocks) and not _has_rich_text(blocks):
        raise MalformedRequest("block_mismatch", "rich_text blocks cannot be replaced by other kinds")
    message.metadata = _metadata(args) if "metadata" in args else message.metadata
    message.attachments = attachments if "attachments" in args else message.attachments
    message.text, message.blocks = text, blocks
    message.updates += 1
    message.note_effects(
        link_names=is_true(args.get("link_names")) or args.get("parse") != "none",
        may_unfurl=not message.only_for,
    )
    slack.changed()


def respond(slack: Workspace, key: str, args: Json) -> Json:
    """A POST to a response URL."""
    token = slack.response_urls.get(key)
    if token is None or token.age > RESPONSE_URL_SECONDS:
        raise ApiError("expired_url")
    if token.uses >= RESPONSE_URL_USES:
        raise ApiError("used_url")
    token.uses += 1
    reply(slack, token, args)
    return {}


def reply(slack: Workspace, token: ReplyToken, args: Json) -> None:
    """Answer a command or a tap, which needs no right to post in the channel."""
    if "markdown_text" in args:
        raise MalformedRequest("no_text", "markdown_text is not accepted here")
    if token.source and is_true(args.get("delete_original")):
        slack.remove(token.source)
    elif token.source and not is_false(args.get("replace_original")):
        update(slack, token.source, {"parse": "none"} | args)
    else:
        public = args.get("response_type") == "in_channel"
        post(slack, token.channel, args, only_for=None if public else token.user)


def _content(args: Json) -> tuple[str, list[Json], list[Json]]:
    text, blocks, attachments = args.get("text", ""), args.get("blocks", []), args.get("attachments", [])
    if markdown := args.get("markdown_text"):
        if text or blocks:
            raise MalformedRequest("markdown_text_conflict", "markdown_text cannot go with text or blocks")
        blocks = [{"type": "markdown", "text": markdown}]
    if not isinstance(text, str):
        raise MalformedRequest("invalid_arguments", "text must be a string")
    if not isinstance(attachments, list) or not all(isinstance(each, dict) for each in attachments):
        raise MalformedRequest("invalid_attachments", "attachments must be a list of objects")
    block_kit.check_message(blocks)
    for attachment in attachments:
        block_kit.check_message(attachment.get("blocks", []))
    if not (text.strip() or blocks or attachments):
        raise MalformedRequest("no_text", "the message is empty")
    return text, blocks, attachments


def _metadata(args: Json) -> Json | None:
    match args.get("metadata") or None:
        case None:
            return None
        case {"event_type": str(), "event_payload": dict()} as metadata:
            return dict(metadata)
    raise MalformedRequest("invalid_metadata_format", "metadata needs event_type and event_payload")


def _has_rich_text(blocks: list[Json]) -> bool:
    return any(block["type"] == "rich_text" for block in blocks)
