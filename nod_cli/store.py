"""The Redis that an operator's command should look at."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from nod.config.environment import Environment
from nod.config.load import config_path, load_variables
from nod.store.connection import Store
from nod.store.server import reach
from nod_cli.up.private_redis import visit_private_redis


@contextmanager
def operator_store() -> Iterator[Store]:
    load_variables(config_path())
    environment = Environment.read()
    url = environment.redis_url
    with nullcontext(url) if url else visit_private_redis(environment.data_dir / "redis") as url:
        yield reach(url)[0]
