"""`nod export-gate`: the gate as one executable file, which needs only Python's standard library."""

import zipfile
from importlib.resources import files
from pathlib import Path

from nod.errors import SetupError

MODULES = {
    "nod": ["__init__", "files", "no_proxy", "terminal"],
    "nod_cli": ["__init__"],
    "nod_cli.clients": ["__init__", "api", "asking", "gate", "hook", "program", "usage"],
}
MAIN = b"from nod_cli.clients.usage import main\n\nmain()\n"


def export_gate(file: Path) -> None:
    """One release always gives the same bytes, so a copy can be compared with a fresh one."""
    sources = {"__main__.py": MAIN} | {
        f"{package.replace('.', '/')}/{name}.py": (files(package) / f"{name}.py").read_bytes()
        for package, names in MODULES.items()
        for name in names
    }
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as out:
            out.write(b"#!/usr/bin/env python3\n")
            with zipfile.ZipFile(out, "w") as archive:
                for name, source in sources.items():
                    archive.writestr(zipfile.ZipInfo(name), source)
        if file.is_file():
            file.chmod(file.stat().st_mode | 0o111)
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}.") from None
