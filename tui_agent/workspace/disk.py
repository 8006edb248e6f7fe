"""Reading paths without ever following a link."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from tui_agent.errors import TuiAgentError
from tui_agent.text.versions import ABSENT, FileState, Kind, digest
from tui_agent.workspace.paths import parent
from tui_agent.workspace.system import READ_FLAGS

MEGABYTE = 1_000_000
MAX_FILE_BYTES = 100 * MEGABYTE  # files are hashed, stored and merged in memory


@dataclass(frozen=True, slots=True)
class Reading:
    state: FileState
    data: bytes = b""
    status: os.stat_result | None = None  # taken before the bytes were read


def signature(status: os.stat_result | None) -> str:
    """Changes whenever the file does, unless both happen within one tick of the clock."""
    if status is None:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}:{status.st_ctime_ns}"


def changed_before(status: os.stat_result, moment_ns: int) -> bool:
    """Whether the last change was surely earlier, given the coarse clocks of file systems."""
    whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0
    return status.st_ctime_ns < moment_ns - (2_000_000_000 if whole_seconds else 20_000_000)


class Disk:
    """One look at the workspace. It remembers which folders are real, so keep it briefly."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise TuiAgentError(f"The workspace {root} was moved or deleted.")
        self.root = root
        self._prefix = os.path.join(root, "")
        self._real_folders = {"": True}

    def absolute(self, path: str) -> str:
        return self._prefix + path

    def is_folder(self, path: str) -> bool:
        if path not in self._real_folders:
            status = self.status(path)
            self._real_folders[path] = status is not None and stat.S_ISDIR(status.st_mode)
        return self._real_folders[path]

    def status(self, path: str) -> os.stat_result | None:
        """None for a path that is absent, or under a symlink."""
        if not self.is_folder(parent(path)):
            return None
        try:
            return os.lstat(self._prefix + path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def children(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in os.listdir(self._prefix + folder)]

    def read(self, path: str, limit: int = MAX_FILE_BYTES) -> Reading:
        try:
            return self._read(path, limit)
        except FileNotFoundError:
            return Reading(ABSENT)

    def _read(self, path: str, limit: int) -> Reading:
        status = self.status(path)
        if status is None:
            return Reading(ABSENT)
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            return Reading(FileState(Kind.FOLDER, None, mode), b"", status)
        if stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(self._prefix + path))
            return Reading(FileState(Kind.SYMLINK, digest(target)), target, status)
        if stat.S_ISREG(status.st_mode) and status.st_size <= limit:
            try:
                with open(os.open(self._prefix + path, READ_FLAGS), "rb", buffering=0) as file:
                    data = file.readall()
            except PermissionError:
                pass
            else:
                state = FileState(Kind.FILE, digest(data), mode, status.st_nlink > 1)
                return Reading(state, data, status)
        return Reading(FileState(Kind.FILE, None, mode), b"", status)
