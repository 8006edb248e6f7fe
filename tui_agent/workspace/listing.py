"""The files that a search should see: ignore files honoured, links not followed."""

import os
from collections.abc import Iterator

from tui_agent.workspace.coverage import REGENERATED, VERSION_CONTROL
from tui_agent.workspace.paths import Workspace

NEVER_SEARCHED = [f"{name}/" for name in sorted(REGENERATED)] + sorted(VERSION_CONTROL)


def visible_files(workspace: Workspace, folder: str = "") -> Iterator[str]:
    """Recorded paths of the regular files under `folder`, in no set order."""
    import rignore

    skip = len(os.path.join(workspace.root, ""))
    own = tuple(os.path.join(each, "") for each in workspace.own_folders)
    for found in rignore.walk(
        workspace.root / folder,
        ignore_hidden=False,
        require_git=False,
        additional_ignores=NEVER_SEARCHED,
    ):
        absolute = str(found)
        if not absolute.startswith(own) and os.path.isfile(absolute) and not found.is_symlink():
            yield absolute[skip:].replace(os.sep, "/")
