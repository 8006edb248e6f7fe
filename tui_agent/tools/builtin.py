"""The tools that every agent has. To add one, write its file and list it here."""

from collections.abc import Callable, Mapping
from pathlib import Path

from tui_agent.execution.jobs import Jobs
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.fetch import FetchTool
from tui_agent.tools.files.edit import EditTool, MultiEditTool
from tui_agent.tools.files.glob import GlobTool
from tui_agent.tools.files.grep import GrepTool
from tui_agent.tools.files.read import ReadTool
from tui_agent.tools.files.write import WriteTool
from tui_agent.tools.history import HistoryTool
from tui_agent.tools.jobs import JobsTool
from tui_agent.tools.output import OutputTool
from tui_agent.tools.shell import ShellTool
from tui_agent.workspace.paths import Workspace


def register_builtin_tools(
    registry: ToolRegistry,
    workspace: Workspace,
    environment: Callable[[], Mapping[str, str]],
    real_path: Callable[[Path], Path] = Path,
) -> Jobs:
    """`real_path` says where a file is that a sandboxed command knows by some other path."""
    place = (workspace.root, workspace.working_dir, registry)
    for kind in (ReadTool, WriteTool, EditTool, MultiEditTool, GrepTool, GlobTool):
        registry.register_tool(file_tool := kind(*place))
        file_tool.real_path = real_path
    for other in (OutputTool, HistoryTool, FetchTool):
        registry.register_tool(other(*place))
    registry.register_tool(shell := ShellTool(*place, environment))
    registry.register_tool(JobsTool(shell))
    return shell.jobs
