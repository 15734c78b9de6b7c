import pytest

from tests.chaos.installation import Installation


@pytest.fixture
def world(tmp_path):
    """Not yet started."""
    with Installation(tmp_path, lease="1s") as world:
        yield world
