"""Block Kit's grammar and size limits."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from markdown_it import MarkdownIt

from nod_demo.slack.display import Json, nodes
from nod_demo.slack.faults import MalformedRequest

# A check is given a value and its path, and raises MalformedRequest.
Check = Callable[[Any, str], None]


def _require(holds: object, path: str, problem: str) -> None:
    if not holds:
        raise MalformedRequest("invalid_blocks", f"{path}: {problem}")


def _string(limit: int | None = None, *, least: int = 1) -> Check:
    def check(value: Any, path: str) -> None:
        _require(isinstance(value, str), path, "must be a string")
        _require(len(value) >= least, path, "must not be empty")
        _require(limit is None or len(value) <= limit, path, f"{len(value)} characters is over {limit}")

    return check


def _number(limit: int) -> Check:
    return lambda value, path: _require(
        isinstance(value, int) and 0 <= value <= limit, path, f"must be from 0 to {limit}"
    )


def _among(*choices: object) -> Check:
    return lambda value, path: _require(value in choices, path, f"must be one of {choices}")


def _list(item: Check, limit: int | None = None, *, least: int = 1) -> Check:
    def check(value: Any, path: str) -> None:
        _require(isinstance(value, list), path, "must be a list")
        _require(len(value) >= least, path, "must not be empty")
        _require(limit is None or len(value) <= limit, path, f"{len(value)} items is over {limit}")
        for index, child in enumerate(value):
            item(child, f"{path}/{index}")

    return check


def _object(required: dict[str, Check] | None = None, /, **optional: Check) -> Check:
    known = (required or {}) | optional

    def check(value: Any, path: str) -> None:
        _require(isinstance(value, dict), path, "must be an object")
        for key in required or ():
            _require(key in value, path, f"lacks {key}")
        for key in value.keys() - {"type"}:
            _require(key in known, path, f"unknown property {key}")
            known[key](value[key], f"{path}/{key}")

    return check


def _typed(**kinds: Check) -> Check:
    def check(value: Any, path: str) -> None:
        kind = str(value.get("type")) if isinstance(value, dict) else ""
        _require(kind in kinds, path, f"type {kind!r} is not allowed here")
        kinds[kind](value, path)

    return check


_ID = _string(255)
_FLAG = _among(True, False)
_STYLE = _among("primary", "danger")


def _plain(limit: int) -> Check:
    return _typed(plain_text=_object({"text": _string(limit)}, emoji=_FLAG))


def _text(limit: int) -> Check:
    return _typed(plain_text=_plain(limit), mrkdwn=_object({"text": _string(limit)}, verbatim=_FLAG))


_CONFIRM = _object(
    {"title": _plain(100), "text": _text(300), "confirm": _plain(30), "deny": _plain(30)}, style=_STYLE
)
_BUTTON = _object(
    {"text": _plain(75)},
    action_id=_ID,
    value=_string(2000),
    url=_string(3000),
    style=_STYLE,
    confirm=_CONFIRM,
    accessibility_label=_string(75),
)
_OPTION = _object({"text": _plain(75), "value": _string(150)}, description=_plain(75))
_SELECT = _object(
    {"options": _list(_OPTION, 100)},
    action_id=_ID,
    initial_option=_OPTION,
    placeholder=_plain(150),
    confirm=_CONFIRM,
    focus_on_load=_FLAG,
)
_TEXT_INPUT = _object(
    action_id=_ID,
    initial_value=_string(3000, least=0),
    multiline=_FLAG,
    min_length=_number(3000),
    max_length=_number(3000),
    placeholder=_plain(150),
    focus_on_load=_FLAG,
)
_OVERFLOW = _object({"options": _list(_OPTION, 5)}, action_id=_ID, confirm=_CONFIRM)
_IMAGE_SOURCE = {"image_url": _string(3000), "alt_text": _string(2000)}
_IMAGE = _object(_IMAGE_SOURCE)

_FONT = _object(bold=_FLAG, italic=_FLAG, strike=_FLAG, code=_FLAG, underline=_FLAG)
_INLINES = _list(
    _typed(
        text=_object({"text": _string()}, style=_FONT),
        link=_object({"url": _string()}, text=_string(), unsafe=_FLAG, style=_FONT),
        user=_object({"user_id": _ID}, style=_FONT),
        usergroup=_object({"usergroup_id": _ID}, style=_FONT),
        channel=_object({"channel_id": _ID}, style=_FONT),
        broadcast=_object({"range": _among("here", "channel", "everyone")}),
        emoji=_object({"name": _ID}, unicode=_ID),
        date=_object({"timestamp": _number(2**34), "format": _string()}, fallback=_string(), style=_FONT),
    )
)
_RICH_SECTION = _object({"elements": _INLINES})
_RICH_PART = _typed(
    rich_text_section=_RICH_SECTION,
    rich_text_preformatted=_object({"elements": _INLINES}, border=_number(1), language=_ID),
    rich_text_quote=_object({"elements": _INLINES}, border=_number(1)),
    rich_text_list=_object(
        {"style": _among("bullet", "ordered"), "elements": _list(_typed(rich_text_section=_RICH_SECTION))},
        indent=_number(8),
        offset=_number(2**31),
        border=_number(1),
    ),
)
_RICH_TEXT = _object({"elements": _list(_RICH_PART)}, block_id=_ID)

_ANYWHERE = {
    "section": _object(
        block_id=_ID,
        text=_text(3000),
        fields=_list(_text(2000), 10),
        accessory=_typed(button=_BUTTON, static_select=_SELECT, overflow=_OVERFLOW, image=_IMAGE),
        expand=_FLAG,
    ),
    "header": _object({"text": _plain(150)}, block_id=_ID),
    "divider": _object(block_id=_ID),
    "image": _object(_IMAGE_SOURCE, title=_plain(2000), block_id=_ID),
    "context": _object(
        {"elements": _list(_typed(plain_text=_text(3000), mrkdwn=_text(3000), image=_IMAGE), 10)},
        block_id=_ID,
    ),
    "actions": _object(
        {"elements": _list(_typed(button=_BUTTON, static_select=_SELECT, overflow=_OVERFLOW), 25)},
        block_id=_ID,
    ),
    "input": _object(
        {"label": _plain(2000), "element": _typed(plain_text_input=_TEXT_INPUT, static_select=_SELECT)},
        block_id=_ID,
        hint=_plain(2000),
        optional=_FLAG,
        dispatch_action=_FLAG,
    ),
    "rich_text": _RICH_TEXT,
}
_CELL = _typed(raw_text=_object({"text": _string()}), rich_text=_RICH_TEXT)
_TABLE = _object(
    {"rows": _list(_list(_CELL, 20), 100)},
    column_settings=_list(_object(align=_among("left", "center", "right"), is_wrapped=_FLAG), 20),
    block_id=_ID,
)
_MARKDOWN = _object({"text": _string(12_000)}, block_id=_ID)
_MESSAGE_BLOCKS = _list(_typed(**_ANYWHERE, markdown=_MARKDOWN, table=_TABLE), 50, least=0)
_MODAL = _typed(
    modal=_object(
        {"title": _plain(24), "blocks": _list(_typed(**_ANYWHERE), 100, least=0)},
        submit=_plain(24),
        close=_plain(24),
        private_metadata=_string(3000, least=0),
        callback_id=_string(255, least=0),
        external_id=_ID,
        clear_on_close=_FLAG,
        notify_on_close=_FLAG,
    )
)
_HOME = _typed(
    home=_object(
        {"blocks": _list(_typed(**_ANYWHERE), 100, least=0)},
        private_metadata=_string(3000, least=0),
        callback_id=_string(255, least=0),
        external_id=_ID,
    )
)


def check_message(blocks: Any) -> None:
    _MESSAGE_BLOCKS(blocks, "blocks")
    _check_coherent(blocks)
    for kind, limit in (("markdown", 12_000), ("table", 10_000)):
        size = _characters([block for block in blocks if block["type"] == kind])
        _require(size <= limit, "blocks", f"{size} characters in {kind} blocks is over {limit}")
    expanded = sum(_expanded(block["text"]) if block["type"] == "markdown" else 1 for block in blocks)
    _require(expanded <= 50, "blocks", f"the Markdown expands to {expanded} blocks, which is over 50")
    if (size := _characters(blocks)) > 13_000:
        raise MalformedRequest("msg_blocks_too_long", f"{size} characters of text is over 13000")


def _expanded(markdown: str) -> int:
    """Each heading, paragraph, list, table and code fence becomes a block."""
    return sum(
        token.level == 0 and token.nesting >= 0
        for token in MarkdownIt("gfm-like", {"linkify": False}).parse(markdown)
    )


def check_modal(view: Any) -> None:
    _check_view(_MODAL, view)
    if "submit" not in view and any(block["type"] == "input" for block in view["blocks"]):
        raise MalformedRequest("invalid_arguments", "view: a modal with inputs needs submit")


def check_home(view: Any) -> None:
    _check_view(_HOME, view)


def _check_view(grammar: Check, view: Any) -> None:
    try:
        grammar(view, "view")
        _check_coherent(view["blocks"])
    except MalformedRequest as error:
        raise MalformedRequest("invalid_arguments", error.reason) from None
    if len(json.dumps(view)) > 250_000:
        raise MalformedRequest("view_too_large", "the view is over 250 kB")


def _check_coherent(blocks: list[Json]) -> None:
    _check_unique(blocks, "block_id", "blocks")
    for index, block in enumerate(blocks):
        path = f"blocks/{index}"
        _check_unique(nodes(block), "action_id", path)
        _require(block["type"] != "section" or block.keys() & {"text", "fields"}, path, "lacks text")
        for node in nodes(block):
            if "initial_option" in node:
                _require(node["initial_option"] in node["options"], path, "initial_option is not an option")


def _check_unique(objects: Iterable[Json], key: str, path: str) -> None:
    ids = [found[key] for found in objects if key in found]
    _require(len(ids) == len(set(ids)), path, f"duplicate {key}")


def _characters(blocks: list[Json]) -> int:
    return sum(len(node["text"]) for node in nodes(blocks) if isinstance(node.get("text"), str))
