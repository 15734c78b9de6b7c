"""Slack's reasons for answering `ok: false`."""


class Refused(Exception):
    """A well-formed request that the state of the workspace rules out."""

    def __init__(self, code: str, **details: str) -> None:
        super().__init__(code)
        self.code = code
        self.details = details


class Malformed(Refused):
    """A request that could never succeed, which means a bug in the caller."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, detail=reason)
        self.reason = reason
