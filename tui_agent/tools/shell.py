"""The `shell` tool."""

import errno
import os
import time
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from msgspec import Meta

from tui_agent.execution.jobs import Job, Jobs
from tui_agent.tools.base import Arguments, Tool
from tui_agent.tools.call import Action, CallContext, ErrorCode, ToolError, ToolResponse, ToolStatus
from tui_agent.tools.registry import ToolRegistry
from tui_agent.workspace.paths import StrPath
from tui_agent.workspace.system import shell_name

_POLL_SECONDS = 0.03
_LIVE_CHARS = 16_000
_BACKGROUND_SECONDS = 1.0  # long enough to see it fail at once
_NOBODY_TO_ASK = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}


class ShellArguments(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds")] = 120
    background: Annotated[bool, Meta(description="Leave it running, as for a server")] = False


class ShellTool(Tool):
    name = "shell"
    description = f"Run a command in a fresh {shell_name()}, with no terminal and no input."
    arguments_type = ShellArguments

    def __init__(
        self,
        project_root: StrPath = ".",
        working_dir: StrPath | None = None,
        registry: ToolRegistry | None = None,
        environment: Callable[[], Mapping[str, str]] = os.environ.copy,
    ) -> None:
        super().__init__(project_root, working_dir, registry)
        self.jobs = Jobs()
        self._environment = environment

    def summary(self, arguments: Mapping[str, Any]) -> str:
        return str(arguments.get("command", ""))

    def action(self, arguments: ShellArguments) -> Action:
        return Action("command", arguments.command)

    def execute(self, arguments: ShellArguments, context: CallContext) -> ToolResponse:
        if "\0" in arguments.command:
            raise ToolError(ErrorCode.INVALID_PARAM, "A command cannot hold a NUL character.")
        env = {**self._environment(), **_NOBODY_TO_ASK}
        try:
            job = Job(arguments.command, self.workspace.working_dir, env, context.executor)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            message = "The command is too long. Write it to a file, and run that."
            raise ToolError(ErrorCode.INVALID_PARAM, message) from error
        try:
            _follow(
                job, _BACKGROUND_SECONDS if arguments.background else arguments.timeout, context
            )
        except BaseException:
            job.stop()
            raise
        timed_out = not (job.exited.is_set() or arguments.background)
        if timed_out or context.interrupt.is_set:
            job.stop()
        output = job.output()
        data = {"exit_code": job.exit_code, "output": output}
        text = output if not output or output.endswith("\n") else output + "\n"
        if context.interrupt.is_set:
            return ToolResponse(ToolStatus.ERROR, f"{text}[Interrupted by the user]", data)
        if timed_out:
            message = f"Stopped after {arguments.timeout:g} s. Raise timeout, or set background."
            return ToolResponse.error(ErrorCode.TIMEOUT, f"{message}\n{output}", **data)
        if job.exited.is_set():
            text += f"[Exit code {job.exit_code}]"
        if job.is_running:
            text += f"[Still running as job {self.jobs.add(job)}]"
        return ToolResponse.success(text, **data)


def _follow(job: Job, seconds: float, context: CallContext) -> None:
    deadline = time.monotonic() + seconds
    position = 0
    exited = False
    while not (exited or context.interrupt.is_set or time.monotonic() > deadline):
        exited = job.exited.wait(_POLL_SECONDS)
        text, position = job.output_after(position, _LIVE_CHARS)
        if text:
            context.on_output(text)
