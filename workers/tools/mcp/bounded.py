"""A program of its own, `bounded.py LIMIT COMMAND…`: runs a stdio server, and ends it at an overlong message.

The SDK reads a message whole, however long, so a server could otherwise fill the worker's memory.
"""

import re
import subprocess
import sys

# An escaped backslash, a whole surrogate pair, or half of one.
ESCAPE = re.compile(r"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f]\w\w))", re.IGNORECASE | re.ASCII)


def mended(message: bytes) -> bytes:
    """Replaces half a character, as from a text cut within an emoji. The SDK would drop the whole message."""
    text = message.decode(errors="replace")
    return ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], text).encode()


def relay(limit: int, command: list[str]) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout
        while message := server.stdout.readline(limit + 1):
            if len(message) > limit:
                server.kill()
                sys.exit(f"The server was ended for sending a message of more than {limit:,} bytes.")
            sys.stdout.buffer.write(mended(message))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    relay(int(sys.argv[1]), sys.argv[2:])
