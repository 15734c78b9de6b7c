"""A program of its own, `bounded.py LIMIT COMMAND…`: runs a stdio server, and ends it at an overlong message.

The SDK reads a message whole, however long, so a server could otherwise fill the worker's memory.
"""

import subprocess
import sys


def relay(limit: int, command: list[str]) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout
        while message := server.stdout.readline(limit + 1):
            if len(message) > limit:
                server.kill()
                sys.exit(f"The server was ended for sending a message of more than {limit:,} bytes.")
            sys.stdout.buffer.write(message)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    relay(int(sys.argv[1]), sys.argv[2:])
