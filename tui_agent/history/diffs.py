"""The net difference that a run of effects, or a plan, makes. Contents load on demand."""

from collections.abc import Callable, Iterable, Sequence
from typing import overload

from tui_agent.history import blobs, timeline
from tui_agent.history.file_diff import FileDiff
from tui_agent.history.plan import Plan
from tui_agent.history.records import Checkpoint, FileEffect, Turn
from tui_agent.history.store import Store
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.replace import Change
from tui_agent.workspace.state import FileState, Kind, digest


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


def diffs_of_plan(store: Store, plan: Plan, paths: Iterable[str] | None = None) -> Diffs:
    """From each file as it is to what the plan would make it, merged where that is clean."""
    chosen = None if paths is None else set(paths)
    contents = dict(plan.contents)

    def content(path: str, state: FileState) -> bytes:
        if state.hash in contents:
            return contents[state.hash]
        found = Disk(store.workspace.root).read(path)
        return found.data if found.state.hash == state.hash else blobs.get(store, state.hash)

    changes = []
    for file in plan.files:
        if chosen is None or file.path in chosen:
            wanted = file.wanted
            if file.conflict and file.conflict.merge and file.conflict.merge.clean:
                merged = file.conflict.merge.result()
                wanted = FileState(Kind.FILE, digest(merged), file.conflict.merged_mode)
                contents[digest(merged)] = merged
            changes.append(Change(file.path, file.current, wanted))
    return Diffs(changes, content)
