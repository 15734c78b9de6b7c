from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from nod.errors import InvalidArguments
from tests.harness.processes import free_port
from workers.registry import load_tools
from workers.tools.tool import Context

MAIL = {"to": ["ada@example.com"], "subject": "Grüße", "body": "Größe\n.\nBcc: bob@example.org\n"}


class Inbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.append(envelope)
        return "250 OK"


@pytest.fixture
def inbox(monkeypatch):
    server = Controller(Inbox(), hostname="127.0.0.1", port=free_port())
    settings = {
        "HOST": "127.0.0.1",
        "PORT": server.port,
        "FROM": "nod@example.com",
        "STARTTLS": "off",
        "USER": "",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"SMTP_{name}", str(value))
    server.start()
    yield server.handler
    server.stop()


@pytest.fixture
def send(example, inbox):
    tool = load_tools(example("mail"))["send_mail"]

    def send(**changes):
        tool.check(MAIL | changes)
        return tool.run(MAIL | changes, Context("c1"))

    return send


def test_it_arrives_as_written(send, inbox):
    assert send().text == "Sent."
    [envelope] = inbox
    message = message_from_bytes(envelope.content, policy=policy.default)
    assert (envelope.rcpt_tos, message["Subject"], message["Bcc"]) == (MAIL["to"], MAIL["subject"], None)
    assert message.get_content().splitlines() == MAIL["body"].splitlines()


def test_a_refused_recipient_is_reported(send):
    assert "except to nobody@example.com" in send(to=["ada@example.com", "nobody@example.com"]).text


@pytest.mark.parametrize("subject", ["Hi\r\nBcc: bob@example.org", "=?utf-8?q?Hi=0ABcc:_bob@example.org?="])
def test_a_subject_cannot_add_a_header(send, inbox, subject):
    assert send(subject=subject).outcome == "failed"
    assert not inbox


@pytest.mark.parametrize("to", [[], ["bob@example.org, ada@example.com"], ["ada@example.com\n"]])
def test_each_recipient_is_one_bare_address(send, to):
    with pytest.raises(InvalidArguments):
        send(to=to)


def test_nothing_is_sent_in_the_clear_by_default(send, inbox, monkeypatch):
    monkeypatch.delenv("SMTP_STARTTLS")
    assert "STARTTLS" in send().text
    assert not inbox
