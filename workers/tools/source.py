"""Loading a Python file and finding the public functions that it defines."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from workers.tools.digest import digest
from workers.tools.signature import Function


def public_functions(path: Path) -> list[tuple[str, Function, str]]:
    """Each one's name, the function, and its digest. Runs the file."""
    tree = ast.parse(path.read_bytes(), path)
    module = execute(tree, path)
    found = []
    for name in dict.fromkeys(defined_names(tree)):
        function = getattr(module, name, None)
        if not name.startswith("_") and callable(function) and not is_imported(name, function, module):
            found.append((name, function, digest(tree, name)))
    return found


def execute(tree: ast.Module, path: Path) -> ModuleType:
    """Runs the very tree that is digested, never cached bytecode."""
    # Last on the path and under a name of its own, so that an `email.py` hides no real module.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"nod_tools_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(tree, path, "exec"), vars(module))
    return module


def defined_names(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield child.name
        elif not isinstance(child, ast.ClassDef):
            yield from defined_names(child)


def is_imported(name: str, function: Function, module: ModuleType) -> bool:
    """True where an import won over the definition, as with a fallback under `except ImportError`."""
    return getattr(function, "__name__", None) == name and function.__module__ != module.__name__
