"""What a toolset is. Each of its tools is a method, whose signature and docstring the model reads."""

import json
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

from nod.config.values import Section
from nod.conversation.values import Definition, Preview
from nod.data import Json
from nod.policy.rules import Traits
from workers.tools.function import Signature
from workers.tools.output import PreviewOutput, capped
from workers.tools.tool import Context, Result, Tool

# Reading an answer raises one of these when it is not in the expected format.
WRONG_SHAPE = (ValueError, ArithmeticError, LookupError, TypeError, AttributeError, RecursionError)

C = TypeVar("C", bound=Section)


class RequestFailed(Exception):
    """Ends a tool's call early, with this result."""

    def __init__(self, result: Result) -> None:
        super().__init__(result.text)
        self.result = result


class Toolset(ABC, Generic[C]):
    """A toolset is made anew for each call. A method named `preview_TOOL` is that tool's preview."""

    name: ClassVar[str]  # its table under [tools], and the start of its tools' names
    reads: ClassVar[tuple[str, ...]]  # the methods that change nothing
    changes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: C, context: Context) -> None:
        self.config, self.context = config, context

    def tools(self, limit: int) -> list["ToolsetTool"]:
        return [ToolsetTool(self, method, limit) for method in (*self.reads, *self.changes)]

    @abstractmethod
    def target(self) -> Json:
        """The config that decides where a call goes. It is part of each definition, so it holds no secret."""

    @abstractmethod
    def examine(self) -> list[Result]:
        """The lines that `nod doctor` prints. A line that is not "ok" names its fix."""


class ToolsetTool(Tool):
    recheck = False  # alerts come and go, which is no reason to ask again

    def __init__(self, toolset: Toolset[Any], method: str, limit: int) -> None:
        self.toolset, self.method, self.limit = toolset, method, limit
        self.signature = Signature(f"{toolset.name}_{method}", getattr(toolset, method))
        self.traits = Traits(reads=method in toolset.reads)
        self.has_preview = hasattr(toolset, f"preview_{method}")
        self.definition = Definition(spec=self.signature.spec, implementation=json.dumps(toolset.target()))

    def check(self, arguments: Json) -> None:
        self.signature.values(arguments)

    def preview(self, arguments: Json) -> Preview | None:
        if not self.has_preview:
            return None
        result = self.call(f"preview_{self.method}", arguments, self.toolset.context)
        output = PreviewOutput(())
        output.add(result.text)
        return output.preview(Result(result.outcome, output.text()))

    def run(self, arguments: Json, context: Context) -> Result:
        return self.call(self.method, arguments, context)

    def call(self, method: str, arguments: Json, context: Context) -> Result:
        toolset = type(self.toolset)(self.toolset.config, context)
        try:
            result: Result = getattr(toolset, method)(**self.signature.values(arguments))
        except RequestFailed as failure:
            result = failure.result
        except WRONG_SHAPE as error:
            text = f"The answer cannot be used ({error!r}). Check tools.{toolset.name}."
            result = Result("unknown" if method in toolset.changes else "failed", text)
        if len(result.text) > self.limit:
            result = replace(result, structured=False, incomplete="It was cut to tools.output_kept.")
        return replace(result, text=capped(result.text, self.limit))


def as_result(value: Json, *gaps: str) -> Result:
    """Each gap says what the value lacks, as does the "note" of a listing that was cut."""
    incomplete = " ".join(filter(None, (*gaps, value.get("note"))))
    told = ({"note": incomplete} if incomplete else {}) | {
        key: each for key, each in value.items() if key != "note"
    }
    return Result("ok", json.dumps(told, ensure_ascii=False), structured=True, incomplete=incomplete)


def listing(name: str, items: list[Any], most: int) -> Json:
    note = {"note": f"Only {most} of {len(items)} are listed."} if len(items) > most else {}
    return {"count": len(items), name: items[:most]} | note
