"""docs/configuration.md against the code, both ways."""

import re
import tomllib
from pathlib import Path
from typing import get_args, get_origin

import pytest
from pydantic import BaseModel, TypeAdapter

from nod.config.environment import INSTALLED_DATA_DIR, Environment
from nod.config.load import config_path
from nod.config.rules import Demands, Rule
from nod.config.schema import Config
from nod.config.snapshot import SNAPSHOT
from nod.runtime.succession import LOADED
from nod_cli.up.child import LIFELINE
from workers.models.client import PROVIDERS

ROOT = Path(__file__).parents[2]


def documented():
    """Each section's rows, as key: default."""
    found = {}
    for part in (ROOT / "docs/configuration.md").read_text().split("\n## ")[1:]:
        heading = part.partition("\n")[0]
        for section in re.findall(r"\[([\w.]+)\]", heading) or [heading]:
            found[section] = dict(re.findall(r"^\| `(\w+)` \| (.+?) \|", part, re.MULTILINE))
    return found


def tables_in(kind, path):
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        yield path, kind
    for inner in get_args(kind):
        yield from tables_in(inner, f"{path}.NAME" if get_origin(kind) is dict else path)


def sections(model, path=""):
    keys = {}
    for name, field in model.model_fields.items():
        where = f"{path}.{name}".lstrip(".")
        tables = (
            []
            if where in ("subagents.NAME.model", "model.fallback")
            else list(tables_in(field.annotation, where))
        )
        for inner_path, inner in tables:
            yield from sections(inner, inner_path)
        if not tables and not (model is Rule and name in Demands.model_fields):
            keys[name] = field
    if keys:
        yield path, keys


SECTIONS, DOCUMENTED = dict(sections(Config)), documented()


def test_the_sections_are_the_same():
    assert DOCUMENTED.keys() == {*SECTIONS, "Environment"}


@pytest.mark.parametrize("section", SECTIONS)
def test_keys_and_defaults(section):
    assert DOCUMENTED[section].keys() == SECTIONS[section].keys()
    for key, field in SECTIONS[section].items():
        written, default = DOCUMENTED[section][key], field.get_default(call_default_factory=True)
        if field.is_required() or default is None:
            assert written == ("required" if field.is_required() else "none"), key
        else:
            value = tomllib.loads(f"value = {written.strip('`')}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(value) == default, key


def test_the_variables_are_the_same():
    source = "".join(
        path.read_text()
        for package in ("nod", "bot", "workers", "nod_cli")
        for path in (ROOT / package).rglob("*.py")
    )
    own = re.findall(r'"(NOD_[A-Z_]+)"', source)
    read = re.findall(r'"([A-Z][A-Z_]+)"', (ROOT / "nod/config/environment.py").read_text())
    keys = [provider.key_variable for provider in PROVIDERS.values()]
    assert DOCUMENTED["Environment"].keys() == {*own, *read, *keys} - {
        "SLACK_",
        LIFELINE,
        LOADED,
        SNAPSHOT,
        INSTALLED_DATA_DIR,
    }


def test_the_variables_defaults(monkeypatch):
    rows = DOCUMENTED["Environment"]
    defaults = {name: written.strip("`") for name, written in rows.items() if written.startswith("`")}
    assert Environment.read(defaults) == Environment.read({})
    monkeypatch.delenv("NOD_CONFIG", raising=False)
    assert config_path() == Path(defaults["NOD_CONFIG"]).absolute()
    for name, value in vars(Environment.read({})).items():
        assert (value is None) == (rows.get(name.upper(), rows.get(f"NOD_{name.upper()}")) == "none"), name
