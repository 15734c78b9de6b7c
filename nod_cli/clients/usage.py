"""The command line of `nod gate`, read with argparse because typer is slow to load."""

import argparse
import math
import re
import sys
from typing import NoReturn

from nod_cli.clients.api import GaveUp
from nod_cli.clients.asking import leave, say
from nod_cli.clients.gate import gate
from nod_cli.clients.hook import DEADLINE, answer_hook, permit_tool_use

USAGE = """nod gate [--name NAME] [--reason TEXT] [--preview FILE] [--timeout TIME] -- PROGRAM ARGS...
       nod gate --hook claude-code [--timeout TIME]"""
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
BAD_USAGE = 2


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise GaveUp(f"{message}\nusage: {USAGE}", BAD_USAGE)


def duration(written: str) -> float:
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?)\s*([smhd]?)", written.strip().lower())
    if not found or not float(found[1]):
        raise ValueError(f"{written!r} is not a duration such as 30s, 15m or 2h.")
    return float(found[1]) * UNITS[found[2]]


def main() -> NoReturn:
    """Where the gate starts when it is a file of its own."""
    leave(run_gate(sys.argv[1:]))


def run_gate(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    options, argv = words[:split], words[split + 1 :]
    if any(word.partition("=")[0] == "--hook" for word in options):
        return answer_hook(lambda: permit_tool_use(hook_timeout(words)))

    parser = Parser(
        usage=USAGE,
        allow_abbrev=False,
        description="Ask Nod, wait for approval, then run the program here, once. Needs NOD_URL and NOD_TOKEN.",
        epilog="Exits with the program's status, 77 if refused, or 69 if Nod cannot be reached.",
    )
    parser.add_argument("--name", default="command", help="rules see the tool CLIENT.NAME (default: command)")
    parser.add_argument("--reason", metavar="TEXT", help="shown on the card, as this client's words")
    parser.add_argument("--preview", metavar="FILE", help="a text file to show on the card")
    parser.add_argument(
        "--timeout", metavar="TIME", type=duration, default=math.inf, help="give up after, say, 30m"
    )
    try:
        given, stray = parser.parse_known_args(options)
        if stray and stray[0].startswith("-"):
            parser.error(f"There is no option {stray[0]}.")
        if stray or not argv:
            parser.error("Put -- and then the program after the options.")
        return gate(argv, given.name.strip(), given.reason, given.preview, given.timeout)
    except GaveUp as error:
        say(str(error))
        return error.status


def hook_timeout(words: list[str]) -> float:
    parser = Parser(add_help=False, allow_abbrev=False)  # help would exit with 0, which lets the call through
    parser.add_argument("--hook", type=str.lower, choices=["claude-code"])
    parser.add_argument("--timeout", type=duration, default=DEADLINE)
    return float(parser.parse_args(words).timeout)
