"""Where a command runs. A sandbox is one more `Executor`."""

import contextlib
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tui_agent.execution.process import Process
from tui_agent.execution.witness.client import CommandWitness
from tui_agent.workspace.system import shell_name, start_process

MASKED = "[a secret]"


@dataclass(frozen=True, slots=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    pass_fds: Sequence[int] = ()
    masked: Collection[str] = ()  # secrets that must not show in its output
    # Runs it in a process that was started ahead, if one fits.
    standby: Callable[[CommandWitness | None], Process | None] | None = None

    def start(self, folder: Path, witness: CommandWitness | None) -> Process:
        def start_anew() -> "subprocess.Popen[bytes]":
            if witness:
                witness.enter()
            return start_process(self.argv, folder, self.env, self.pass_fds)

        return (self.standby and self.standby(witness)) or Process(start_anew)


class Mask:
    """Hides secrets in text that comes in pieces, holding back an end that may start one."""

    def __init__(self, secrets: Collection[str], stand_in: str = MASKED) -> None:
        self._secrets = sorted(secrets, key=len, reverse=True)  # as one may hold another
        self._stand_in = stand_in
        self._held = ""

    def feed(self, piece: str, *, last: bool = False) -> str:
        text = self._held + piece
        for secret in self._secrets:
            text = text.replace(secret, self._stand_in)
        end = len(text)
        for secret in () if last else self._secrets:
            at = text.find(secret[0], max(0, len(text) - len(secret)))
            while at >= 0 and not secret.startswith(text[at:]):
                at = text.find(secret[0], at + 1)
            if 0 <= at < end:
                end = at
        self._held = text[end:]
        return text[:end]


class Executor(Protocol):
    @property
    def confined(self) -> bool:
        """Whether its commands run in a sandbox, and so may run unasked."""

    def launch(
        self, command: str, folder: Path, env: Mapping[str, str]
    ) -> AbstractContextManager[Launch]:
        """How to start the command. The block lasts as long as the process."""

    def explain(self, output: str, exit_code: int) -> str:
        """For the model: what was probably blocked or would mislead it, or ""."""


class Plain:
    """With all the user's rights."""

    confined = False

    @contextlib.contextmanager
    def launch(self, command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Launch]:
        shell = shell_name()
        yield Launch([shell, "/c" if shell == "cmd" else "-c", command], env)

    def explain(self, output: str, exit_code: int) -> str:
        return ""
