"""Where the workspace and our own folders are, and which paths belong to the workspace.

A recorded path is relative to the root, with forward slashes. The root itself is "".
"""

import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from tui_agent.errors import TuiAgentError

StrPath = str | os.PathLike[str]


class OutOfBounds(TuiAgentError):
    """A path that the file tools must not touch."""


def _own_folder(default: Path) -> Path:
    return Path(os.environ.get("TUI_AGENT_HOME") or default).expanduser().resolve()


def data_folder() -> Path:
    return _own_folder(platformdirs.user_data_path("tui-agent", appauthor=False))


def config_folder() -> Path:
    return _own_folder(platformdirs.user_config_path("tui-agent", appauthor=False))


def find_root(start: Path) -> Path:
    """The nearest enclosing git root other than home, else `start`."""
    home = os.path.realpath(os.path.expanduser("~"))
    for at in (start, *start.parents):
        if str(at) != home and os.path.exists(os.path.join(at, ".git")):
            return at
    return start


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, without the root."""
    while path := parent(path):
        yield path


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder + "/")


def is_git_data(path: str) -> bool:
    # Case is folded because macOS and Windows fold it.
    return ".git" in path.casefold().split("/")


class Workspace:
    def __init__(
        self, root: StrPath = ".", working_dir: StrPath | None = None, data: Path | None = None
    ) -> None:
        self.root = Path(root).resolve()
        self.working_dir = (self.root / (working_dir or "")).resolve()
        for folder in (self.root, self.working_dir):
            if not folder.is_dir():
                raise TuiAgentError(f"{folder} is not a folder.")
        self.data_folder = data or data_folder()
        self.own_folders = (self.data_folder, config_folder())
        self.own_prefixes = tuple(os.path.join(own, "") for own in self.own_folders)

    def resolve(self, given: str) -> str:
        """The recorded path that `given` leads to, with every link followed."""
        real = Path(os.path.realpath(self.working_dir / os.path.expanduser(given)))
        if not real.is_relative_to(self.root):
            raise OutOfBounds(f"{given} is outside the workspace, {self.root}.")
        if self.is_own(real):
            raise OutOfBounds(f"{given} holds tui-agent's own settings or history.")
        return self.relative(real)

    def recorded(self, given: str) -> str:
        """As `resolve`, but a link at the end is the path itself, as history has it."""
        folder, name = os.path.split(os.path.normpath(given))
        if name in (".", ".."):
            return self.resolve(given)
        return f"{self.resolve(folder or '.')}/{name}".lstrip("/")

    def relative(self, inside: Path) -> str:
        return "/".join(inside.relative_to(self.root).parts)

    def is_own(self, real: Path) -> bool:
        folded = Path(str(real).casefold())
        return any(folded.is_relative_to(str(own).casefold()) for own in self.own_folders)

    def shown(self, path: str) -> str:
        """A recorded path as a tool argument would name it."""
        return Path(os.path.relpath(self.root / path, self.working_dir)).as_posix()
