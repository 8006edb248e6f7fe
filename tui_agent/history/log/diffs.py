"""The net difference that a run of effects makes. Contents load on demand."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import overload

from tui_agent.history.log import timeline, trees
from tui_agent.history.log.records import Checkpoint, FileEffect, Turn
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.text.decoding import is_binary, mark_of
from tui_agent.text.diff import diff_lines, lines_after_mark
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.replace import Change


class Diffs(Sequence[FileDiff]):
    """Indexing reads the store, so do it off the event loop. `len` is free."""

    def __init__(
        self, changes: Iterable[Change], content: Callable[[str, FileState], bytes]
    ) -> None:
        self._content = content
        # Each change, with the path that it was renamed from.
        self.entries = _with_renames([each for each in changes if each.before != each.after])

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> FileDiff: ...
    @overload
    def __getitem__(self, index: slice) -> list[FileDiff]: ...
    def __getitem__(self, index: int | slice) -> FileDiff | list[FileDiff]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        change, source = self.entries[index]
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
    """What these effects did, and nothing that anyone else did between two of them.

    The new side is the file as the last one left it. The old side is that without their work, so
    it has the lines that the user saved meanwhile, and need not be a version that ever existed.
    """
    made: dict[str | None, bytes] = {}

    def content(state: FileState) -> bytes:
        return made[state.hash] if state.hash in made else blobs.get(store, state.hash)

    def carried(start: FileState, left: FileState, found: FileState) -> FileState:
        """`start`, with the change that someone made from `left` to `found`."""
        if start == left or left.kind is not found.kind:
            return found
        if found.mode != left.mode and start.kind is found.kind:
            start = replace(start, mode=found.mode)
        if left.same_content(found):
            return start
        if found.kind is not Kind.FILE or any(s.is_unread for s in (start, left, found)):
            return found
        was_file = start.kind is Kind.FILE
        data = _carried(content(start) if was_file else b"", content(left), content(found))
        if not (data or was_file):
            return start
        made[content_hash := digest(data)] = data
        return replace(start if was_file else found, hash=content_hash)

    by_path = defaultdict(list)
    for effect in effects:
        by_path[effect.path].append(effect)
    changes = []
    for path, on_path in by_path.items():
        start = on_path[0].before
        for one, following in pairwise(on_path):
            if one.after != following.before:
                try:
                    start = carried(start, one.after, following.before)
                except blobs.BlobError:
                    start = following.before
        changes.append(Change(path, start, on_path[-1].after))
    return Diffs(changes, lambda _, state: content(state))


def _carried(start: bytes, left: bytes, found: bytes) -> bytes:
    """Unlike a merge it never asks: where both touched a line, `found` has its way."""
    sides = (start, left, found)
    mark = mark_of(found)
    if any(map(is_binary, sides)) or any(side and mark_of(side) != mark for side in sides):
        return found
    old, base, new = (lines_after_mark(side) for side in sides)
    # Two slots for each line of `left`: what is put before it, and the line itself.
    slots = [slot for line in [*base, b""] for slot in ([], [line])]
    rewritten: set[int] = set()
    for hunk in diff_lines(base, new):
        rewritten.update(range(hunk.old_start, hunk.old_end))
        slots[2 * hunk.old_start] = new[hunk.new_start : hunk.new_end]
    dropped = set(rewritten)
    for hunk in diff_lines(base, old):
        span = range(hunk.old_start, hunk.old_end)
        dropped.update(span)
        if not span or not rewritten.issuperset(span):
            slots[2 * hunk.old_start] += old[hunk.new_start : hunk.new_end]
    for number in dropped:
        slots[2 * number + 1] = []
    lines = [line for slot in slots for line in slot if line]
    end = "\n".encode(mark.encoding)
    ended = [line if line.endswith(end) else line + end for line in lines[:-1]]
    return b"".join([mark.prefix, *ended, *lines[-1:]])


def diffs_of_trees(store: Store, one: int, other: int | None = None) -> Diffs:
    """All that differs between two points, whoever changed it."""
    changes = trees.changes_between(store, one, other)
    return Diffs(changes, lambda _, state: blobs.get(store, state.hash))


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
