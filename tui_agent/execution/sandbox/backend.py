"""The system's own program that confines a command."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from tui_agent.execution.executor import Launch
from tui_agent.execution.sandbox.layout import (
    Layout,
)
from tui_agent.workspace.paths import Workspace

_BRIEF_SECONDS = 10


class Backend(Protocol):
    name: str

    @property
    def temporary(self) -> str | None:
        """Where commands see the private temporary folder, if not at its own path."""

    def can_overlay(self, folder: str) -> bool:
        """Whether commands can write there without reaching the real one."""

    def launch(
        self, layout: Layout, argv: Sequence[str], folder: str, env: Mapping[str, str]
    ) -> AbstractContextManager[Launch]: ...

    def stand_by(self, layout: Layout, folder: str, env: Mapping[str, str]) -> bool:
        """Set up a sandbox for a command to come, if that pays. True if another would, too."""

    def close(self) -> None: ...


def backend_for(program: str) -> Backend:
    if sys.platform == "linux":
        from tui_agent.execution.sandbox.bubblewrap import Bubblewrap as Kind
    else:
        from tui_agent.execution.sandbox.seatbelt import Seatbelt as Kind
    return Kind(program)


def run_briefly(launching: AbstractContextManager[Launch]) -> "subprocess.CompletedProcess[bytes]":
    with launching as launch:
        return subprocess.run(
            launch.argv,
            env=launch.env,
            pass_fds=launch.pass_fds,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,
            timeout=_BRIEF_SECONDS,
        )


def program_outside(workspace: Workspace, name: str) -> str | None:
    """As `shutil.which`, passing over the workspace, which must not choose what we start."""
    folders = [
        folder
        for folder in os.get_exec_path()
        if os.path.isabs(folder) and not Path(folder).resolve().is_relative_to(workspace.root)
    ]
    return shutil.which(name, path=os.pathsep.join(folders))
