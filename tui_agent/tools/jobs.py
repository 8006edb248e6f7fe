"""The `jobs` tool."""

from collections.abc import Mapping
from typing import Any, Literal

from tui_agent.history.log.records import Reversibility
from tui_agent.tools.base import Arguments, Tool
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.tools.shell import ShellTool


class JobsArguments(Arguments):
    action: Literal["list", "read", "stop"] = "list"
    job: int = 0


class JobsTool(Tool):
    name = "jobs"
    description = "List background commands, or read the output of one, or stop one."
    arguments_type = JobsArguments
    reversibility = Reversibility.READ_ONLY

    def __init__(self, shell: ShellTool) -> None:
        super().__init__(shell.workspace.root, shell.workspace.working_dir, shell.registry)
        self._jobs = shell.jobs

    def summary(self, arguments: Mapping[str, Any]) -> str:
        return " ".join(map(str, arguments.values()))

    def execute(self, arguments: JobsArguments, context: CallContext) -> ToolResponse:
        listing = self._jobs.describe() or "There are no background jobs."
        if arguments.action == "list":
            return ToolResponse.success(listing)
        job = self._jobs.by_number.get(arguments.job)
        if job is None:
            raise ToolError(ErrorCode.NOT_FOUND, f"There is no job {arguments.job}.\n{listing}")
        if arguments.action == "stop":
            job.stop()
            return ToolResponse.success(f"Stopped job {arguments.job}.")
        state = "Still running" if job.is_running else f"Exit code {job.exit_code}"
        return ToolResponse.success(f"{job.output()}[{state}]")
