"""The `jobs` tool."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from tui_agent.execution.jobs import Job
from tui_agent.history import Reversibility
from tui_agent.tools.base import Arguments, Tool
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.tools.shell import ShellTool, seconds

_POLL_SECONDS = 0.05


class JobsArguments(Arguments):
    action: Literal["list", "read", "stop"] = "list"
    job: int = 0
    wait: Annotated[
        float, Meta(ge=0, le=3_600_000, description="Seconds for read to wait for the job's end")
    ] = 0
    until: Annotated[str, Meta(description="Stop waiting once the output holds this text")] = ""


class JobsTool(Tool):
    name = "jobs"
    description = "List background commands, or read the new output of one, or stop one."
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
        patience = seconds(arguments.wait) or (30 if arguments.until else 0)
        _wait(job, patience, arguments.until, context)
        state = "Still running" if job.is_running else f"Exit code {job.exit_code}"
        if context.call is None:  # the user, who takes nothing from the model
            text, _ = job.output()
        else:
            text, job.read_up_to = job.output(job.read_up_to)
            state = state if text else f"No new output. {state}"
        end = "\n" if text and not text.endswith("\n") else ""
        return ToolResponse.success(f"{text}{end}[{state}]")


def _wait(job: Job, patience: float, until: str, context: CallContext) -> None:
    deadline = time.monotonic() + patience
    while job.is_running and time.monotonic() < deadline:
        if until and until in job.output(job.read_up_to)[0]:
            return
        context.interrupt.check()
        time.sleep(_POLL_SECONDS)
