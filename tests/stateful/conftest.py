import pytest

from tests.harness.processes import RedisServer


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no")
    yield server.url
    server.process.kill()
