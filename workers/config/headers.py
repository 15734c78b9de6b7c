"""An HTTP header whose value comes from an environment variable."""

import os

from workers.base import SetupError
from workers.config.values import Section, Variable


class Header(Section):
    env: Variable
    prefix: str = ""

    def value(self) -> str:
        if not (value := os.environ.get(self.env, "").strip()):
            raise SetupError(f"{self.env} is not set. Put it in .env or the worker's environment.")
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"{self.env} cannot be a header. Make it one line of ASCII.")
        return f"{self.prefix.strip()} {value}".strip()
