"""The one gate for every call: is it valid, and what do the rules say?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from workers.approvals.rules import Facts, Rules, Verdict
from workers.base import Json
from workers.config.schema import Config
from workers.masking import holds_secret
from workers.tools.tool import InvalidArguments, Tool


class Policy:
    def __init__(self, config: Config, tools: Mapping[str, Tool]) -> None:
        self.rules = Rules(config)
        self.tools = tools
        self.largest = config.limits.arguments

    def judge(self, name: str, arguments: Json, requesters: Sequence[Facts], unreadable: str = "") -> Verdict:
        tool = self.tools.get(name)
        if tool is None:
            return Verdict("invalid", self.rules.terms[0], f"There is no tool named {name[:100]!r}.")
        complete = arguments | tool.definition.defaults(arguments)
        verdict = self.rules.strictest(name, complete, requesters)
        if fault := unreadable or self.fault(tool, arguments):
            return replace(verdict, action="invalid", reason=f"Invalid arguments: {fault}")
        return replace(verdict, definition=tool.definition)

    def fault(self, tool: Tool, arguments: Json) -> str:
        if len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace")) > self.largest:
            return f"they are larger than {self.largest:,} bytes (limits.arguments)."
        if holds_secret(arguments):
            return "they hold a secret, so the call is refused. A tool must get secrets from its environment."
        try:
            tool.check(arguments)
        except InvalidArguments as error:
            return str(error)
        return ""
