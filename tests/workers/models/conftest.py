import pytest

from nod.config.schema import ModelConfig
from nod.conversation.turns import Prompt, UserText
from nod.conversation.values import ToolSpec
from nod_demo.model import HttpError, ModelServer, Say
from workers.models.client import Model

PROMPT = Prompt(
    system="Be brief.",
    tools=(ToolSpec(name="restart", description="Restart a unit", parameters={"type": "object"}),),
)


@pytest.fixture(scope="module")
def running_server():
    with ModelServer(lambda request: Say("ok")) as server:
        yield server


@pytest.fixture
def server(running_server, monkeypatch):
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    running_server.requests.clear()
    running_server.rejected.clear()
    return running_server


@pytest.fixture(params=["anthropic", "openai", "openai-responses"])
def provider(request):
    return request.param


@pytest.fixture
def ask(server):
    """Has the stand-in give one answer; bytes are served as a ready-made stream."""

    def ask(provider, answer, history=None, prompt=PROMPT, max_tokens=None, options=None, **settings):
        if isinstance(answer, bytes):
            answer = HttpError(200, answer, {"content-type": "text/event-stream"})
        server.script = lambda request: answer
        settings = {"name": "claude-test", "base_url": server.base_url(provider)} | settings
        model = Model(ModelConfig(provider=provider, **settings))
        return model.complete(prompt, history or [UserText("hello")], max_tokens=max_tokens, **options or {})

    return ask
