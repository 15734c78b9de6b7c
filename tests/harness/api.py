"""A client of /v1. Every answer is held to the OpenAPI description."""

import json
import re
from importlib.resources import files

import httpx
import jsonschema

from tests.harness.processes import until

DESCRIPTION = json.loads((files("bot.api") / "openapi.json").read_text())
TOKEN = "a-token-for-ci"


def check(response):
    path = re.sub(r"(?<=/calls/)[^/]+", "{id}", response.url.path)
    operation = DESCRIPTION["paths"].get(path, {}).get(response.request.method.lower(), {})
    described = operation.get("responses", {}).get(str(response.status_code))
    assert described or response.is_error
    schema = (described or DESCRIPTION["components"]["responses"]["Refusal"])["content"]["application/json"]
    jsonschema.Draft202012Validator(schema["schema"] | {"components": DESCRIPTION["components"]}).validate(
        response.json()
    )
    return response


class Api:
    def __init__(self, world, token=TOKEN):
        self.world, self.token = world, token

    def send(self, method, path, body=None, key="", more=None, **options):
        headers = {"Authorization": f"Bearer {self.token}"} | ({"Idempotency-Key": key} if key else {})
        url = f"{self.world.bots[-1].url}/v1/{path}"
        with httpx.Client(trust_env=False, verify=False, timeout=20) as http:
            return check(http.request(method, url, json=body, headers=headers | (more or {}), **options))

    def ask(self, tool, name, key="", **more):
        response = self.send("POST", "calls", {"tool": tool, "arguments": {"name": name}} | more, key)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def own(self, tool, name, **more):
        return self.ask(tool, name, run_by="client", **more)

    def get(self, id):
        return self.send("GET", f"calls/{id}").json()

    def reaches(self, id, status):
        return until(lambda: (call := self.get(id))["status"] == status and call)

    def try_start(self, id, nonce="first"):
        return self.send("POST", f"calls/{id}/start", {"nonce": nonce})

    def start(self, id, nonce="first"):
        """Until it is decided."""
        return until(lambda: (answer := self.try_start(id, nonce)).status_code != 202 and answer)

    def finish(self, id, ok=True, result="done"):
        return self.send("POST", f"calls/{id}/finish", {"ok": ok, "result": result})

    def withdraw(self, id):
        return self.send("DELETE", f"calls/{id}")
