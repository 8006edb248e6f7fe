"""The tools that every agent has. To add one, write its file and list it here."""

from collections.abc import Callable, Mapping

from tui_agent.execution.jobs import Jobs
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.edit import EditTool
from tui_agent.tools.glob import GlobTool
from tui_agent.tools.grep import GrepTool
from tui_agent.tools.jobs import JobsTool
from tui_agent.tools.multi_edit import MultiEditTool
from tui_agent.tools.output import OutputTool
from tui_agent.tools.read import ReadTool
from tui_agent.tools.shell import ShellTool
from tui_agent.tools.write import WriteTool
from tui_agent.workspace.paths import Workspace


def register_builtin_tools(
    registry: ToolRegistry, workspace: Workspace, environment: Callable[[], Mapping[str, str]]
) -> Jobs:
    place = (workspace.root, workspace.working_dir, registry)
    for kind in (ReadTool, WriteTool, EditTool, MultiEditTool, GrepTool, GlobTool, OutputTool):
        registry.register_tool(kind(*place))
    registry.register_tool(shell := ShellTool(*place, environment))
    registry.register_tool(JobsTool(shell))
    return shell.jobs
