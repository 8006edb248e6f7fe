"""Which paths are recorded when a command changes them."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Disk
from tui_agent.workspace.paths import Workspace

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
_CACHES = frozenset(
    {
        *(".next", ".nuxt", ".parcel-cache", ".turbo", ".vite", ".gradle", ".cache"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".tox", ".nox"),
    }
)
_PACKAGES = frozenset({"node_modules", ".venv"})
REGENERATED = _CACHES | _PACKAGES
REGENERATED_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")

# Why something is left out.
OWNED_BY_VERSION_CONTROL = "version control data"
CACHE = "a folder that tools regenerate"
INSTALLED = "installed packages"
OVER_BUDGET = "over the workspace's size budget"

Positive = Annotated[float, Meta(gt=0)]


class Budgets(Struct, frozen=True, forbid_unknown_fields=True):
    file_mb: Annotated[float, Meta(gt=0, le=MAX_FILE_BYTES // MEGABYTE)] = 25
    workspace_mb: Positive = 1000
    workspace_files: Annotated[int, Meta(gt=0)] = 200_000
    store_mb: Positive = 2000
    keep_days: Positive = 30


def too_broad(root: Path) -> bool:
    """Home and all above it hold keys and mail, which we do not copy unasked."""
    return Path.home().resolve().is_relative_to(root)


def is_version_control(path: str) -> bool:
    """It is a file in a work tree or a submodule, and a folder elsewhere."""
    return path.rpartition("/")[2].casefold() in VERSION_CONTROL


def is_cache(path: str) -> bool:
    """Whether it is or lies in a folder that nobody would miss, as far as its name tells."""
    return not _CACHES.isdisjoint(path.split("/"))


class Survey:
    """A walk that names the folders it stays out of."""

    def __init__(self, workspace: Workspace, elsewhere: Path | None = None) -> None:
        self.disk = Disk(elsewhere or workspace.root)
        self._own = {
            workspace.relative(own)
            for own in workspace.own_folders
            if own.is_relative_to(workspace.root) and not elsewhere
        }

    def why_skipped(self, path: str, status: os.stat_result) -> str | None:
        if is_version_control(path):
            return OWNED_BY_VERSION_CONTROL
        if not stat.S_ISDIR(status.st_mode):
            return None
        if path in self._own:
            return "tui-agent's own data"
        folder = self.disk.absolute(path)
        if not os.access(folder, os.R_OK | os.X_OK):
            return "not readable"
        name = path.rpartition("/")[2]
        if name in _CACHES:
            return CACHE
        if name in _PACKAGES or os.path.exists(os.path.join(folder, "pyvenv.cfg")):
            return INSTALLED
        return CACHE if os.path.exists(os.path.join(folder, "CACHEDIR.TAG")) else None

    def walk(self, top: str) -> Iterator[tuple[str, os.stat_result, str | None]]:
        """`top` and all under it, each with its status and the reason it is skipped, if any."""
        waiting = [(top, self.disk.status(top))]
        while waiting:
            path, status = waiting.pop()
            if status is None:
                continue
            reason = self.why_skipped(path, status) if path else None
            if path:
                yield path, status, reason
            if reason is None and stat.S_ISDIR(status.st_mode):
                waiting += self._entries(path)

    def _entries(self, folder: str) -> list[tuple[str, os.stat_result | None]]:
        prefix = f"{folder}/" if folder else ""
        try:
            names = os.listdir(self.disk.absolute(folder))
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [(prefix + name, self.disk.status(prefix + name)) for name in names]
