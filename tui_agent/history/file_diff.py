"""Two versions of one path, with their contents, ready to show."""

from dataclasses import dataclass

from tui_agent.workspace.state import FileState


@dataclass(frozen=True)
class FileDiff:
    path: str
    before: FileState
    after: FileState
    old: bytes = b""
    new: bytes = b""
    renamed_from: str | None = None
    problem: str | None = None  # why the contents are not there, such as a damaged blob
