"""The `shell` tool."""

import errno
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tui_agent.execution.jobs import Job, Jobs
from tui_agent.execution.witness.client import CommandWitness
from tui_agent.tools.base import Arguments, Tool, ToolRegistry
from tui_agent.tools.call import Action, CallContext, ErrorCode, ToolError, ToolResponse, ToolStatus
from tui_agent.workspace.paths import StrPath
from tui_agent.workspace.system import shell_name

_SHELL = Path(shell_name()).stem
_POLL_SECONDS = 0.03
_LIVE_CHARS = 16_000
_BACKGROUND_SECONDS = 1.0  # long enough to see it fail at once
_MOST_STARTS = 3
_LONGEST_SECONDS = 86_400
_NOBODY_TO_ASK = {
    **dict.fromkeys(("PAGER", "GIT_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
}
# These beat git's own settings, and so would beat an editor that the command itself names.
_NO_GIT_EDITOR = dict.fromkeys(("GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true")
_NAMES_AN_EDITOR = re.compile(r"(core\.editor|sequence\.editor|EDITOR|VISUAL)=")


class ShellArguments(Arguments):
    command: Annotated[str, Meta(min_length=1)]
    timeout: Annotated[float, Meta(gt=0, le=1000 * _LONGEST_SECONDS, description="Seconds")] = 120
    background: Annotated[bool, Meta(description="Leave it running, as for a server")] = False
    outside: Annotated[
        str, Meta(description="Why it must run outside the sandbox. The user is asked.")
    ] = ""


def seconds(timeout: float) -> float:
    """Other agents take milliseconds, and nobody means a round 5,000 seconds or more."""
    in_milliseconds = timeout > _LONGEST_SECONDS or (timeout >= 5000 and timeout % 1000 == 0)
    return timeout / 1000 if in_milliseconds else timeout


class ShellTool(Tool):
    name = "shell"
    description = f"Run a command in a fresh {_SHELL}, with no terminal and no input."
    arguments_type = ShellArguments
    watches_itself = True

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
        return Action("command", arguments.command, outside=arguments.outside)

    def execute(self, arguments: ShellArguments, context: CallContext) -> ToolResponse:
        if "\0" in arguments.command:
            raise ToolError(ErrorCode.INVALID_PARAM, "A command cannot hold a NUL character.")
        confined = context.executor.confined
        start = self.workspace.relative(self.workspace.working_dir)
        witness = CommandWitness(arguments.command, start, confined=confined)
        with context.observing(witness):
            folder, remarks = self._folder()
            patience = _BACKGROUND_SECONDS if arguments.background else seconds(arguments.timeout)
            for _ in range(_MOST_STARTS):
                job = self._start(arguments.command, folder, witness, context)
                try:
                    _follow(job, patience, context)
                except BaseException:
                    job.stop()
                    raise
                # As when the user deletes a file just as it is being hidden.
                is_not_set_up = job.exit_code == 1 and job.output()[0].startswith("bwrap: ")
                if not (is_not_set_up and witness.has_written_nothing()):
                    break
            timed_out = not (job.exited.is_set() or arguments.background)
            if timed_out or context.interrupt.is_set:
                job.stop()
            has_exited, is_running = job.exited.is_set(), job.is_running
            witness.is_over = confined and has_exited
            # Listed before the record is closed, which may fail.
            number = self.jobs.add(job) if is_running else None
            refused = witness.refusals()
        output, job.read_up_to = job.output()
        data = {"exit_code": job.exit_code, "output": output}
        if refused:
            names = ", ".join(refused[:5])
            remarks.append(f"[Too large for undo to keep, so read-only in the sandbox: {names}]")
        if has_exited and (blocked := context.executor.explain(output, job.exit_code or 0)):
            remarks.append(f"[{blocked}]")
        text = output if not output or output.endswith("\n") else output + "\n"
        text += "".join(f"{remark}\n" for remark in remarks)
        if context.interrupt.is_set:
            return ToolResponse(ToolStatus.ERROR, f"{text}[Interrupted by the user]", data)
        if timed_out:
            message = f"Stopped after {patience:g} s. Raise timeout, or set background."
            return ToolResponse.error(ErrorCode.TIMEOUT, f"{message}\n{text}", **data)
        if has_exited:
            text += f"[Exit code {job.exit_code}]"
        if number:
            text += f"[Still running as job {number}]"
        return ToolResponse.success(text, **data)

    def _folder(self) -> tuple[Path, list[str]]:
        """Where to run, and a word for the model if an earlier command has moved that."""
        wanted, root = self.workspace.working_dir, self.workspace.root
        inside = (at for at in (wanted, *wanted.parents) if at.is_relative_to(root))
        folder = next((at for at in inside if at.is_dir()), wanted)
        moved = f"[The working folder {wanted} is gone, so this ran in {folder}.]"
        return folder, [] if folder == wanted else [moved]

    def _start(
        self, command: str, folder: Path, witness: CommandWitness, context: CallContext
    ) -> Job:
        env = {**self._environment(), **_NOBODY_TO_ASK, **_NO_GIT_EDITOR}
        if _NAMES_AN_EDITOR.search(command):
            env = {name: value for name, value in env.items() if name not in _NO_GIT_EDITOR}
        try:
            return Job(command, folder, env, context.executor, witness)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            message = "The command is too long. Write it to a file, and run that."
            raise ToolError(ErrorCode.INVALID_PARAM, message) from error


def _follow(job: Job, patience: float, context: CallContext) -> None:
    deadline = time.monotonic() + patience
    position = 0
    exited = False
    while not (exited or context.interrupt.is_set or time.monotonic() > deadline):
        exited = job.exited.wait(_POLL_SECONDS)
        text, position = job.output_after(position, _LIVE_CHARS)
        if text:
            context.on_output(text)
