"""Reading paths without ever following a link."""

import os
import stat
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from tui_agent.errors import TuiAgentError
from tui_agent.text.versions import ABSENT, FileState, Kind, digest
from tui_agent.workspace.paths import parent
from tui_agent.workspace.system import READ_FLAGS, attributes_of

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
    return surely_before(status.st_ctime_ns, moment_ns)


def surely_before(stamp_ns: int, moment_ns: int) -> bool:
    """Whether a file's timestamp is from before a moment, given the coarse clocks of disks."""
    whole_seconds = stamp_ns % 1_000_000_000 == 0
    return stamp_ns < moment_ns - (2_000_000_000 if whole_seconds else 20_000_000)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


_ignores_case: dict[Path, bool] = {}  # by root, learned from the first name that can tell


class Disk:
    """One look at the workspace. It remembers which folders are real, so keep it briefly.

    A path exists only as it is spelled on the disk, even where any case would open it.
    """

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise TuiAgentError(f"The workspace {root} was moved or deleted.")
        self.root = root
        self._prefix = os.path.join(root, "")
        self._real_folders = {"": True}
        self._listings: dict[str, set[str]] = {}

    def absolute(self, path: str) -> str:
        return self._prefix + path

    def is_folder(self, path: str) -> bool:
        unknown, folder = [], path
        while folder not in self._real_folders:
            unknown.append(folder)
            folder = parent(folder)
        for folder in reversed(unknown):  # from the top, as recursion has a limit
            status = self.status(folder)
            self._real_folders[folder] = status is not None and stat.S_ISDIR(status.st_mode)
        return self._real_folders[path]

    def status(self, path: str) -> os.stat_result | None:
        """None for a path that is absent, or under a symlink."""
        if not self.is_folder(parent(path)):
            return None
        try:
            status = os.lstat(self._prefix + path)
            return status if not self._may_ignore_case(path) or self._is_listed(path) else None
        except (FileNotFoundError, NotADirectoryError):
            return None

    @property
    def ignores_case(self) -> bool:
        if self.root not in _ignores_case:
            for name in self.children(""):
                self.status(name)
        return _ignores_case.get(self.root, False)

    def _may_ignore_case(self, existing: str) -> bool:
        if (known := _ignores_case.get(self.root)) is not None:
            return known
        folder, slash, name = existing.rpartition("/")
        if not name.isascii() or name == name.swapcase():
            return True
        twin = folder + slash + name.swapcase()
        if not os.path.lexists(self._prefix + twin):
            if os.path.lexists(self._prefix + existing):  # or it has just gone, and tells nothing
                _ignores_case[self.root] = False
        elif not (self._is_listed(existing) and self._is_listed(twin)):
            _ignores_case[self.root] = True
        return _ignores_case.get(self.root, True)

    def _is_listed(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if name and name not in self._listings.get(folder, ()):
            try:
                self._listings[folder] = set(os.listdir(self._prefix + folder))
            except PermissionError:
                return True
        return not name or name in self._listings[folder]

    def other_spelling(self, path: str) -> str | None:
        """What is already there under this name, on a disk that ignores case."""
        if _ignores_case.get(self.root) is False or not self.is_folder(parent(path)):
            return None
        if self.status(path) or not os.path.lexists(self._prefix + path):
            return None
        return next(
            (at for at in self.children(parent(path)) if _folded(at) == _folded(path)), None
        )

    def spelled(self, path: str) -> str:
        """`path`, with each part that exists spelled as the disk has it."""
        found = ""
        for name in path.split("/"):
            found = f"{found}/{name}" if found else name
            found = self.other_spelling(found) or found
        return found

    def children(self, folder: str) -> list[str]:
        return [f"{folder}/{name}".lstrip("/") for name in os.listdir(self._prefix + folder)]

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
            attributes = attributes_of(self._prefix + path)
            return Reading(FileState(Kind.FOLDER, None, mode, attributes=attributes), b"", status)
        if stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(self._prefix + path))
            return Reading(FileState(Kind.SYMLINK, digest(target)), target, status)
        if stat.S_ISREG(status.st_mode) and status.st_size <= limit:
            try:
                with open(os.open(self._prefix + path, READ_FLAGS), "rb", buffering=0) as file:
                    data, attributes = file.readall(), attributes_of(file.fileno())
            except PermissionError:
                pass
            else:
                details = (
                    status.st_nlink > 1,
                    max(0, min(status.st_mtime_ns, 2**63 - 1)),
                    attributes,
                )
                return Reading(FileState(Kind.FILE, digest(data), mode, *details), data, status)
        return Reading(FileState(Kind.FILE, None, mode), b"", status)
