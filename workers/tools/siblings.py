"""The operator's files that a tool imports. Each is read once, so that its digest describes what runs."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from glob import glob
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

from workers.tools.imports import imported_by, parsed

_pinned: dict[Path, bytes] = {}


def pinned_siblings(code: ast.Module, path: Path) -> dict[Path, bytes]:
    """The files beside `path` that its code may import, directly or through one another."""
    if PinnedImports not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), PinnedImports)
    folder, found, pending = path.parent, {}, [(path, code)]
    for importer, tree in pending:
        for name in {parts[0] for parts in imported_by(tree, importer.parent.relative_to(folder).parts)}:
            for file in files_of(name, folder):
                if file != importer and file not in found and os.access(file, os.R_OK) and file.is_file():
                    found[file] = _pinned.setdefault(file.resolve(), file.read_bytes())
                    pending.append((file, parsed(found[file])))
    return found


def files_of(name: str, folder: Path) -> Iterator[Path]:
    """A package counts whole. A folder with no `__init__.py` is one only if no module has its name."""
    yield folder / f"{name}.py"
    if name.isidentifier() and (package := folder / name).is_dir():
        spec = PathFinder.find_spec(name, [*sys.path, str(folder)])
        if (package / "__init__.py").is_file() or not (spec and spec.origin):
            files = glob("**/*.py", root_dir=package, recursive=True)  # noqa: PTH207 (it follows links)
            yield from (package / file for file in files)


class PinnedImports(SourceFileLoader):
    """An import inside a function would otherwise read the file as it is after the approval."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and (file := Path(spec.origin).resolve()) in _pinned:
            spec.loader = cls(name, str(file))
        return spec

    def get_code(self, fullname: str) -> CodeType:
        return compile(_pinned[Path(self.path)], self.path, "exec")
