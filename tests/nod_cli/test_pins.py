import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
RUN_IN_ANOTHER_VENV = ("tests/benchmarks/peers/with_*.py", "tests/workers/models/openai_types.py")


def requirements(extra):
    project = PYPROJECT["project"]
    return map(Requirement, project["dependencies"] + project["optional-dependencies"].get(extra, []))


def third_party_imports(folders):
    """Yields (file, dotted name) for each name imported from outside this project and the standard library."""
    known = {*sys.stdlib_module_names, *PACKAGES, "tests"}
    for file in (file for folder in folders for file in (CHECKOUT / folder).rglob("*.py")):
        if any(map(file.match, RUN_IN_ANOTHER_VENV)):
            continue
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in (prefix + alias.name for alias in node.names):
                    if name.partition(".")[0] not in known:
                        yield file.relative_to(CHECKOUT), name


@pytest.mark.parametrize(
    ("file", "extra"),
    [
        ("requirements.txt", None),
        ("requirements-kubernetes.txt", "kubernetes"),
        ("requirements-dev.txt", "dev"),
    ],
)
def test_every_dependency_is_pinned(file, extra):
    pins = dict(line.split()[0].split("==") for line in (CHECKOUT / file).read_text().splitlines())
    for requirement in requirements(extra):
        pin = pins.get(canonicalize_name(requirement.name))
        assert pin and pin in requirement.specifier, f"Pin {requirement} as requirements-build.in describes"


@pytest.mark.parametrize(
    ("folders", "extra"), [(PACKAGES, "kubernetes"), (["tests"], "dev")], ids=["source", "tests"]
)
def test_every_import_is_declared_and_public(folders, extra):
    declared = {canonicalize_name(requirement.name) for requirement in requirements(extra)}
    providers = packages_distributions()
    for file, name in third_party_imports(folders):
        provided_by = set(map(canonicalize_name, providers.get(name.partition(".")[0], [])))
        assert provided_by & declared, f"{file} imports {name}: declare its package in pyproject.toml"
        assert "._" not in name, f"{file} imports {name}, which is private"


def test_each_list_of_pins_holds_the_one_before():
    base, extra, dev = (
        {line.split()[0] for line in (CHECKOUT / f"requirements{name}.txt").read_text().splitlines()}
        for name in ("", "-kubernetes", "-dev")
    )
    assert base <= extra <= dev, "Regenerate the pins as requirements-build.in describes"


@pytest.mark.parametrize("name", ["jsonschema", "rq", "waitress"])
def test_a_library_whose_private_parts_are_used_is_held_to_its_tested_minor_version(name):
    [requirement] = [each for each in requirements(None) if each.name == name]
    major, minor, *_ = map(int, version(name).split("."))
    assert f"{major}.{minor + 1}" not in requirement.specifier
