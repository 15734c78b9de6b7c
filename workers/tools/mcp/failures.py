"""What an error from the SDK means for the call and for the operator."""

import httpx2
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from workers.base import SetupError
from workers.config.mcp import McpConfig
from workers.tools.mcp.transport import Refused


def never_arrived(error: Exception) -> bool:
    # The SDK gives the same causes, under another message, when it fails to resume an answer.
    unsent = isinstance(error, ConnectionClosedError) and error.message.startswith("HTTP request failed")
    before_sending = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | Refused)
    return isinstance(error, SessionNotFoundError) or (unsent and before_sending)


def was_rejected(error: Exception) -> bool:
    """Any other error may have come after the tool began, or from a proxy that gave up on it."""
    return isinstance(error, MCPError) and error.code in (INVALID_PARAMS, METHOD_NOT_FOUND)


def explained(error: BaseException, config: McpConfig) -> str:
    """Why a server is down, with the fix."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    match error:
        case SetupError():
            return str(error)
        case TimeoutError():
            return (
                f"it did not answer within {config.connect_timeout:g}s. Check it, or raise connect_timeout."
            )
        case Refused():
            return f"it refused the credentials ({error}). Check its headers and their variables."
        case OSError() if config.command:
            return (
                f"{config.command[0]} cannot be run ({error.strerror}). Install it, or correct its command."
            )
        case ConnectionClosedError() | EOFError() if config.command:
            return "it exited. Look for its stderr in the log, or run its command by hand."
    check = "its command starts" if config.command else "its url leads to"
    return f"{str(error) or type(error).__name__}. Check that {check} a working MCP server."
