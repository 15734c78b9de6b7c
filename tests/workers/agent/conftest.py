import pytest

from tests.stateful.conftest import redis_url  # noqa: F401
from tests.workers.agent.story import Story


@pytest.fixture
def new_story(redis_url, monkeypatch):  # noqa: F811
    stories = []

    def begin(without=None):
        stories.append(Story(redis_url, monkeypatch, without))
        return stories[-1]

    yield begin
    for story in stories:
        story.close()
