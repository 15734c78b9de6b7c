"""Where `nod` starts. A hook runs `nod gate` at every tool call, so that is reached before any library loads."""

import io
import os
import sys
from importlib.util import find_spec
from pathlib import Path


def refuse_shadowed_packages() -> None:
    """PYTHONPATH, or the current folder under `python -m`, may hold a module with the name of one of Nod's."""
    for name in ("nod", "bot", "workers"):
        spec = find_spec(name)
        if (
            spec
            and spec.origin
            and Path(spec.origin).resolve().parents[1:2] != Path(__file__).resolve().parents[1:2]
        ):
            print(f"nod: {spec.origin} hides Nod's own package {name}. Rename it.", file=sys.stderr)
            sys.exit(os.EX_CONFIG)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a letter of a name or a result.
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.argv[1:2] == ["gate"]:
        from nod_cli.clients.asking import leave
        from nod_cli.clients.usage import run_gate

        leave(run_gate(sys.argv[2:]))

    refuse_shadowed_packages()
    from nod_cli.main import main

    main()
