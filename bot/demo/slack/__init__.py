"""A strict local stand-in for Slack, shared by the tests and `nod demo`."""

from bot.demo.slack.faults import DropReply, Error, Fail, Fault, Throttle
from bot.demo.slack.records import Ack, Channel, File, Message, User
from bot.demo.slack.stand_in import Slack

__all__ = [
    "Ack",
    "Channel",
    "DropReply",
    "Error",
    "Fail",
    "Fault",
    "File",
    "Message",
    "Slack",
    "Throttle",
    "User",
]
