"""The operator's own functions, called around the loop. Each takes one dict."""

import ast
import copy
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Literal

import structlog

from nod.config import snapshot
from nod.config.schema import Config
from nod.data import Json
from nod.errors import SetupError
from nod.masking import mask
from workers.tools.function import NO_OUTPUT, result_of
from workers.tools.source import execute
from workers.tools.tool import Result

log = structlog.get_logger()

Objection = tuple[Literal["ask", "deny"], str]


class Hooks:
    def __init__(self, config: Config) -> None:
        self.timeout = config.hooks.timeout
        self._modules: dict[Path, ModuleType] = {}
        self.functions = {
            moment: {name: self._load(config.folder, moment, name) for name in names}
            for moment, names in config.hooks
            if isinstance(names, tuple) and names
        }

    def tell(self, moment: str, details: Json) -> None:
        for name in self.functions.get(moment, ()):
            if (result := self._call(moment, name, details)).outcome != "ok":
                log.error("a hook failed", hook=name, error=result.text)

    def objection(self, details: Json, requesters: Iterable[str]) -> Objection | None:
        """The strictest for any requester. A hook cannot allow anything, and one that fails refuses."""
        results = (
            self._call("before_tool", name, details | {"requester": requester})
            for requester in requesters
            for name in self.functions.get("before_tool", ())
        )
        return max(
            filter(None, map(objection_in, results)), key=lambda found: found[0] == "deny", default=None
        )

    def _call(self, moment: str, name: str, details: Json) -> Result:
        given = copy.deepcopy(details) | {"hook": moment}  # it must not be able to change the call
        return result_of(lambda: self.functions[moment][name](given), name, self.timeout)

    def _load(self, folder: Path, moment: str, name: str) -> Callable[[Json], object]:
        file, _, function = name.rpartition(":")
        path = (folder / file).resolve()
        try:
            if path not in self._modules:
                self._modules[path] = execute(ast.parse(snapshot.read(path), path), path)
            found: Callable[[Json], object] = getattr(self._modules[path], function)
        except SetupError:
            raise
        except (Exception, SystemExit) as error:
            raise SetupError(
                mask(f"hooks.{moment}: cannot load {name}: {error!r}. Correct the file or the name.")
            ) from None
        return found


def objection_in(result: Result) -> Objection | None:
    if result.outcome != "ok":
        return "deny", f"A hook failed, so the call is blocked: {mask(result.text)[:300]}"
    match json.loads(result.text) if result.structured else result.text:
        case True | "allow":
            return None
        case str(text) if text == NO_OUTPUT:
            return None
        case "ask" | ["ask"]:
            return "ask", "A hook wants this call approved."
        case ["ask", str(reason)]:
            return "ask", f"A hook wants this call approved: {reason}"
        case ["deny", str(reason)]:
            return "deny", f"Denied by a hook: {reason}"
        case "deny" | False:
            return "deny", "Denied by a hook."
    return "deny", 'A hook returned something other than None, "ask" or "deny", so the call is blocked.'
