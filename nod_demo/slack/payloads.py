"""The JSON in which Slack describes messages, events and interactions."""

import copy
import secrets
import time

from nod_demo.slack import display
from nod_demo.slack.display import Json
from nod_demo.slack.markup import as_rich_text
from nod_demo.slack.records import Channel, File, Message, ReplyToken
from nod_demo.slack.workspace import Workspace


def message_json(slack: Workspace, message: Message, *, all_metadata: bool = True) -> Json:
    metadata = message.metadata
    if metadata and not all_metadata:
        metadata = {"event_type": metadata["event_type"]}
    typed_by_person = message.text and not message.bot_id
    optional = {
        "thread_ts": message.thread_ts,
        "subtype": message.subtype,
        "edited": message.edited,
        "bot_id": message.bot_id,
        "app_id": message.bot_id == slack.bot_id and slack.app_id,
        "client_msg_id": typed_by_person and f"client-{message.ts}",
        "blocks": message.blocks or (typed_by_person and as_rich_text(message.text)),
        "attachments": message.attachments,
        "files": [file_json(slack, file) for file in message.files],
        "metadata": metadata,
    }
    return {
        "type": "message",
        "user": message.user,
        "text": message.text,
        "ts": message.ts,
        "team": slack.team_of(message.user),
    } | {key: value for key, value in optional.items() if value}


def file_json(slack: Workspace, file: File) -> Json:
    return {
        "id": file.id,
        "name": file.name,
        "title": file.title or file.name,
        "mimetype": file.mimetype,
        "size": len(file.content),
        "url_private": f"{slack.url}/files-pri/{file.id}",
    }


def said(slack: Workspace, message: Message) -> list[Json]:
    body = message_json(slack, message)
    if message.files and slack.is_ext_shared(slack.channels[message.channel]):
        body["files"] = [{"id": file.id, "file_access": "check_file_info"} for file in message.files]
    subtype = {"subtype": "file_share"} if message.files else {}
    return _mention_events(slack, message, body) + _message_events(slack, message, body | subtype)


def edited(slack: Workspace, message: Message, previous: Json) -> list[Json]:
    ts = slack.new_ts()
    message.edited = {"user": message.user, "ts": ts}
    body = message_json(slack, message)
    change = {"subtype": "message_changed", "hidden": True, "ts": ts, "message": body}
    changes = _message_events(slack, message, change | {"previous_message": previous})
    return changes + _mention_events(slack, message, body)


def deleted(slack: Workspace, message: Message) -> list[Json]:
    change = {"subtype": "message_deleted", "hidden": True, "ts": slack.new_ts(), "deleted_ts": message.ts}
    return _message_events(slack, message, change | {"previous_message": message_json(slack, message)})


def entombed(slack: Workspace, message: Message, tombstone: Message) -> list[Json]:
    change = {"subtype": "message_changed", "hidden": True, "ts": slack.new_ts()}
    versions = {"message": message_json(slack, tombstone), "previous_message": message_json(slack, message)}
    return _message_events(slack, message, change | versions)


def shortcut(slack: Workspace, user: str, message: Message, callback_id: str) -> Json:
    return interaction(slack, "message_action", user) | {
        "callback_id": callback_id,
        "action_ts": slack.new_ts(),
        "channel": {"id": message.channel, "name": _channel_name(slack.channels[message.channel])},
        "message_ts": message.ts,
        "message": message_json(slack, message),
        "response_url": _response_url(slack, ReplyToken(user, message.channel)),
    }


def home_opened(slack: Workspace, user: str, tab: str) -> Json:
    event: Json = {"type": "app_home_opened", "user": user, "channel": slack.dm(user), "tab": tab}
    if tab == "home" and (view := slack.home(user)):
        event["view"] = copy.deepcopy(view)
    return _callback(slack, event | {"event_ts": slack.new_ts()}, shared=False)


def session_stopped(slack: Workspace, user: str, channel: str, thread_ts: str) -> Json:
    event = {"type": "agent_session_stopped", "user": user, "channel": channel, "thread_ts": thread_ts}
    return _callback(slack, event | {"event_ts": slack.new_ts(), "streaming_message_ts": []}, shared=False)


def command(slack: Workspace, user: str, channel: Channel, name: str, text: str) -> Json:
    return {
        "token": "unused",
        "command": name,
        "text": text,
        "user_id": user,
        "user_name": slack.users[user].name,
        "channel_id": channel.id,
        "channel_name": _channel_name(channel),
        "team_id": slack.team_id,
        "team_domain": "nod",
        "api_app_id": slack.app_id,
        "is_enterprise_install": "false",
        "response_url": _response_url(slack, ReplyToken(user, channel.id)),
        "trigger_id": _trigger(slack, user),
    }


def tap(slack: Workspace, user: str, message: Message, label: str, value: str = "") -> Json:
    """`value` tells apart buttons that have one label."""
    visible = slack.find(message.channel, message.ts) and message.only_for in (None, user)
    blocks = message.all_blocks if visible else []
    matches = [
        (block, button) for block, button in display.buttons(blocks) if button["text"]["text"] == label
    ]
    matches += [
        (block, menu | {"selected_option": option})
        for block, menu, option in display.menu_options(blocks)
        if option["text"]["text"] == label
    ]
    matches = [(block, button) for block, button in matches if not value or button.get("value") == value]
    if len(matches) != 1:
        raise LookupError(f"{user} sees {len(matches) or 'no'} {label!r} button(s) on message {message.ts}")
    block, button = matches[0]
    action = {"action_id": slack.new_id("a"), "block_id": block.get("block_id") or slack.new_id("b")}
    echoed = ("type", "action_id", "text", "value", "style", "selected_option")
    action |= {key: button[key] for key in echoed if key in button}
    container = {
        "type": "message",
        "message_ts": message.ts,
        "channel_id": message.channel,
        "is_ephemeral": message.only_for is not None,
    }
    payload = interaction(slack, "block_actions", user) | {
        "channel": {"id": message.channel, "name": _channel_name(slack.channels[message.channel])},
        "container": container | ({"thread_ts": message.thread_ts} if message.thread_ts else {}),
        "response_url": _response_url(slack, ReplyToken(user, message.channel, message)),
        "state": {"values": {}},
        "actions": [action | {"action_ts": slack.new_ts()}],
    }
    if message.only_for is None:
        payload["message"] = message_json(slack, message)
    return copy.deepcopy(payload)


def interaction(slack: Workspace, kind: str, user: str) -> Json:
    name = slack.users[user].name
    return {
        "type": kind,
        "token": "unused",
        "user": {"id": user, "username": name, "name": name, "team_id": slack.team_of(user)},
        "team": {"id": slack.team_id, "domain": "nod"},
        "enterprise": None,
        "is_enterprise_install": False,
        "api_app_id": slack.app_id,
        "trigger_id": _trigger(slack, user),
    }


def _mention_events(slack: Workspace, message: Message, body: Json) -> list[Json]:
    if slack.channels[message.channel].is_im or f"<@{slack.bot_user_id}>" not in message.text:
        return []
    return _events(slack, message, body | {"type": "app_mention"})


def _message_events(slack: Workspace, message: Message, body: Json) -> list[Json]:
    channel = slack.channels[message.channel]
    kind = "im" if channel.is_im else "mpim" if channel.is_mpim else "group" if channel.private else "channel"
    return _events(slack, message, body | {"type": "message", "channel_type": kind})


def _events(slack: Workspace, message: Message, event: Json) -> list[Json]:
    channel = slack.channels[message.channel]
    echo = message.user == slack.bot_user_id and "previous_message" not in event
    if echo or not channel.has_bot:
        return []
    shared = slack.is_ext_shared(channel)
    event = event | {"channel": channel.id, "event_ts": event["ts"]}
    if shared:
        event["user_team"] = slack.team_of(message.user)
    return [_callback(slack, event, shared)]


def _callback(slack: Workspace, event: Json, shared: bool) -> Json:
    authorization = {
        "enterprise_id": None,
        "team_id": slack.team_id,
        "user_id": slack.bot_user_id,
        "is_bot": True,
        "is_enterprise_install": False,
    }
    return {
        "type": "event_callback",
        "token": "unused",
        "team_id": slack.team_id,
        "api_app_id": slack.app_id,
        "event": event,
        "event_id": slack.new_id("Ev"),
        "event_time": int(time.time()),
        "is_ext_shared_channel": shared,
        "authorizations": [authorization],
    }


def _channel_name(channel: Channel) -> str:
    return "directmessage" if channel.is_im else "privategroup" if channel.private else channel.name


def _trigger(slack: Workspace, user: str) -> str:
    trigger_id = slack.new_id("trigger.")
    slack.triggers[trigger_id] = ReplyToken(user)
    return trigger_id


def _response_url(slack: Workspace, token: ReplyToken) -> str:
    key = secrets.token_hex(12)
    slack.response_urls[key] = token
    return f"{slack.url}/response/{key}"
