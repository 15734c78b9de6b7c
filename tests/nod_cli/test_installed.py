import subprocess

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def test_init_works_outside_the_checkout(installed_nod, tmp_path, clean_env):
    subprocess.run([installed_nod, "init"], cwd=tmp_path, env=clean_env, check=True)
    for name in ("nod.toml", "ops.py", ".env.example", "slack-manifest.json"):
        assert (tmp_path / name).read_text()
