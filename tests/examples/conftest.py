import sys
from pathlib import Path

import pytest

from nod.config.load import load_config

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    # A .env that someone keeps beside an example names their real servers.
    monkeypatch.setattr("nod.config.load.load_dotenv", lambda *args, **options: None)
    return lambda name: load_config(EXAMPLES / name / "nod.toml")
