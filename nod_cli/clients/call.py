"""`nod call`: have Nod run one of its own tools."""

import os
import sys

from nod.terminal import printable
from nod.typed_arguments import typed_arguments
from nod_cli.clients.api import Api, GaveUp
from nod_cli.clients.asking import OPEN, Call
from nod_cli.clients.usage import BAD_USAGE

MAY_HAVE_RUN = (*OPEN, "ok", "failed", "unknown")


def call_tool(name: str, words: list[str], reason: str | None, timeout: float) -> None:
    texts = named(words)
    call = Call(Api.from_environment(timeout))
    call.heed_signals()
    schemas = {tool["name"]: tool["parameters"] for tool in call.api.tools()}
    if name not in schemas:
        raise GaveUp(f"This client has no tool {name!r}. It has: {', '.join(schemas) or 'none'}.")
    call.api.pause(0)
    try:
        with call.withdrawn_on_failure(own=False):
            call.ask_anew(
                {"tool": name, "arguments": typed_arguments(schemas[name], texts), "reason": reason}
            )
            call.wait(*OPEN)
    except GaveUp as error:
        if not call.id and error.status not in (os.EX_NOPERM, os.EX_DATAERR):
            raise GaveUp(f"{error}\nThe call may have reached Nod all the same.", error.status) from None
        if error.status == os.EX_NOPERM and call.status in MAY_HAVE_RUN:  # 77 would say that it has not
            error.status = 1
        raise
    if call.status != "ok":
        raise GaveUp(call.outcome, 1 if call.status in MAY_HAVE_RUN else os.EX_NOPERM)
    result = call.result.removesuffix("\n")
    print(printable(result, keep="\n\t") if sys.stdout.isatty() else result)


def named(words: list[str]) -> dict[str, str]:
    """The shell has dealt with quotes, so a value is all that follows the first equals sign."""
    texts: dict[str, str] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise GaveUp(f"{word!r} is a stray word. Write name=value, quoted if it has spaces.", BAD_USAGE)
        if name in texts:
            raise GaveUp(f"{name} is given twice. Give each name once.", BAD_USAGE)
        texts[name] = text
    return texts
