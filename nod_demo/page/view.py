"""What one person sees of the workspace, ready for the page to draw."""

from html import escape

from nod.data import Json
from nod.images import image_type
from nod_demo.page.blocks import div, render
from nod_demo.page.text import Names, mrkdwn
from nod_demo.slack import File, Message, Slack
from nod_demo.slack.display import attachment_blocks


def view(slack: Slack, user: str, channel: str | None) -> Json:
    """With no channel, they are looking at the App Home."""
    with slack.lock:
        names = {id: each.name for id, each in slack.users.items()}
        names |= {id: each.name for id, each in slack.channels.items()}
        threads: dict[str, list[Json]] = {}
        for message in visible_messages(slack, user, channel) if channel else ():
            threads.setdefault(message.thread_ts or message.ts, []).append(message_view(message, names))
        modal, home = slack.modal(user), slack.home(user)
        return {
            "version": slack.version,
            "threads": list(threads.values()),
            "home": render(home["blocks"], names) if home and not channel else "",
            "modal": modal_view(modal, names) if modal else None,
        }


def visible_messages(slack: Slack, user: str, channel: str) -> list[Message]:
    return [message for message in slack.messages(channel) if message.only_for in (None, user)]


def message_view(message: Message, names: Names) -> Json:
    text = "" if message.blocks else div("text", mrkdwn(message.text, names))
    attached = "".join(attachment_html(each, names) for each in message.attachments)
    return {
        "ts": message.ts,
        "author": names.get(message.user, message.user),
        "bot": message.bot_id is not None,
        "private": message.only_for is not None,
        "html": text + render(message.blocks, names) + attached + "".join(map(file_html, message.files)),
    }


def attachment_html(attachment: Json, names: Names) -> str:
    title = div("header", mrkdwn(attachment["title"], names)) if attachment.get("title") else ""
    fields = "".join(
        div("text", f"<b>{escape(field.get('title', ''))}</b>\n{mrkdwn(field.get('value', ''), names)}")
        for field in attachment.get("fields", ())
    )
    rest = render(attachment_blocks([attachment | {"title": "", "fields": []}]), names)
    return div("attachment", title + rest + div("fields", fields))


def file_html(file: File) -> str:
    name = escape(file.name)
    if image_type(file.content):
        image = f'<img src="/demo/files/{file.id}" alt="{escape(file.title or file.name)}">'
        return div("image", f'<a href="/demo/files/{file.id}" target="_blank">{image}</a>')
    return div(
        "text", f'<a href="/demo/files/{file.id}" download="{name}">{name}</a> ({len(file.content):,} bytes)'
    )


def modal_view(modal: Json, names: Names) -> Json:
    return {
        "title": modal["title"]["text"],
        "submit": modal.get("submit", {}).get("text", ""),
        "close": modal.get("close", {}).get("text", "Close"),
        "html": render(modal["blocks"], names),
    }
