"""The Web API methods. To add one, write a function and decorate it with `@method`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from nod_demo.slack import block_kit, posting
from nod_demo.slack.display import Json
from nod_demo.slack.faults import ApiError, MalformedRequest
from nod_demo.slack.payloads import file_json, message_json
from nod_demo.slack.posting import is_true
from nod_demo.slack.records import Channel, File, Message
from nod_demo.slack.workspace import Workspace

TRIGGER_SECONDS = 3

Item = TypeVar("Item")
Method = Callable[[Workspace, Json], Json]
_METHODS: dict[str, tuple[Method, str | None]] = {}


def method(name: str, scope: str | None = None) -> Callable[[Method], Method]:
    def register(function: Method) -> Method:
        _METHODS[name] = (function, scope)
        return function

    return register


def call(slack: Workspace, name: str, token: str, args: Json) -> Json:
    if name not in _METHODS:
        raise MalformedRequest("unknown_method", "the stand-in has no such method")
    if token not in (slack.bot_token, slack.app_token):
        raise ApiError("invalid_auth" if token else "not_authed")
    if (token == slack.app_token) != name.startswith("apps.connections."):
        raise ApiError("not_allowed_token_type")
    function, scope = _METHODS[name]
    if scope:
        _require_scope(slack, scope)
    return function(slack, args)


@method("auth.test")
def auth_test(slack: Workspace, args: Json) -> Json:
    return {
        "url": f"{slack.url}/",
        "team": "Nod demo",
        "team_id": slack.team_id,
        "user": "nod",
        "user_id": slack.bot_user_id,
        "bot_id": slack.bot_id,
        "is_enterprise_install": False,
    }


@method("apps.connections.open")
def open_connection(slack: Workspace, args: Json) -> Json:
    return {"url": slack.socket_url}


@method("chat.postMessage", "chat:write")
def post_message(slack: Workspace, args: Json) -> Json:
    if _required(args, "channel") in slack.users:
        args = args | {"channel": slack.dm(args["channel"])}
    message = posting.post(slack, _writable_channel(slack, args).id, args)
    return {"channel": message.channel, "ts": message.ts, "message": message_json(slack, message)}


@method("chat.postEphemeral", "chat:write")
def post_ephemeral(slack: Workspace, args: Json) -> Json:
    channel = _writable_channel(slack, args)
    if _required(args, "user") not in channel.members:
        raise ApiError("user_not_in_channel")
    return {"message_ts": posting.post(slack, channel.id, args, only_for=args["user"]).ts}


@method("chat.update", "chat:write")
def update_message(slack: Workspace, args: Json) -> Json:
    message = _message(slack, _writable_channel(slack, args), _required(args, "ts"))
    if message.user != slack.bot_user_id:
        raise ApiError("cant_update_message")
    posting.update(slack, message, args)
    body = message_json(slack, message)
    return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": body}


@method("chat.delete", "chat:write")
def delete_message(slack: Workspace, args: Json) -> Json:
    message = _message(slack, _writable_channel(slack, args), _required(args, "ts"))
    if message.user != slack.bot_user_id:
        raise ApiError("cant_delete_message")
    slack.remove(message)
    return {"channel": message.channel, "ts": message.ts}


@method("chat.getPermalink")
def get_permalink(slack: Workspace, args: Json) -> Json:
    message = _message(slack, _channel(slack, args), _required(args, "message_ts"))
    link = f"{slack.url}/archives/{message.channel}/p{message.ts.replace('.', '')}"
    if message.thread_ts:
        link += f"?thread_ts={message.thread_ts}&cid={message.channel}"
    return {"channel": message.channel, "permalink": link}


@method("agents.sessions.setStatus", "chat:write")
def set_status(slack: Workspace, args: Json) -> Json:
    if not slack.offers_status:
        raise ApiError("feature_disabled")
    channel = _writable_channel(slack, {"channel": _required(args, "channel_id")})
    thread = (channel.id, _required(args, "thread_ts"))
    if not slack.find(*thread):
        raise ApiError("invalid_thread_ts")
    if _required(args, "status") not in ("processing", "active", "suspended", "closed"):
        raise MalformedRequest("invalid_arguments", "status is not one of a session's")
    slack.statuses.pop(thread, None)
    if args["status"] != "active":
        slack.statuses[thread] = args["status"]
    return {}


@method("conversations.open", "im:write")
def open_conversation(slack: Workspace, args: Json) -> Json:
    user = slack.users.get(_required(args, "users"))
    if user is None or user.deleted:
        raise ApiError("user_disabled" if user else "user_not_found")
    return {"channel": {"id": slack.dm(user)}}


@method("conversations.info")
def conversation_info(slack: Workspace, args: Json) -> Json:
    channel = _scoped_channel(slack, args, "read")
    info = {"id": channel.id, "is_im": channel.is_im, "is_archived": channel.archived}
    if channel.is_im:
        return {"channel": info | {"user": min(channel.members, default=None)}}
    shared = slack.is_ext_shared(channel)
    info |= {
        "name": channel.name,
        "is_channel": True,
        "is_mpim": channel.is_mpim,
        "is_private": channel.private,
    }
    return {"channel": info | {"is_member": channel.has_bot, "is_shared": shared, "is_ext_shared": shared}}


@method("users.conversations")
def own_conversations(slack: Workspace, args: Json) -> Json:
    kinds = {"public_channel": "channels", "private_channel": "groups", "mpim": "mpim", "im": "im"}
    types = str(args.get("types") or "public_channel").split(",")
    if not kinds.keys() >= set(types):
        raise MalformedRequest("invalid_types", "types names an unknown kind of conversation")
    for each in types:
        _require_scope(slack, f"{kinds[each]}:read")
    joined = [
        {"id": channel.id, "is_im": channel.is_im} | ({"user": channel.id[1:]} if channel.is_im else {})
        for channel in slack.channels.values()
        if channel.has_bot
        and _kind(channel) in map(kinds.get, types)
        and not (channel.archived and is_true(args.get("exclude_archived")))
    ]
    channels, paging = _page(joined, args)
    return {"channels": channels, "response_metadata": paging["response_metadata"]}


@method("conversations.members")
def conversation_members(slack: Workspace, args: Json) -> Json:
    channel = _scoped_channel(slack, args, "read")
    members, paging = _page(
        sorted(channel.members | ({slack.bot_user_id} if channel.has_bot else set())), args
    )
    return {"members": members} | paging


@method("conversations.history")
def conversation_history(slack: Workspace, args: Json) -> Json:
    channel = _joined(_scoped_channel(slack, args, "history"))
    roots = [each for each in reversed(slack.messages(channel)) if not each.thread_ts and _listed(each, args)]
    return _message_page(slack, roots, args)


@method("conversations.replies")
def conversation_replies(slack: Workspace, args: Json) -> Json:
    channel = _joined(_scoped_channel(slack, args, "history"))
    ts = _required(args, "ts")
    asked = slack.find(channel.id, ts)
    found = slack.messages(channel, ts) or ([asked] if asked else [])
    thread = [each for each in found if not each.only_for]
    if not thread:
        raise ApiError("thread_not_found")
    # Slack returns the parent whatever the time range.
    return _message_page(slack, [each for each in thread if each.ts == ts or _listed(each, args)], args)


@method("files.getUploadURLExternal", "files:write")
def begin_upload(slack: Workspace, args: Json) -> Json:
    if _number(args, "length", 0) < 1:
        raise MalformedRequest("missing_argument", "length must be above zero")
    file = File(slack.new_id("F"), _required(args, "filename"))
    slack.uploads[file.id] = file
    return {"file_id": file.id, "upload_url": f"{slack.url}/upload/{file.id}"}


@method("files.completeUploadExternal", "files:write")
def complete_upload(slack: Workspace, args: Json) -> Json:
    listed = args.get("files")
    if not listed or not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise MalformedRequest("invalid_arguments", "files must be a list of objects")
    titles = {_required(each, "id"): each.get("title") or "" for each in listed}
    if not all(id in slack.uploads and slack.uploads[id].content for id in titles):
        raise ApiError("file_not_found")
    channel = _writable_channel(slack, {"channel": args["channel_id"]}) if "channel_id" in args else None
    files = [slack.uploads.pop(id) for id in titles]
    for file in files:
        file.title = titles[file.id]
        slack.files[file.id] = file
    if channel:
        posting.share(slack, channel.id, files, args)
    return {"files": [file_json(slack, file) for file in files]}


@method("files.info", "files:read")
def file_info(slack: Workspace, args: Json) -> Json:
    if _required(args, "file") not in slack.files:
        raise ApiError("file_not_found")
    return {"file": file_json(slack, slack.files[args["file"]])}


@method("bots.info", "users:read")
def bot_info(slack: Workspace, args: Json) -> Json:
    bots = {slack.bot_id_of(user.id): user for user in slack.users.values() if user.bot}
    if (user := bots.get(id := _required(args, "bot"))) is None:
        raise ApiError("bot_not_found")
    return {"bot": {"id": id, "name": user.name, "user_id": user.id, "deleted": user.deleted}}


@method("users.info", "users:read")
def user_info(slack: Workspace, args: Json) -> Json:
    user = slack.users.get(_required(args, "user"))
    if user is None:
        raise ApiError("user_not_found")
    info = {
        "id": user.id,
        "team_id": slack.team_of(user.id),
        "name": user.name.lower(),
        "real_name": user.name,
        "profile": {"display_name": user.name, "real_name": user.name},
        "tz": user.timezone,
        "deleted": user.deleted,
        "is_bot": user.bot,
        "is_restricted": user.guest,
        "is_ultra_restricted": False,
    }
    return {"user": info}


@method("users.lookupByEmail", "users:read.email")
def user_by_email(slack: Workspace, args: Json) -> Json:
    for user in slack.users.values():
        if user.email.lower() == _required(args, "email").lower() and not user.deleted:
            return user_info(slack, {"user": user.id})
    raise ApiError("users_not_found")


@method("usergroups.users.list", "usergroups:read")
def group_members(slack: Workspace, args: Json) -> Json:
    if _required(args, "usergroup") not in slack.groups:
        raise ApiError("no_such_subteam")
    return {"users": list(slack.groups[args["usergroup"]])}


@method("usergroups.list", "usergroups:read")
def list_groups(slack: Workspace, args: Json) -> Json:
    def described(id: str, users: Sequence[str]) -> Json:
        members = {"users": list(users)} if is_true(args.get("include_users")) else {}
        count = {"user_count": len(users)} if is_true(args.get("include_count")) else {}
        return {"id": id, "team_id": slack.team_id, **members, **count}

    return {"usergroups": [described(id, list(users)) for id, users in slack.groups.items()]}


@method("blocks.validate")
def validate_blocks(slack: Workspace, args: Json) -> Json:
    given = args.keys() & {"blocks", "message", "view"}
    if len(given) != 1:
        raise MalformedRequest("invalid_arguments", "give exactly one of blocks, message and view")
    payload = args[kind := given.pop()]
    try:
        if kind == "view":
            (block_kit.check_home if payload.get("type") == "home" else block_kit.check_modal)(payload)
        else:
            block_kit.check_message(payload if kind == "blocks" else payload.get("blocks"))
    except MalformedRequest as error:
        raise MalformedRequest(f"invalid_{kind}", error.reason) from None
    return {}


@method("views.open")
def open_view(slack: Workspace, args: Json) -> Json:
    block_kit.check_modal(args.get("view"))
    trigger = slack.triggers.get(_required(args, "trigger_id"))
    if trigger is None:
        raise ApiError("invalid_trigger_id")
    if trigger.uses:
        raise ApiError("exchanged_trigger_id")
    if trigger.age > TRIGGER_SECONDS:
        raise ApiError("expired_trigger_id")
    trigger.uses += 1
    return {"view": slack.show_modal(trigger.user, args["view"])}


@method("views.publish")
def publish_view(slack: Workspace, args: Json) -> Json:
    block_kit.check_home(args.get("view"))
    user = _required(args, "user_id")
    if user not in slack.users:
        raise MalformedRequest("invalid_arguments", "user_id names nobody")
    if (old := slack.home(user)) and args.get("hash", old["hash"]) != old["hash"]:
        raise ApiError("hash_conflict")
    return {"view": slack.show_home(user, args["view"])}


def _required(args: Json, name: str) -> str:
    value = args.get(name)
    if not value or not isinstance(value, str):
        raise MalformedRequest("invalid_arguments", f"{name} is required, as a string")
    return value


def _number(args: Json, name: str, default: float) -> float:
    try:
        return float(args.get(name) or default)
    except (TypeError, ValueError):
        raise MalformedRequest("invalid_arguments", f"{name} is not valid") from None


def _require_scope(slack: Workspace, scope: str) -> None:
    if scope not in slack.scopes:
        raise ApiError("missing_scope", needed=scope, provided=",".join(sorted(slack.scopes)))


def _channel(slack: Workspace, args: Json) -> Channel:
    channel = slack.channels.get(_required(args, "channel"))
    if channel is None or ((channel.private or channel.is_im) and not channel.has_bot):
        raise ApiError("channel_not_found")
    return channel


def _scoped_channel(slack: Workspace, args: Json, right: str) -> Channel:
    channel = _channel(slack, args)
    _require_scope(slack, f"{_kind(channel)}:{right}")
    return channel


def _kind(channel: Channel) -> str:
    return (
        "im" if channel.is_im else "mpim" if channel.is_mpim else "groups" if channel.private else "channels"
    )


def _joined(channel: Channel) -> Channel:
    if not channel.has_bot:
        raise ApiError("not_in_channel")
    return channel


def _writable_channel(slack: Workspace, args: Json) -> Channel:
    channel = _channel(slack, args)
    if channel.archived:
        raise ApiError("is_archived")
    return _joined(channel)


def _message(slack: Workspace, channel: Channel, ts: str) -> Message:
    message = slack.find(channel.id, ts)
    if message is None or message.only_for or message.subtype == "tombstone":
        raise ApiError("message_not_found")
    return message


def _listed(message: Message, args: Json) -> bool:
    oldest, ts, latest = _number(args, "oldest", 0), float(message.ts), _number(args, "latest", float("inf"))
    in_range = oldest < ts < latest or (is_true(args.get("inclusive")) and ts in (oldest, latest))
    return in_range and not message.only_for


def _page(items: Sequence[Item], args: Json) -> tuple[Sequence[Item], dict[str, Any]]:
    start = int(_number(args, "cursor", 0))
    end = start + min(int(_number(args, "limit", 100)) or 100, 1000)
    more = end < len(items)
    return items[start:end], {
        "has_more": more,
        "response_metadata": {"next_cursor": str(end) if more else ""},
    }


def _message_page(slack: Workspace, messages: list[Message], args: Json) -> Json:
    page, paging = _page(messages, args)
    listed = []
    for message in page:
        body = message_json(slack, message, all_metadata=is_true(args.get("include_all_metadata")))
        if replies := slack.replies(message.channel, message.ts):
            body |= {"thread_ts": message.ts, "reply_count": len(replies), "latest_reply": replies[-1].ts}
        listed.append(body)
    return {"messages": listed} | paging
