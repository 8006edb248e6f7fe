"""Telling the model which files changed under it. It gets paths, never contents."""

import os
from collections.abc import Iterable

from tui_agent.history.log.conversation import Conversation
from tui_agent.history.log.diffs import net_changes
from tui_agent.history.observe.recorder import Recorder
from tui_agent.history.undo.manager import not_redone, recent_take_backs
from tui_agent.text.versions import Kind
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.files import mtime_ms
from tui_agent.tools.memory import Sighting
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import Workspace

_MOST_PATHS = 30


def _listed(paths: Iterable[str]) -> str:
    names = sorted(paths)
    more = f" and {len(names) - _MOST_PATHS:,} more" if len(names) > _MOST_PATHS else ""
    return ", ".join(names[:_MOST_PATHS]) + more


def taken_back_note(conversation: Conversation) -> str | None:
    """What undos have done since the newest turn. Ask before beginning the next."""
    operations = recent_take_backs(conversation)
    changes = net_changes(effect for each in operations for effect in each.file_effects)
    shown = conversation.store.workspace.shown
    paths = [shown(each.path) for each in changes if each.before != each.after]
    notes = [f"The user took back changes to: {_listed(paths)}."] if paths else []
    if any(each.files_left_of for each in not_redone(operations)):
        notes.append("The user removed messages, but what was done in them may still be on disk.")
    return " ".join([*notes, "Read files again before you change them."]) if notes else None


class ChangeNotes:
    def __init__(self, workspace: Workspace, registry: ToolRegistry, recorder: Recorder) -> None:
        self._workspace, self._registry, self._recorder = workspace, registry, recorder
        self._checked: dict[Sighting, tuple[int, int] | None] = {}
        self._stale: set[Sighting] = set()

    def note(self, *, turn_start: bool) -> str | None:
        """Each change is told once."""
        outside = set(self._recorder.outside_changes(look=turn_start))
        disk = Disk(self._workspace.root)
        stale = set()
        for seen in self._registry.memory(self._workspace).sightings():
            path = os.fsdecode(seen.path)
            if seen not in self._stale and self._differs(disk, path, seen):
                self._stale.add(seen)
                stale.add(path)
        shown = self._workspace.shown
        others = {path for path in outside - stale if not disk.is_folder(path)}
        notes = []
        if stale:
            notes.append(f"Changed since you last read them: {_listed(map(shown, stale))}.")
        if others:
            notes.append(f"Changed by the user: {_listed(map(shown, others))}.")
        return " ".join(notes) or None

    def _differs(self, disk: Disk, path: str, seen: Sighting) -> bool:
        # A cheap look is enough here: the lock itself always compares contents.
        try:
            status = disk.status(path)
            now = (mtime_ms(status), status.st_size) if status else None
            if now == self._checked.get(seen, (seen.mtime_ms, seen.size)):
                return False
            self._checked[seen] = now
            state = disk.read(path).state
        except OSError:
            return True
        return state.kind is not Kind.FILE or state.hash != seen.hash
