"""The errors that cross from one package to another."""


class SetupError(Exception):
    """Something that the operator must fix. Its message names the cause and the fix."""


class InvalidArguments(Exception):
    """The message tells the model what to correct."""


class StoreUnavailable(Exception):
    """Redis is away or full, and the caller chose not to wait."""


class Unavailable(Exception):
    """An outside service did not answer, and may do so later."""


class NotServed(Exception):
    """The message is for that person, and empty if they need no answer."""


class Damaged(Exception):
    """Stored data cannot be used, and trying again will not help. The message quotes none of it."""
