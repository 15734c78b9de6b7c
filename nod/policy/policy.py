"""The one gate for every call: is it valid, and what do the rules say?"""

import json
from collections.abc import Sequence
from dataclasses import replace

from nod.config.schema import Config
from nod.data import TOO_DEEP, Json, too_deep
from nod.errors import InvalidArguments
from nod.masking import holds_secret
from nod.policy.rules import Facts, Rules, Verdict
from workers.tools.tool import Tool


class Policy:
    def __init__(self, config: Config) -> None:
        self.rules = Rules(config)
        self.largest = config.limits.arguments

    def judge(
        self, tool: Tool, arguments: Json, requesters: Sequence[Facts], unreadable: str = ""
    ) -> Verdict:
        complete = arguments | tool.definition.defaults(arguments)
        verdict = self.rules.strictest(tool.name, complete, requesters)
        if fault := unreadable or self.fault(tool, arguments):
            return replace(verdict, action="invalid", reason=f"Invalid arguments: {fault}")
        return replace(
            verdict,
            definition=tool.definition,
            alone=tool.pauses,
            repeatable=verdict.repeatable or tool.pauses,
        )

    def excess(self, arguments: Json) -> str:
        if too_deep(arguments):
            return TOO_DEEP
        if len(json.dumps(arguments, ensure_ascii=False).encode(errors="replace")) > self.largest:
            return f"they are larger than {self.largest:,} bytes (limits.arguments)."
        return ""

    def fault(self, tool: Tool, arguments: Json) -> str:
        if excess := self.excess(arguments):
            return excess
        if holds_secret(arguments):
            return "they hold a secret, so the call is refused. A tool must get secrets from its environment."
        try:
            tool.check(arguments)
        except InvalidArguments as error:
            return str(error)
        return ""
