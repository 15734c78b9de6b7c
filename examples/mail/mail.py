"""Sending mail over SMTP, to exactly the addresses on the card."""

import os
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Annotated

from pydantic import Field

# One bare address: a name, a comma or a line break could carry a second one past the rules.
Address = Annotated[str, Field(pattern=r"^[A-Za-z0-9._+'-]+@[A-Za-z0-9.-]+$")]


def send_mail(
    to: Annotated[list[Address], Field(min_length=1, max_length=20)], subject: str, body: str
) -> str:
    """Send a plain-text email.

    Args:
        to: Bare addresses, such as ada@example.com.
        subject: One line.
    """
    # "=?" starts an encoded word, which can hide a line break or text that the approver never read.
    if len(subject.splitlines()) > 1 or "=?" in subject:
        raise ValueError("The subject must be one line of plain text.")
    message = EmailMessage()
    message["From"] = os.environ["SMTP_FROM"]
    message["To"] = ", ".join(to)
    message["Subject"] = subject.strip()
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=message["From"].addresses[0].domain)
    message.set_content(body, cte="quoted-printable")
    with smtplib.SMTP(os.environ["SMTP_HOST"], int(os.environ.get("SMTP_PORT", "587")), timeout=30) as server:
        if os.environ.get("SMTP_STARTTLS") != "off":
            server.starttls(context=ssl.create_default_context())
        if user := os.environ.get("SMTP_USER"):
            server.login(user, os.environ["SMTP_PASSWORD"])
        refused = server.send_message(message, to_addrs=to)
    return f"Sent, except to {', '.join(refused)}, which the server refused." if refused else "Sent."
