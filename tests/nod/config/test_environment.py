import os
from unittest.mock import patch

import pytest

from nod.config.environment import Environment
from nod.config.load import load_config
from nod.errors import SetupError


def test_blank_is_unset():
    environment = Environment.read({"PORT": " ", "REDIS_URL": "", "NOD_HOST": ""})
    assert (environment.host, environment.port, environment.redis_url) == ("127.0.0.1", 3000, None)


def test_a_token_is_stripped_and_never_printed():
    environment = Environment.read({"SLACK_BOT_TOKEN": " xoxb-1\n"})
    assert environment.slack_bot_token == "xoxb-1"
    assert "xoxb-1" not in repr(environment)


@pytest.mark.parametrize(
    ("name", "value"),
    [("PORT", "http"), ("NOD_WORKER_PORT", "70000"), ("REDIS_URL", "localhost"), ("SLACK_API_URL", "api")],
)
def test_a_bad_value_names_its_variable(name, value):
    with pytest.raises(SetupError, match=name):
        Environment.read({name: value})


@pytest.mark.parametrize("name", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET"])
@pytest.mark.parametrize("value", ['"xoxb-1"', "xoxb-1\u200b", "xoxb-1\u201d", "Bearer xoxb-1"])
def test_a_stray_character_in_a_token_is_named(name, value):
    with pytest.raises(SetupError, match=f"{name} holds .*Copy it again") as refusal:
        Environment.read({name: value})
    assert "xoxb" not in str(refusal.value)


def test_curly_quotes_round_any_secret_are_dropped(tmp_path):
    names = ("SLACK_BOT_TOKEN", "OPENAI_API_KEY", "GATEWAY_KEY")
    (tmp_path / ".env").write_text("".join(f"{name}=\u201cthe-secret\u201d\n" for name in names), "utf-8")
    (tmp_path / "nod.toml").write_text('[model]\nprovider = "openai"\nname = "m"\nkey_env = "GATEWAY_KEY"')
    with patch.dict(os.environ, clear=True):
        load_config(tmp_path / "nod.toml", stand_in=True)
        assert {os.environ[name] for name in names} == {"the-secret"}


def test_a_bad_url_is_not_repeated():
    with pytest.raises(SetupError) as refusal:
        Environment.read({"REDIS_URL": "user:hunter2@localhost"})
    assert str(refusal.value) == "REDIS_URL must be a URL that starts with redis:// or rediss:// or unix://"


@pytest.mark.parametrize("start", ["redis://:", "rediss://nod:", "unix://:"])
@pytest.mark.parametrize("password", ["left/right", "1234/right", "left#right", "12?right=1", "left[right]"])
def test_an_unescaped_password_is_refused_and_not_repeated(start, password):
    with pytest.raises(SetupError, match="%2F") as refusal:
        Environment.read(
            {"REDIS_URL": f"{start}{password}@{'/r.sock' if 'unix' in start else 'localhost/0'}"}
        )
    assert "left" not in str(refusal.value)
    assert "right" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:a%2Fb@localhost:6379/0",
        "redis://:a@b:c@localhost",
        "redis://[::1]:6379/1?password=a@b&db=2",
        "unix://:secret@/run/a@b/r.sock?db=1",
    ],
)
def test_a_url_with_one_reading_is_kept(url):
    assert Environment.read({"REDIS_URL": url}).redis_url == url


def test_only_the_given_variables_count_and_only_by_their_exact_names(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "redis://127.0.0.1")
    monkeypatch.setenv("PORT", "1234")
    environment = Environment.read({"PORT": "", "port": "1", "HOST": "laptop", "_env_file": "x"})
    assert (environment.redis_url, environment.port, environment.host) == (None, 3000, "127.0.0.1")
    assert Environment.read().port == 1234


def test_paths_and_addresses_are_completed(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    given = {
        "NOD_DATA_DIR": "~/data ",
        "SLACK_API_URL": "http://127.0.0.1/api",
        "REDIS_URL": "unix:///r.sock",
    }
    environment = Environment.read(given)
    assert environment.data_dir == tmp_path / "data"
    assert (environment.slack_api_url, environment.redis_url) == ("http://127.0.0.1/api/", "unix:///r.sock")
