"""`nod call`: have Nod run one of its own tools."""

import os
import sys

from nod.terminal import printable
from nod.typed_arguments import typed_arguments
from nod_cli.clients.api import Api, GaveUp
from nod_cli.clients.asking import OPEN, Call
from nod_cli.clients.usage import BAD_USAGE


def call_tool(name: str, words: list[str], reason: str | None, timeout: float) -> None:
    texts = named(words)
    call = Call(Api.from_environment(timeout))
    call.heed_signals()
    schemas = {tool["name"]: tool["parameters"] for tool in call.api.tools()}
    if name not in schemas:
        raise GaveUp(f"This client has no tool {name!r}. It has: {', '.join(schemas) or 'none'}.")
    with call.withdrawn_on_failure(own=False):
        call.api.pause(0)
        try:
            call.ask({"tool": name, "arguments": typed_arguments(schemas[name], texts), "reason": reason})
        except GaveUp as error:
            if error.status in (os.EX_NOPERM, os.EX_DATAERR):
                raise
            raise GaveUp(f"{error}\nThe call may have reached Nod all the same.", error.status) from None
        call.wait(*OPEN)
    if call.status != "ok":
        raise GaveUp(call.outcome, 1 if call.status in ("failed", "unknown") else os.EX_NOPERM)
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
