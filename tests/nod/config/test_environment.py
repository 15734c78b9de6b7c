import pytest

from nod.config.environment import Environment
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
