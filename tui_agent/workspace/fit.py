"""Making per-path changes hold together as a tree."""

from collections.abc import Iterable

from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import ancestors
from tui_agent.workspace.replace import Change
from tui_agent.workspace.state import ABSENT, FileState, Kind
from tui_agent.workspace.system import NEW_FOLDER_MODE


def fit_to_tree(disk: Disk, wanted: Iterable[Change]) -> tuple[list[Change], dict[str, str]]:
    """The changes that can be made, with missing folders added, and why each other cannot."""
    changes = {change.path: change for change in wanted if change.before != change.after}
    left: dict[str, str] = {}

    def goes(path: str) -> bool:
        return path in changes and changes[path].after.kind is Kind.ABSENT

    for path, change in sorted(changes.items(), reverse=True):
        if change.before.is_unread:
            left[path] = "it is too large to store, or cannot be read"
        elif change.before.kind is Kind.FOLDER and change.after.kind is not Kind.FOLDER:
            staying = [child for child in disk.children(path) if not goes(child)]
            if staying:
                left[path] = f"it still holds {min(staying)}"
        if path in left:
            del changes[path]

    for path in sorted(changes):
        if goes(path):
            continue
        needed = {}
        for folder in ancestors(path):
            planned = changes.get(folder)
            if planned.after.kind is Kind.FOLDER if planned else disk.is_folder(folder):
                break
            if planned or disk.status(folder):
                left[path] = f"{folder} is not a folder"
                break
            needed[folder] = Change(folder, ABSENT, FileState(Kind.FOLDER, None, NEW_FOLDER_MODE))
        if path in left:
            del changes[path]
        else:
            changes |= needed
    return [changes[path] for path in sorted(changes)], left
