"""The `task` tool."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from msgspec import Meta

from tui_agent.history import Reversibility
from tui_agent.tools.base import Arguments, Tool
from tui_agent.tools.call import CallContext, ToolResponse
from tui_agent.workspace.paths import Workspace


class TaskArguments(Arguments, forbid_unknown_fields=False):
    prompt: Annotated[str, Meta(min_length=1)]


class TaskTool(Tool):
    name = "task"
    description = (
        "Give a self-contained job to a subagent, which sees only the prompt and returns its last "
        "reply. Several in one reply run together."
    )
    arguments_type = TaskArguments
    reversibility = Reversibility.READ_ONLY  # its calls are judged and recorded one by one

    def __init__(self, workspace: Workspace, delegate: Callable[[str, int], str]) -> None:
        super().__init__(workspace.root, workspace.working_dir)
        self._delegate = delegate

    def summary(self, arguments: Mapping[str, Any]) -> str:
        return str(arguments.get("prompt", ""))

    def execute(self, arguments: TaskArguments, context: CallContext) -> ToolResponse:
        assert context.call is not None
        return ToolResponse.success(self._delegate(arguments.prompt, context.call))
