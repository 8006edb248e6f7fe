"""Where a command runs. A sandbox is one more `Executor`."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tui_agent.workspace.system import shell_name


@dataclass(frozen=True, slots=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    pass_fds: Sequence[int] = ()


class Executor(Protocol):
    @property
    def confined(self) -> bool:
        """Whether its commands run in a sandbox, and so may run unasked."""

    def launch(
        self, command: str, folder: Path, env: Mapping[str, str]
    ) -> AbstractContextManager[Launch]:
        """How to start the command. The block lasts as long as the process."""

    def explain(self, output: str, exit_code: int) -> str:
        """For the model: what was probably blocked, or ""."""


class Plain:
    """With all the user's rights."""

    confined = False

    @contextlib.contextmanager
    def launch(self, command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Launch]:
        shell = shell_name()
        yield Launch([shell, "/c" if shell == "cmd" else "-c", command], env)

    def explain(self, output: str, exit_code: int) -> str:
        return ""
