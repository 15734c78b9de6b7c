"""Offers each method of `Tools` as a tool, with the context as one more argument."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from nod.config.tools import KubernetesConfig
from nod.conversation.values import Definition
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from workers.tools.function import Signature
from workers.tools.output import capped
from workers.tools.tool import Context, Result
from workers.toolsets.kubernetes import rights
from workers.toolsets.kubernetes.cluster import Cluster
from workers.toolsets.kubernetes.credentials import current_context, require_client
from workers.toolsets.kubernetes.tools import Tools
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed, Toolset, ToolsetTool


class Kubernetes(Toolset[KubernetesConfig]):
    name = "kubernetes"
    reads = ("diagnose", "changes", "get", "logs")

    def tools(self, limit: int) -> list[ToolsetTool]:
        contexts = self.contexts()
        return [KubernetesTool(self, method, limit, contexts) for method in self.reads]

    def contexts(self) -> tuple[str, ...]:
        require_client()
        return self.config.contexts or (current_context(),)

    def target(self) -> Json:
        return {}  # the context is an argument, whose default is in each definition

    def examine(self) -> list[Result]:
        lines = []
        for context in self.contexts():
            with closing(Cluster(self.config, context, self.context.stopped)) as cluster:
                lines += rights.examine(cluster)
        return lines


class KubernetesTool(ToolsetTool):
    def __init__(self, toolset: Kubernetes, method: str, limit: int, contexts: tuple[str, ...]) -> None:
        self.toolset, self.method, self.limit, self.contexts = toolset, method, limit, contexts
        self.traits = Traits(reads=method in toolset.reads)
        unused = Tools(Cluster(toolset.config, contexts[0], toolset.context.stopped), toolset.context)
        self.signature = Signature(f"{toolset.name}_{method}", getattr(unused, method))
        schema = self.signature.spec.parameters
        # Rules see a default as if it had been given, so they always see the context.
        context = {"enum": list(contexts)} if contexts[1:] else {"default": contexts[0]}
        schema = schema | {"properties": schema["properties"] | {"context": {"type": "string"} | context}}
        schema |= {"required": [*schema.get("required", []), "context"]} if contexts[1:] else {}
        spec = self.signature.spec.model_copy(update={"parameters": schema})
        self.definition = Definition(spec=spec, implementation=json.dumps(toolset.target()))

    def parsed(self, arguments: Json) -> tuple[str, Json]:
        """The context, and the method's values. Raises InvalidArguments."""
        own = dict(arguments)
        if (
            context := own.pop("context", None if self.contexts[1:] else self.contexts[0])
        ) not in self.contexts:
            raise InvalidArguments(f"context: give one of {', '.join(self.contexts)}.")
        return context, self.signature.values(own)

    def check(self, arguments: Json) -> None:
        self.parsed(arguments)

    def run(self, arguments: Json, context: Context) -> Result:
        result: Result = self.attempt(arguments, context, lambda result: result)
        if len(result.text) > self.limit:
            result = replace(result, structured=False, incomplete="It was cut to tools.output_kept.")
        return replace(result, text=capped(result.text, self.limit))

    def attempt(self, arguments: Json, context: Context, then: Callable[[Any], Any]) -> Any:
        """Calls the method, and `then` with what it returns. Any failure becomes a Result."""
        name, values = self.parsed(arguments)
        try:
            with closing(Cluster(self.toolset.config, name, context.stopped)) as cluster:
                return then(getattr(Tools(cluster, context), self.method)(**values))
        except RequestFailed as failure:
            return failure.result
        except WRONG_SHAPE as error:
            return Result("failed", f"The API server's answer cannot be used ({error!r}).")
