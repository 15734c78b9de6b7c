"""The operator's files that a tool imports. Each is read once, so that its digest describes what runs."""

import ast
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType

from workers.tools.imports import imported_by, modules_at

_pinned: dict[Path, ast.Module] = {}


def pinned_siblings(code: ast.Module, path: Path) -> dict[Path, ast.Module]:
    """The files beside `path` that this code of it may import, directly or through one another."""
    if PinnedImports not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), PinnedImports)
    found, pending = {}, [(path, code)]
    for importer, tree in pending:
        for parts in imported_by(tree, importer.parent.relative_to(path.parent).parts):
            for file in modules_at(parts, [path.parent]):
                if file != importer and file not in found:
                    found[file] = _pinned.setdefault(file.resolve(), ast.parse(file.read_bytes(), file))
                    pending.append((file, found[file]))
    return found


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
