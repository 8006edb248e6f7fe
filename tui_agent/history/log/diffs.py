"""The net difference that a run of effects makes. Contents load on demand."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import overload

from tui_agent.history.log import timeline
from tui_agent.history.log.records import Checkpoint, FileEffect, Turn
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.text.versions import FileDiff, FileState, Kind
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.replace import Change


class Diffs(Sequence[FileDiff]):
    """Indexing reads the store, so do it off the event loop. `len` is free."""

    def __init__(
        self, changes: Iterable[Change], content: Callable[[str, FileState], bytes]
    ) -> None:
        self._content = content
        self._entries = _with_renames([each for each in changes if each.before != each.after])

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, index: int) -> FileDiff: ...
    @overload
    def __getitem__(self, index: slice) -> list[FileDiff]: ...
    def __getitem__(self, index: int | slice) -> FileDiff | list[FileDiff]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        change, source = self._entries[index]
        sides = (change.path, change.before, change.after)
        if change.before.is_unread or change.after.is_unread:
            return FileDiff(*sides, problem="This version was too large to store, or unreadable.")
        try:
            old = self._content(source or change.path, change.before)
            return FileDiff(*sides, old, self._content(change.path, change.after), source)
        except blobs.BlobError as error:
            return FileDiff(*sides, problem=str(error))


def _with_renames(changes: list[Change]) -> list[tuple[Change, str | None]]:
    """Pair a deleted file with a created one of the same bytes. Folders go last."""
    deleted = {c.before.hash: c for c in changes if c.after.kind is Kind.ABSENT and c.before.hash}
    entries: dict[str, tuple[Change, str | None]] = {c.path: (c, None) for c in changes}
    for change in changes:
        source = deleted.get(change.after.hash) if change.after.hash else None
        if source and change.before.kind is Kind.ABSENT and source.before.kind is change.after.kind:
            del deleted[source.before.hash or ""], entries[source.path]
            entries[change.path] = Change(change.path, source.before, change.after), source.path

    def order(entry: tuple[Change, str | None]) -> tuple[bool, str]:
        return Kind.FOLDER in (entry[0].before.kind, entry[0].after.kind), entry[0].path

    return sorted(entries.values(), key=order)


def net_changes(effects: Iterable[FileEffect]) -> list[Change]:
    """Each path from before its first effect to after its last."""
    changes: dict[str, Change] = {}
    for effect in effects:
        before = changes[effect.path].before if effect.path in changes else effect.before
        changes[effect.path] = Change(effect.path, before, effect.after)
    return list(changes.values())


def diffs_of(store: Store, effects: Iterable[FileEffect]) -> Diffs:
    return Diffs(net_changes(effects), lambda _, state: blobs.get(store, state.hash))


def diffs_between(store: Store, turns: Sequence[Turn], one: Checkpoint, other: Checkpoint) -> Diffs:
    """What the conversation of `turns` changed between two of its checkpoints."""
    first, last = sorted((one.effect_cursor, other.effect_cursor))
    return diffs_of(store, [e for e in timeline.all_effects(turns) if first < e.operation <= last])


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
