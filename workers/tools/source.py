"""Loading a Python file's public functions, each with a digest of the code that it depends on."""

import ast
import hashlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from nod.config import snapshot
from workers.tools.function import Function
from workers.tools.imports import refuse_shadowed
from workers.tools.siblings import pinned_siblings

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
EVERY_NAME = "*"  # A star import is filed under it too.


def public_functions(path: Path) -> list[tuple[str, Function, str]]:
    """Each one's name, the function, and its digest. Runs the file."""
    tree = ast.parse(snapshot.read(path), path)
    siblings = "".join(  # They are read before any of them runs.
        f"\0{file.relative_to(path.parent)}\0{hashlib.sha256(source).hexdigest()}"
        for file, source in sorted(pinned_siblings(tree, path).items())
    )
    module = execute(tree, path)
    found, affecting = [], statements_by_name(tree, bool(siblings))
    for name in dict.fromkeys(defined_names(tree)):
        function = getattr(module, name, None)
        if not name.startswith("_") and callable(function) and not is_imported(name, function, module):
            found.append((name, function, digest(affecting, name, siblings)))
    return found


def execute(tree: ast.Module, path: Path) -> ModuleType:
    """Runs the parsed tree, not cached bytecode, so that the digest describes what runs."""
    # Last on the path and under a name of its own, so that an `email.py` hides no real module.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = ModuleType(f"nod_tools_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(tree, path, "exec"), vars(module))
    finally:  # a shadowed module may be why it failed, and the file may have changed sys.path
        refuse_shadowed(path)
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


def statements_by_name(module: ast.Module, has_siblings: bool) -> defaultdict[str, list[ast.stmt]]:
    affecting: defaultdict[str, list[ast.stmt]] = defaultdict(list)
    own = set(defined_names(module))
    for statement in statements(module):
        everywhere = {EVERY_NAME} if is_set_up(statement, own, has_siblings) else set()
        for name in names_affected(statement) | everywhere:
            affecting[name].append(statement)
    return affecting


def digest(affecting: defaultdict[str, list[ast.stmt]], function: str, siblings: str) -> str:
    used: set[str] = set()
    pending = {function, EVERY_NAME}
    while pending:
        used |= pending
        pending = {name for each in pending for node in affecting[each] for name in names_in(node)} - used
    code = "\n".join(ast.unparse(statement) for name in sorted(used) for statement in affecting[name])
    return hashlib.sha256((code + siblings).encode()).hexdigest()


def is_set_up(node: ast.AST, own: set[str], has_siblings: bool) -> bool:
    """Whether it is run for its effect, which any function may feel. A sibling's state has no name in this file."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return False
        case ast.Expr():
            return any(isinstance(each, ast.Call) for each in ast.walk(node))
        case ast.Call(ast.Name(name)) if name in own:
            return True
        case ast.Call() | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) if has_siblings:
            return True
    return any(is_set_up(child, own, has_siblings) for child in ast.iter_child_nodes(node))


def statements(module: ast.Module) -> Iterator[ast.stmt]:
    """What runs on import, with each imported name on its own so that its neighbours do not count."""
    for statement in module.body:
        match statement:
            case ast.Import(names):
                yield from (ast.Import([name]) for name in names)
            case ast.ImportFrom(source, names, level):
                yield from (ast.ImportFrom(source, [name], level) for name in names)
            case ast.If(test, _, []) if ast.unparse(test) == "__name__ == '__main__'":
                pass
            case _:
                yield statement


def names_affected(statement: ast.stmt) -> set[str]:
    """The names whose value a statement may set or change. In doubt, all that it mentions."""
    if isinstance(statement, DEFINITIONS):
        declared = (node.names for node in ast.walk(statement) if isinstance(node, ast.Global))
        return {statement.name}.union(*declared)
    if isinstance(statement, ast.Assign):
        return {name for target in statement.targets for name in names_in(target)}
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return names_in(statement.target)
    nodes = list(ast.walk(statement))
    defined = {node.name for node in nodes if isinstance(node, DEFINITIONS)}
    imported = {node.asname or node.name.partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    return names_in(statement) | defined | imported


def names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
