import pytest

from nod.config.schema import ModelConfig
from nod_cli.doctor.model import check_model
from nod_demo.model import Call, ModelServer, Say


@pytest.mark.parametrize(("settings", "warned"), [({}, False), ({"max_tokens": 20_000}, True)])
def test_a_small_window_passes_and_a_cap_that_cannot_fit_is_named(settings, warned):
    with ModelServer(lambda request: Say(calls=[Call("probe", {"word": "ready"})])) as server:
        server.window = 8192
        url = server.base_url("openai")
        config = ModelConfig(provider="openai", name="m", base_url=url, context_window=8192, **settings)
        found = str(list(check_model(config)))
    assert "called a tool" in found and ("does not fit" in found) == warned
