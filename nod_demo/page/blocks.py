"""Block Kit as HTML."""

from collections.abc import Iterable
from html import escape

from nod.data import Json
from nod_demo.page.text import LINKABLE, Names, local_time, markdown, mention, mrkdwn

STYLES = {"bold": "b", "italic": "i", "strike": "s", "code": "code"}


def render(blocks: Iterable[Json], names: Names) -> str:
    return "".join(div(block["type"], block_html(block, names)) for block in blocks)


def block_html(block: Json, names: Names) -> str:
    match block["type"]:
        case "header":
            return element(block["text"], names)
        case "section":
            text = element(block["text"], names) if "text" in block else ""
            fields = div("fields", elements(block["fields"], names)) if "fields" in block else ""
            accessory = element(block["accessory"], names) if "accessory" in block else ""
            return div("body", text + fields) + accessory
        case "context" | "actions" | "rich_text":
            return elements(block["elements"], names)
        case "divider":
            return "<hr>"
        case "markdown":
            return markdown(block["text"])
        case "input":
            return input_html(block, names)
    return unsupported(block)


def elements(items: Iterable[Json], names: Names) -> str:
    return "".join(element(item, names) for item in items)


def element(item: Json, names: Names) -> str:
    match item["type"]:
        case "plain_text":
            return div("text", escape(item["text"]))
        case "mrkdwn":
            return div("text", mrkdwn(item["text"], names))
        case "button" if "url" in item:
            return link(item["url"], item["text"]["text"], "button")
        case "link":
            return link(item["url"], item.get("text") or item["url"])
        case "channel":
            return mention(item["channel_id"], names, sign="#")
        case "date":
            return escape(local_time(item["timestamp"], item["format"]) or item.get("fallback", ""))
        case "button":
            label, style = escape(item["text"]["text"]), escape(item.get("style", ""))
            data = f'data-label="{label}" data-value="{escape(item.get("value", ""))}"'
            return f'<button type="button" class="button {style}" {data}>{label}</button>'
        case "overflow":
            choices = elements(({"type": "button", "text": each["text"]} for each in item["options"]), names)
            opener = '<button type="button" class="button more" aria-label="More actions">⋯</button>'
            return f'{opener}<div class="menu" popover>{choices}</div>'
        case "rich_text_section":
            return div("text", elements(item["elements"], names))
        case "rich_text_preformatted":
            return f"<pre>{elements(item['elements'], names)}</pre>"
        case "rich_text_quote":
            return f"<blockquote>{elements(item['elements'], names)}</blockquote>"
        case "text":
            return styled(escape(item["text"]), item.get("style", {}))
        case "user" | "usergroup":
            return mention(item[f"{item['type']}_id"], names)
    return unsupported(item)


def link(url: str, label: str, kind: str = "") -> str:
    return (
        f'<a class="{kind}" href="{escape(url)}">{escape(label)}</a>'
        if LINKABLE.match(url)
        else escape(label)
    )


def styled(html: str, style: Json) -> str:
    for name, tag in STYLES.items():
        if style.get(name):
            html = f"<{tag}>{html}</{tag}>"
    return html


def input_html(block: Json, names: Names) -> str:
    name = escape(block.get("block_id", ""))
    label = escape(block["label"]["text"]) + (" <small>(optional)</small>" if block.get("optional") else "")
    hint = div("hint", element(block["hint"], names)) if "hint" in block else ""
    error = f'<div class="error" role="alert" data-error-for="{name}"></div>'
    return f"<label>{label}{control(block['element'], name, not block.get('optional'))}</label>{hint}{error}"


def control(item: Json, name: str, required: bool) -> str:
    placeholder = escape(item.get("placeholder", {}).get("text", ""))
    attributes = f'name="{name}"' + (" required" if required else "")
    if item["type"] == "static_select":
        options = "".join(
            option(each, each == item.get("initial_option")) for each in item.get("options", ())
        )
        return f'<select {attributes}><option value="">{placeholder}</option>{options}</select>'
    if item["type"] != "plain_text_input":
        return unsupported(item)
    value = escape(item.get("initial_value", ""))
    if item.get("multiline"):
        return f'<textarea {attributes} rows="4" placeholder="{placeholder}">\n{value}</textarea>'
    return f'<input {attributes} placeholder="{placeholder}" value="{value}">'


def option(item: Json, selected: bool) -> str:
    attributes = f'value="{escape(item["value"])}"' + (" selected" if selected else "")
    return f"<option {attributes}>{escape(item['text']['text'])}</option>"


def unsupported(item: Json) -> str:
    return div("hint", escape(f"(the demo cannot show a {item['type']})"))


def div(kind: str, html: str) -> str:
    return f'<div class="{escape(kind)}">{html}</div>'
