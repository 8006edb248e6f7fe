"""The files that a search should see: ignore files honoured, links not followed."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from tui_agent.workspace.coverage import REGENERATED, VERSION_CONTROL
from tui_agent.workspace.paths import Workspace

NEVER_SEARCHED = [f"{name}/" for name in sorted(REGENERATED)] + sorted(VERSION_CONTROL)


def visible_files(workspace: Workspace, folder: str = "") -> Iterator[str]:
    """Recorded paths of the regular files under `folder`, in no set order."""
    skip = len(os.path.join(workspace.root, ""))
    own = workspace.own_prefixes
    for found in _walk(workspace.root / folder):
        absolute = str(found)
        if not absolute.startswith(own) and _is_regular(absolute):
            yield absolute[skip:].replace(os.sep, "/")


def _is_regular(path: str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def _walk(top: Path) -> Iterator[Path]:
    import rignore

    exclusions = [f"!{pattern}" for pattern in NEVER_SEARCHED]
    walker = rignore.walk(top, ignore_hidden=False, require_git=False, overrides=exclusions)
    while True:
        # It raises for one unreadable folder or name that is not UTF-8, and can then go on.
        with contextlib.suppress(OSError, ValueError):
            yield from walker
            return
