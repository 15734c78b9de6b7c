"""Reloading: notice a changed runbook, tell SIGHUP from a closed terminal, and try the new config first."""

import math
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from nod.config import snapshot
from nod.config.environment import Environment, drop_slack_variables
from nod.config.load import config_path, load_config
from nod.config.schema import Config
from nod.data import Json
from nod.errors import SetupError
from nod.masking import learn_secrets
from nod.store.connection import Store
from nod.store.server import check_app, reach

KEPT = ("REDIS_URL", "NOD_DATA_DIR", "NOD_HOST", "PORT")  # `nod up` itself relies on these
HANG_UP_WITHIN = 5  # seconds between a terminal's end and its SIGHUP, in either order
LOOK_EVERY = 1  # A changed runbook must look the same twice, so that it is not read half written.


Stamps = dict[Path, tuple[int, int]]


def stamps(paths: Iterable[Path]) -> Stamps:
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = (stat := path.stat()).st_mtime_ns, stat.st_size
    return found


class Files:
    """nod.toml, .env and the runbooks, which can be read again."""

    def __init__(self) -> None:
        self._inherited = set(os.environ)
        self.config = load_config()
        self._others = self._stamp_others()
        self._runbooks = self._seen = stamps(self.config.runbook_files)
        self._looked_at = time.monotonic()

    def runbooks_changed(self) -> bool:
        """Call this often. It is true once for each change."""
        if (now := time.monotonic()) < self._looked_at + LOOK_EVERY:
            return False
        before, self._seen, self._looked_at = self._seen, stamps(self.config.runbook_files), now
        if changed := before == self._seen != self._runbooks:
            self._runbooks = self._seen
        return changed

    @property
    def others_changed(self) -> bool:
        return self._others != self._stamp_others()

    @property
    def snapshot(self) -> str:
        code = (each for path in self.config.code_files for each in (path, path.resolve()))
        return snapshot.take([config_path(), *code, *self.config.runbook_files])

    def _stamp_others(self) -> Stamps:
        return stamps([config_path(), config_path().with_name(".env"), *self.config.code_files])

    def read_again(self, running: Mapping[str, str]) -> tuple[Config, dict[str, str]]:
        """The config, and the sides' variables."""
        for name in os.environ.keys() - self._inherited:  # or the old .env would win over the new one
            del os.environ[name]
        self._runbooks = self._seen = stamps(self.config.runbook_files)
        config = self.config = load_config()
        self._others = self._stamp_others()
        return config, {**os.environ, **{name: running.get(name, "") for name in KEPT}}


class Terminal:
    def __init__(self) -> None:
        self._seen_at = self._signalled_at = -math.inf
        self.has_hung_up(signalled=False)

    def has_hung_up(self, signalled: bool) -> bool:
        """Call this often. A process that has long outlived its terminal takes SIGHUP as a reload."""
        now = time.monotonic()
        if signalled:
            self._signalled_at = now
        with suppress(OSError):
            os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
            self._seen_at = now
        return self._seen_at < now and abs(self._signalled_at - self._seen_at) < HANG_UP_WITHIN


def rehearse() -> None:
    """Load all that the two sides load, and take no work. It runs tool files, so give it a process."""
    from bot.api.calls import client_routes
    from bot.api.triggers import trigger_routes
    from bot.slack.app import check_tokens
    from nod.runtime.logs import masked_output
    from workers.agent.assembly import open_toolbox
    from workers.agent.run import Agent
    from workers.models.client import check_keys

    config, environment = load_config(), Environment.read()
    check_tokens(environment)
    learn_secrets(config.secret_variables)
    drop_slack_variables()
    store, _ = reach(environment.redis_url)
    try_tokens(environment, store)
    trigger_routes(config, store)
    client_routes(config, store)
    check_keys(config.models)
    with masked_output(), closing(open_toolbox(config, store)) as toolbox:
        Agent(config, toolbox)


def try_tokens(environment: Environment, store: Store) -> None:
    """Refuses the tokens that would end a new bot. If Slack does not answer, that bot will wait for it."""
    from bot.slack.api import DirectApi, SlackRejected, blames_token

    def ask(variable: str, token: str, method: str, **arguments: str) -> Json:
        try:
            with suppress(SetupError):
                return DirectApi(token, environment.slack_api_url).call(method, **arguments)
        except SlackRejected as refusal:
            if blames_token(refusal.code):
                raise SetupError(f"Slack rejects {variable} ({refusal.code}).") from None
        return {}

    if me := ask("SLACK_BOT_TOKEN", environment.slack_bot_token or "", "auth.test"):
        check_app(store, me["user_id"])
    if token := environment.slack_app_token:  # This only asks for an address, and takes no events.
        ask("SLACK_APP_TOKEN", token, "apps.connections.open", app_token=token)
