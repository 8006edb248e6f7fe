"""Which recorded files someone else has changed since."""

from collections.abc import Iterable, Mapping, Sequence

from tui_agent.history import timeline
from tui_agent.history.records import Turn
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.state import FileState


def last_written(turns: Sequence[Turn]) -> dict[str, FileState]:
    """Each path as these turns, and the take-backs among them, last left it."""
    return {effect.path: effect.after for effect in timeline.all_effects(turns)}


def changed_since(
    workspace: Workspace, expected: Mapping[str, FileState], paths: Iterable[str]
) -> set[str]:
    """Those of `paths` that are recorded, and no longer as `last_written` has them."""
    disk = Disk(workspace.root)

    def differs(path: str) -> bool:
        try:
            return disk.read(path).state != expected[path]
        except OSError:
            return True

    return {path for path in paths if path in expected and differs(path)}
