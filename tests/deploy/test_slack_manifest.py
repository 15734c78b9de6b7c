"""The manifest asks for what the code uses, and for nothing else."""

import ast
import json
from pathlib import Path

from slack_sdk import WebClient

from bot.slack.listeners import SHORTCUT

ROOT = Path(__file__).parents[2]
MANIFEST = json.loads((ROOT / "deploy/slack-manifest.json").read_text())
SOURCES = [path for package in ("bot", "nod_cli") for path in (ROOT / package).rglob("*.py")]
NODES = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text()))]

KINDS = ("channels", "groups", "im", "mpim")
HISTORY, READ = [f"{kind}:history" for kind in KINDS], [f"{kind}:read" for kind in KINDS]
METHODS = {
    "agents.sessions.setStatus": ["chat:write", "assistant:write"],  # the second comes with being an agent
    "apps.connections.open": [],  # takes the app token
    "auth.test": [],
    "blocks.validate": [],
    "chat.delete": ["chat:write"],
    "chat.getPermalink": [],
    "chat.postEphemeral": ["chat:write"],
    "chat.postMessage": ["chat:write"],
    "chat.update": ["chat:write"],
    "conversations.history": HISTORY,
    "conversations.info": READ,
    "conversations.members": READ,
    "conversations.open": ["im:write"],  # only ever with one person
    "conversations.replies": HISTORY,
    "files.completeUploadExternal": ["files:write"],
    "files.getUploadURLExternal": ["files:write"],
    "files.info": ["files:read"],
    "usergroups.list": ["usergroups:read"],
    "usergroups.users.list": ["usergroups:read"],
    "users.conversations": READ,
    "users.info": ["users:read"],
    "users.lookupByEmail": ["users:read.email"],
    "views.open": [],
    "views.publish": [],
}
EVENTS = {  # a listener's event: its subscriptions, and their scopes
    "agent_session_stopped": (["agent_session_stopped"], []),
    "app_home_opened": (["app_home_opened"], []),
    "app_mention": (["app_mention"], ["app_mentions:read"]),
    "message": ([f"message.{kind}" for kind in KINDS], HISTORY),
}


def methods_used():
    """Named in a string, as "chat.update", or as the client's own method, as views_open."""
    known = {name for name in vars(WebClient) if "_" in name.strip("_")}
    strings = (node.value for node in NODES if isinstance(node, ast.Constant) and isinstance(node.value, str))
    names = {text.replace(".", "_") for text in strings if "." in text}
    names |= {node.attr for node in NODES if isinstance(node, ast.Attribute)}
    return {name.replace("_", ".") for name in names & known}


def listeners(kind):
    calls = (node for node in NODES if isinstance(node, ast.Call))
    return [call.args[0] for call in calls if ast.unparse(call.func) == f"app.{kind}" and call.args]


def events_used():
    named = (ast.literal_eval(each) for each in listeners("event") if not isinstance(each, ast.Call))
    return {event["type"] if isinstance(event, dict) else event for event in named}


def test_the_tables_know_every_method_and_event():
    assert methods_used() - METHODS.keys() == set()
    assert events_used() - EVENTS.keys() == set()


def test_scopes():
    needed = {scope for method in methods_used() for scope in METHODS[method]}
    needed |= {scope for event in events_used() for scope in EVENTS[event][1]}
    needed |= {"commands"} if listeners("command") else set()
    assert sorted(MANIFEST["oauth_config"]["scopes"]["bot"]) == sorted(needed)


def test_events():
    needed = [name for event in events_used() for name in EVENTS[event][0]]
    assert sorted(MANIFEST["settings"]["event_subscriptions"]["bot_events"]) == sorted(needed)


def test_features():
    features = MANIFEST["features"]
    assert MANIFEST["settings"]["interactivity"]["is_enabled"] == bool(listeners("action"))
    assert bool(features["slash_commands"]) == bool(listeners("command"))
    assert [each["callback_id"] for each in features["shortcuts"]] == [SHORTCUT]
    assert features["app_home"]["home_tab_enabled"] == ("views.publish" in methods_used())
    assert ("agent_view" in features) == ("agents.sessions.setStatus" in methods_used())
