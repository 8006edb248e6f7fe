"""Handing the terminal to the user's own editor."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from tui_agent.errors import TuiAgentError

_TAKES_GOTO = {"code", "code-insiders", "codium", "cursor"}
_TAKES_COLON = {"hx", "subl", "zed"}


def open_in_editor(app: App[Any], file: Path, line: int | None = None) -> None:
    """Returns when the editor does."""
    setting = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    if not setting:
        raise TuiAgentError("Set $EDITOR to the command that starts your editor.")
    try:
        command = shlex.split(setting, posix=os.name == "posix")
        place = [str(file)]
        if line is not None:
            name = Path(command[0]).stem
            goto = ["--goto"] if name in _TAKES_GOTO else []
            by_colon = goto or name in _TAKES_COLON
            place = [*goto, f"{file}:{line}"] if by_colon else [f"+{line}", str(file)]
        failure: OSError | None = None
        with app.suspend():
            try:
                code = subprocess.run([*command, *place], check=False).returncode
            except OSError as error:  # Textual resumes only if the block ends normally
                failure = error
        if failure:
            raise failure
    except (OSError, ValueError, SuspendNotSupported) as error:
        raise TuiAgentError(f"Cannot start the editor {setting!r}: {error}") from error
    if code:
        raise TuiAgentError(f"The editor ended with exit code {code}.")


def edit_bytes(app: App[Any], content: bytes, name: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="tui-agent-") as folder:
        file = Path(folder, name)
        file.write_bytes(content)
        open_in_editor(app, file)
        return file.read_bytes()
