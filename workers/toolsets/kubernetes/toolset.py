"""Offers each method of `Tools` as a tool, with the context as one more argument."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from nod.config.tools import KubernetesConfig
from nod.conversation.values import Definition, Preview
from nod.data import Json
from nod.errors import InvalidArguments
from nod.policy.rules import Traits
from workers.tools.function import Signature
from workers.tools.output import PreviewOutput, capped
from workers.tools.tool import CannotCompute, Context, Result
from workers.toolsets.kubernetes import rights
from workers.toolsets.kubernetes.change import Change
from workers.toolsets.kubernetes.cluster import Cluster
from workers.toolsets.kubernetes.credentials import current_context, require_client
from workers.toolsets.kubernetes.tools import Tools
from workers.toolsets.toolset import WRONG_SHAPE, RequestFailed, Toolset, ToolsetTool


class Kubernetes(Toolset[KubernetesConfig]):
    name = "kubernetes"
    reads = ("diagnose", "changes", "get", "logs")
    changes = ("rollback", "restart", "scale", "set", "drain", "uncordon")

    def tools(self, limit: int) -> list[ToolsetTool]:
        contexts = self.contexts()
        reads = [KubernetesTool(self, method, limit, contexts) for method in self.reads]
        return [*reads, *(ChangeTool(self, method, limit, contexts) for method in self.changes)]

    def contexts(self) -> tuple[str, ...]:
        require_client()
        return self.config.contexts or (current_context(),)

    def target(self) -> Json:
        return {}  # the context is an argument, whose default is in each definition

    def examine(self) -> list[Result]:
        lines = []
        for context in self.contexts():
            with closing(Cluster(self.config, context, self.context)) as cluster:
                lines += rights.examine(cluster)
        return lines


class KubernetesTool(ToolsetTool):
    def __init__(self, toolset: Kubernetes, method: str, limit: int, contexts: tuple[str, ...]) -> None:
        self.toolset, self.method, self.limit, self.contexts = toolset, method, limit, contexts
        self.traits = Traits(reads=method in toolset.reads)
        unused = Tools(Cluster(toolset.config, contexts[0], toolset.context), toolset.context)
        self.signature = Signature(f"{toolset.name}_{method}", getattr(unused, method))
        schema = self.signature.spec.parameters
        for each in schema["properties"].values():
            # A card lists defaults, and these say nothing.
            if each.get("default") in (("", {}, None) if method in toolset.changes else ({},)):
                each.pop("default", None)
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
            with closing(Cluster(self.toolset.config, name, context)) as cluster:
                return then(getattr(Tools(cluster, context), self.method)(**values))
        except RequestFailed as failure:
            return failure.result
        except WRONG_SHAPE as error:
            return Result("failed", f"The API server's answer cannot be used ({error!r}).")


class ChangeTool(KubernetesTool):
    has_preview = has_check = recheck = True

    def __init__(self, toolset: Kubernetes, method: str, limit: int, contexts: tuple[str, ...]) -> None:
        super().__init__(toolset, method, limit, contexts)
        self.has_undo = method != "restart"

    def check(self, arguments: Json) -> None:
        context, values = self.parsed(arguments)
        cluster = Cluster(self.toolset.config, context, self.toolset.context)
        if (namespace := values.get("namespace")) and not cluster.permits(namespace):
            raise InvalidArguments(f"namespace: {namespace} is outside tools.kubernetes.namespaces.")

    def as_read(self, arguments: Json) -> Json:
        return arguments | ({"to": str(arguments["to"])} if "to" in arguments else {})

    def worked_out(self, arguments: Json) -> Change:
        found: Change | Result = self.attempt(arguments, self.toolset.context, lambda change: change)
        if isinstance(found, Result):
            raise CannotCompute(found.text)
        return found

    def locks(self, arguments: Json) -> tuple[str, ...]:
        """The kind is left out, since a call may or may not give it."""
        context, values = self.parsed(arguments)
        target = f"node {values['node']}" if "node" in values else f"{values['namespace']}/{values['name']}"
        return (f"kubernetes {context} {target}",)

    def preview(self, arguments: Json) -> Preview:
        try:
            return self.worked_out(arguments).preview
        except CannotCompute as failure:
            output = PreviewOutput(())
            output.add(str(failure))
            return output.preview(Result("failed", output.text()))

    def run(self, arguments: Json, context: Context) -> Result:
        def make(change: Change) -> Result:
            if context.shown and context.shown.digest != change.preview.digest:
                return Result(
                    "failed",
                    f"Nothing was changed: it is no longer as the card showed.\n{change.preview.text}",
                )
            try:
                # Since the plan was made, pods may have come to the node, or left the workload.
                afresh = self.method == "drain" or change.untried
                check = self.check_of(change, arguments) if afresh else None
                return Result("ok", change.make(), check=check, untried=change.untried)
            except WRONG_SHAPE as error:
                return Result("unknown", f"The change was sent, but the answer cannot be used ({error!r}).")

        result: Result = self.attempt(arguments, context, make)
        return replace(result, text=capped(result.text, self.limit))

    def undo(self, arguments: Json) -> Json | None:
        undo = self.worked_out(arguments).undo
        return undo and self.invocation(*undo, arguments)

    def own_check(self, arguments: Json) -> Json | None:
        return self.check_of(self.worked_out(arguments), arguments)

    def check_of(self, change: Change, arguments: Json) -> Json | None:
        if not (about := dict(change.check or {})):
            return None
        terms = {key: about.pop(key) for key in ("until", "in_words")}
        times = {"within": f"{self.toolset.config.rollout_timeout:g}s", "every": "5s"}
        return self.invocation("get", about, arguments) | terms | times

    def invocation(self, method: str, own: Json, arguments: Json) -> Json:
        """It names the context, since the default may be another cluster by the time that it runs."""
        context, _ = self.parsed(arguments)
        return {"tool": f"{self.toolset.name}_{method}", "arguments": own | {"context": context}}
