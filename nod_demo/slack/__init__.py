"""A strict local stand-in for Slack, shared by the tests and `nod demo`."""

from nod_demo.slack.faults import DropReply, Error, Fail, Fault, Throttle
from nod_demo.slack.records import Ack, Channel, File, Message, User
from nod_demo.slack.stand_in import Slack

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
