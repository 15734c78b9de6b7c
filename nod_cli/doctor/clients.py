"""The API's clients. Their channels and variables are checked with the others."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from nod.config.schema import Config
from nod_cli.doctor.report import Findings, failure, ok, warning
from workers.tools.tool import Tool

SHORTEST_TOKEN = 20


def check_clients(config: Config, tools: Mapping[str, Tool]) -> Findings:
    owners: dict[str, str] = {}
    for name, client in config.clients.items():
        token = os.environ.get(client.secret_env, "").strip()
        if token and owners.setdefault(token, name) != name:
            yield failure(
                f"clients.{owners[token]} and clients.{name} have the same token. Give each its own."
            )
        elif token and len(token) < SHORTEST_TOKEN:
            yield warning(
                f"{client.secret_env} is short enough to guess. Make one with: openssl rand -hex 32"
            )
        elif token:
            yield ok(f"{name} has a token, and may ask for {sum(map(client.lists, tools))} of your tools.")
        for glob in client.tools:
            if not any(fnmatchcase(tool, glob) for tool in tools):
                yield warning(
                    f"{glob!r} in clients.{name}.tools matches none of your tools. Check its spelling."
                )
