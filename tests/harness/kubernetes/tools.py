"""The toolset as a worker loads it."""

from nod.config.schema import Config
from workers.registry import load_tools
from workers.tools.tool import Context


class KubernetesTools:
    """KUBECONFIG must be set first."""

    def __init__(self, **section):
        required = {"model": {"provider": "openai", "name": "m"}, "approvals": {"approvers": ["U012AB3CD"]}}
        self.config = Config.model_validate(required | {"tools": {"kubernetes": section}})
        self.all = load_tools(self.config)

    def __getitem__(self, name):
        return self.all[f"kubernetes_{name}"]

    def run(self, tool, /, **arguments):
        return self[tool].run(arguments, Context(""))

    def text(self, tool, /, **arguments):
        result = self.run(tool, **arguments)
        assert result.outcome == "ok", result.text
        return result.text

    def refusal(self, tool, /, **arguments):
        result = self.run(tool, **arguments)
        assert result.outcome == "failed", result.text
        return result.text
