"""A strict stand-in for the model APIs, on loopback, for the demo and the tests."""

from nod_demo.model.script import Broken, Call, HttpError, Request, Say, Stall
from nod_demo.model.server import ModelServer, check_request

__all__ = ["Broken", "Call", "HttpError", "ModelServer", "Request", "Say", "Stall", "check_request"]
