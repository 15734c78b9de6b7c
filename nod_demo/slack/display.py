"""What a message does to its readers: what they see, who is notified, whether a link is fetched.

Where Slack's behaviour is undocumented, these assume the worse answer.
"""

import re
from collections.abc import Iterator
from typing import Any

from nod_demo.slack.markup import BROADCASTS, LINK, unescape

Json = dict[str, Any]

_MENTION_TOKEN = re.compile(rf"<(?:@|!subteam\^|!(?={'|'.join(BROADCASTS)}))(\w+)(?:\|[^<>]*)?>")
_BARE_BROADCAST = re.compile(rf"(?<![a-z0-9])@({'|'.join(BROADCASTS)})(?![a-z0-9])", re.I)
_MENTIONED_IN = {"user": "user_id", "usergroup": "usergroup_id", "broadcast": "range"}
_VISIBLE_PARTS = ("title", "label", "text", "fields", "elements", "element", "accessory", "rows", "blocks")
_INLINE_CONTAINERS = ("rich_text_section", "rich_text_preformatted", "rich_text_quote")
_INLINE_FORMATS = {
    "user": "<@{user_id}>",
    "date": "<!date^{timestamp}^{format}|{fallback}>",
    "usergroup": "<!subteam^{usergroup_id}>",
    "channel": "<#{channel_id}>",
    "broadcast": "<!{range}>",
    "emoji": ":{name}:",
    "link": "{url}",
}


def nodes(tree: Any) -> Iterator[Json]:
    """Every object in a tree of blocks, in document order."""
    if isinstance(tree, dict):
        yield tree
        yield from nodes(list(tree.values()))
    elif isinstance(tree, list):
        for child in tree:
            if isinstance(child, dict | list):
                yield from nodes(child)


def buttons(blocks: list[Json]) -> list[tuple[Json, Json]]:
    """Each button, after the block that holds it."""
    return [(block, node) for block in blocks for node in nodes(block) if node.get("type") == "button"]


def menu_options(blocks: list[Json]) -> list[tuple[Json, Json, Json]]:
    """Each option of an overflow menu, after the block and the menu that hold it."""
    menus = ((block, node) for block in blocks for node in nodes(block) if node.get("type") == "overflow")
    return [(block, menu, option) for block, menu in menus for option in menu["options"]]


def attachment_blocks(attachments: list[Json]) -> list[Json]:
    """Legacy attachments, restated as the blocks that behave like them."""
    blocks: list[Json] = []
    for attachment in attachments:
        texts = [attachment.get(key) for key in ("pretext", "title", "text", "footer")]
        texts += [field.get(key) for field in attachment.get("fields", []) for key in ("title", "value")]
        blocks += [{"type": "section", "text": {"type": "mrkdwn", "text": text}} for text in texts if text]
        blocks += attachment.get("blocks", [])
    return blocks


def shown(tree: Any) -> str:
    if isinstance(tree, list):
        return "\n".join(filter(None, map(shown, tree)))
    if not isinstance(tree, dict):
        return ""
    kind, text = tree.get("type", ""), tree.get("text")
    if isinstance(text, str):
        return unescape(text) if kind == "mrkdwn" else text
    if kind in _INLINE_FORMATS:
        return _INLINE_FORMATS[kind].format_map(tree)
    if kind in _INLINE_CONTAINERS:
        return "".join(map(shown, tree["elements"]))
    return shown([tree.get(part) for part in _VISIBLE_PARTS])


def pings(text: str, blocks: list[Json], *, link_names: bool) -> set[str]:
    """User ids, group ids, and the words here, channel and everyone."""
    found = _mentions(text, bare=link_names)
    for node in nodes(blocks):
        kind = node.get("type", "")
        if kind in ("mrkdwn", "markdown"):
            found |= _mentions(node["text"], bare=kind == "markdown" or not node.get("verbatim"))
        elif kind in _MENTIONED_IN:
            found.add(node[_MENTIONED_IN[kind]])
    return found


def has_link(text: str, blocks: list[Json]) -> bool:
    return bool(LINK.search(text)) or any(
        node.get("type") == "link"
        or (node.get("type") in ("mrkdwn", "markdown") and LINK.search(node["text"]))
        for node in nodes(blocks)
    )


def _mentions(text: str, *, bare: bool) -> set[str]:
    words = _BARE_BROADCAST.findall(text) if bare else []
    return {*_MENTION_TOKEN.findall(text), *(word.lower() for word in words)}
