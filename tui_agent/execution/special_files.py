"""Finding a workspace's secrets, repositories, packages and files that would run unasked."""

import contextlib
import functools
import os
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from tui_agent.text.versions import FileState, Kind, digest
from tui_agent.workspace import sensitive
from tui_agent.workspace.coverage import VERSION_CONTROL
from tui_agent.workspace.disk import changed_before
from tui_agent.workspace.paths import Workspace, parent

_PACKAGES = ("node_modules", "site-packages", ".tox", ".nox")
_ONLY_COMPILED = ("__pycache__", ".mypy_cache", ".ruff_cache")
_MOST_BYTES = 1 << 20  # of a secret or a settings file that we read


@dataclass(slots=True)
class Findings:
    """By absolute path. A link is listed under its own name."""

    secrets: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)  # sockets, pipes, folders we cannot list

    def special(self) -> set[str]:
        return {*self.secrets, *self.protected, *self.repositories}


@dataclass(frozen=True, slots=True)
class _Listing:
    known_by: tuple[int, int] | None  # None while the timestamp is too recent to trust
    folders: list[str]
    found: Findings | None


class Finder:
    """Knows a workspace's special files. Only a folder that has changed is listed again.

    It does not rely on the watcher or the history: a secret must be hidden even where those
    have lost sight of it.
    """

    def __init__(self, root: str) -> None:
        self._root = root
        self._listings: dict[str, _Listing] = {}
        self._linked_secrets: set[str] = set()  # remembered, as a command can remove the link

    def look(self, skipping: Collection[str] = ()) -> Findings:
        found, waiting, listings = Findings(), [self._root], {}
        now = time.time_ns()
        for folder in waiting:
            try:
                status = os.lstat(folder)
                listing = self._listings.get(folder)
                if listing is None or listing.known_by != (status.st_ino, status.st_ctime_ns):
                    if folder in skipping:
                        continue
                    known_by = (status.st_ino, status.st_ctime_ns)
                    listing = self._list(folder, known_by if changed_before(status, now) else None)
            except PermissionError:
                found.closed.append(folder)  # a command could open it up with chmod
                continue
            except OSError:
                continue
            listings[folder] = listing
            waiting += listing.folders
            if listing.found:
                found.secrets += listing.found.secrets
                found.protected += listing.found.protected
                found.repositories += listing.found.repositories
                found.closed += listing.found.closed
        self._listings = listings
        found.secrets += self._linked_secrets
        return found

    def _list(self, folder: str, known_by: tuple[int, int] | None) -> _Listing:
        found, folders = Findings(), []
        if not os.access(folder, os.X_OK):
            raise PermissionError(folder)
        for entry in list(os.scandir(folder)):
            name, path = entry.name, entry.path
            short = path[len(self._root) + 1 :].replace(os.sep, "/")
            if name.casefold() in VERSION_CONTROL:
                found.repositories.append(path)
            elif os.path.isdir(path) if entry.is_symlink() else entry.is_dir():
                if sensitive.SECRET_FOLDERS.match(short):
                    found.secrets.append(path)
                    continue
                if name in _PACKAGES or sensitive.STARTUP_FOLDERS.match(short):
                    found.protected.append(path)
                # By name alone: a command could drop a cache's marker file beside a secret.
                if not (name in _PACKAGES or name in _ONLY_COMPILED or entry.is_symlink()):
                    folders.append(path)
            elif not (entry.is_symlink() or entry.is_file()):
                found.closed.append(path)
            elif sensitive.SECRET_FILES.match(short) and sensitive.is_secret(short):
                found.secrets.append(path)
                if entry.is_symlink() and name != ".npmrc":
                    self._linked_secrets.add(os.path.realpath(path))
            elif sensitive.STARTUP_FILES.match(short):
                found.protected.append(path)
            elif name == "pyvenv.cfg" and folder != self._root:
                found.protected.append(folder)
        return _Listing(known_by, folders, None if found == Findings() else found)


class OwnFiles:
    """What sandboxed commands made. It holds nothing of the user's, until they change it."""

    def __init__(self) -> None:
        self._made: dict[str, FileState] = {}

    def note(self, path: str, before: FileState, after: FileState) -> None:
        """A change that is known for certain to be such a command's."""
        made = self._made.pop(path, None)
        was_own = before.kind is Kind.ABSENT or (made and made.hash == before.hash)
        if was_own and after.kind in (Kind.FILE, Kind.FOLDER):
            self._made[path] = after

    def __contains__(self, path: str) -> bool:
        if (made := self._made.get(path)) is None or os.path.realpath(path) != path:
            return False
        if made.kind is Kind.FILE:
            content = read_whole(path)
            return content is not None and digest(content) == made.hash
        try:
            return all(f"{path}/{name}" in self for name in os.listdir(path))
        except OSError:
            return False

    def left_out_of(self, found: Findings) -> Findings:
        secrets = [path for path in found.secrets if path not in self]
        protected = [path for path in found.protected if path not in self]
        return replace(found, secrets=secrets, protected=protected)


@functools.lru_cache(maxsize=4)
def _finder(root: str) -> Finder:
    return Finder(root)


def findings(workspace: Workspace) -> Findings:
    return _finder(str(workspace.root)).look([str(own) for own in workspace.own_folders])


def read_small(path: str) -> str:
    """The start of a regular file, or "". Bytes that are not UTF-8 survive a round trip."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(_MOST_BYTES).decode(errors="surrogateescape")
    return ""


def read_whole(path: str) -> bytes | None:
    """None for all but a small regular file that we can read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MOST_BYTES:
            return Path(path).read_bytes()
    return None


def git_folders(pointer: str) -> list[str]:
    """The folder that a `.git` is or names, then the main one if it is a linked work tree's."""
    named = read_small(pointer).strip().removeprefix("gitdir: ")
    own = os.path.realpath(os.path.join(parent(pointer), named or pointer))
    common = read_small(f"{own}/commondir").strip()
    return [own, os.path.realpath(os.path.join(own, common))] if common else [own]
