"""The errors that cross from one package to another."""


class SetupError(Exception):
    """Something that the operator must fix. Its message names the cause and the fix."""


class InvalidArguments(Exception):
    """The message tells the model what to correct."""
