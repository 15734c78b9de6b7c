"""Refusing a file of tools or hooks whose imports would get another module than the operator's own."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from nod.config import snapshot
from nod.errors import SetupError

NODS_PACKAGES = ("nod", "bot", "workers")


def refuse_shadowed(path: Path) -> None:
    """Reads the file and the siblings that it imports, since an import in a function runs only after approval."""
    folder, files = path.parent, [path]
    for file in files:
        for parts in imported_by(parsed(snapshot.read(file)), file.parent.relative_to(folder).parts):
            is_nods = parts[0] in NODS_PACKAGES  # these hide a module anywhere on the path
            for own in modules_at(parts, list(map(Path, sys.path)) if is_nods else [folder]):
                if own == file:  # an email.py that imports email means the real one
                    continue
                if Path(found := origin_of(parts)).resolve() != own.resolve():
                    raise SetupError(
                        f"{file} imports {'.'.join(parts)}, but would get {found} in place of {own}. "
                        f"Rename your {parts[0]}, and correct the imports that mean it."
                    )
                if own not in files and not is_nods:
                    files.append(own)


def parsed(source: bytes) -> ast.Module:
    """A file that does not parse imports nothing, and fails only the code that imports it."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def imported_by(tree: ast.AST, package: tuple[str, ...]) -> Iterator[list[str]]:
    """Each module that the code may import, and each package on the way to it."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                names = [alias.name for alias in aliases]
            case ast.ImportFrom(module, aliases, level):
                base = package[: len(package) - level + 1] if level else ()
                names = [".".join(filter(None, [*base, module, alias.name])) for alias in aliases]
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(str(name))]
            ):
                names = [name]
            case _:
                continue
        for parts in (name.split(".") for name in names):
            yield from (parts[: count + 1] for count in range(len(parts)))


def modules_at(parts: list[str], folders: list[Path]) -> Iterator[Path]:
    for place in (folder.joinpath(*parts) for folder in folders):
        yield from [file for file in (place / "__init__.py", Path(f"{place}.py")) if file.is_file()][:1]


def origin_of(parts: list[str]) -> str:
    """The file that Python would import, found without running any."""
    spec = (
        getattr(sys.modules[parts[0]], "__spec__", None) if parts[0] in sys.modules else find_spec(parts[0])
    )
    for part in parts[1:]:
        spec = spec and (PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) or spec)
    return spec.origin if spec and spec.origin and spec.has_location else f"Python's own {parts[0]}"
