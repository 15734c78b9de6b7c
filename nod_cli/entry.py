"""Where `nod` starts. A hook runs `nod gate` at every tool call, so that is reached before any library loads."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["gate"]:
        from nod_cli.clients.usage import run_gate

        sys.exit(run_gate(sys.argv[2:]))

    from nod_cli.main import main

    main()
