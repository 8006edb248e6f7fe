"""The workspace as it was at any point of the log.

A point is the id of an operation, as in an `effect_cursor`, and means just after it. The baseline
is the tree now, and every change to it is an effect. So a path was, at any point, what the first
later effect found there, and reading a point needs nothing older than itself.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from tui_agent.history.log import baseline
from tui_agent.history.log.baseline import NOT_COVERED
from tui_agent.history.store.database import Row, Store, state_from
from tui_agent.text.versions import ABSENT, FileState, Kind
from tui_agent.workspace.paths import ancestors
from tui_agent.workspace.replace import Change

# With `min`, SQLite takes the other columns from the row that has it.
_FOUND = "before_kind, before_hash, before_mode, before_linked, min(operation)"
_HAPPENED = "origin != 'recovery'"


@dataclass(frozen=True, slots=True)
class Tree:
    states: Mapping[str, FileState]  # of every covered file, link and folder
    not_covered: frozenset[str]  # paths that were there, but whose contents are not known
    is_whole: bool


def is_whole(store: Store, point: int) -> bool:
    """False if the user's changes were not logged yet, as in format 1, or have been pruned."""
    start = baseline.whole_from(store)
    return start is not None and point >= start


def tree_at(store: Store, point: int) -> Tree:
    with store.read():
        states = baseline.logged_states(store) | _found_after(store, point)
        whole = is_whole(store, point)
    present = {
        path: state
        for path, state in states.items()
        if state.kind is not Kind.ABSENT and not _closed_above(path, states.get)
    }
    not_covered = frozenset(path for path, state in present.items() if state.is_unread)
    return Tree({p: s for p, s in present.items() if p not in not_covered}, not_covered, whole)


def state_at(store: Store, point: int, path: str) -> FileState:
    """It `is_unread` if the path, or a folder above it, was not covered."""
    with store.read():
        return _Reader(store, point).state(path)


def changes_between(store: Store, one: int, other: int | None = None) -> list[Change]:
    """From the tree at `one` to that at `other`, which may be earlier. None is the last scan.

    It costs by the effects between them, not by the tree. A side that `is_unread` was not covered.
    """
    with store.read():
        first, last = (one, None) if other is None else sorted((one, other))
        assert first is not None
        found = _found_after(store, first, last)
        then, later = _Reader(store, first, found), _Reader(store, last)
        before, after = (then, later) if first == one else (later, then)
        changes = [Change(path, before.state(path), after.state(path)) for path in sorted(found)]
    return [change for change in changes if change.before != change.after]


def changes_since(store: Store, point: int) -> list[Change]:
    return _up_to_now(store, "operation > ?", point)


def changes_of_conversation(store: Store, conversation: int) -> list[Change]:
    own = """operation IN
        (SELECT o.id FROM turns t JOIN operations o ON o.turn = t.id WHERE conversation = ?)"""
    return _up_to_now(store, own, conversation)


def _up_to_now(store: Store, condition: str, parameter: int) -> list[Change]:
    """Each path from before the first effect that meets `condition`, to anyone's latest."""
    covered = "origin NOT IN ('recovery', 'uncovered')"
    rows = store.rows(
        f"""SELECT first.*, after_kind, after_hash, after_mode, after_linked FROM (
            SELECT path, {_FOUND} FROM effects INDEXED BY effects_by_operation
            WHERE {condition} AND {covered} GROUP BY path
        ) first JOIN effects ON effects.id = (
            SELECT id FROM effects WHERE path = first.path AND {covered}
            ORDER BY operation DESC LIMIT 1)""",
        parameter,
    )
    return [Change(os.fsdecode(r[0]), state_from(r[1:5]), state_from(r[6:])) for r in rows]


def _found_after(store: Store, first: int, last: int | None = None) -> dict[str, FileState]:
    """Each path that has changed since `first`, as it was then."""
    rows = store.rows(
        f"""SELECT path, {_FOUND} FROM effects INDEXED BY effects_by_operation
        WHERE operation > ? AND operation <= coalesce(?, 1e18) AND {_HAPPENED} GROUP BY path""",
        *(first, last),
    )
    return {os.fsdecode(row[0]): _state(row[1:5]) for row in rows}


def _state(columns: Row) -> FileState:
    state = state_from(columns)
    return NOT_COVERED if state.is_unread else state


def _closed_above(path: str, state_of: Callable[[str], FileState | None]) -> FileState | None:
    """What stands above `path` in place of a covered folder."""
    states: Iterable[FileState | None] = map(state_of, ancestors(path))
    return next((s for s in states if s and s.kind not in (Kind.FOLDER, Kind.ABSENT)), None)


class _Reader:
    """Single paths of one tree."""

    def __init__(
        self, store: Store, point: int | None, known: Mapping[str, FileState] | None = None
    ) -> None:
        self._store, self._point, self._known = store, point, dict(known or {})

    def state(self, path: str) -> FileState:
        if above := _closed_above(path, self._logged):
            return NOT_COVERED if above.is_unread else ABSENT
        return self._logged(path)

    def _logged(self, path: str) -> FileState:
        if path not in self._known:
            self._known[path] = self._found_later(path) or baseline.entry(self._store, path).logged
        return self._known[path]

    def _found_later(self, path: str) -> FileState | None:
        if self._point is None:
            return None
        sql = f"SELECT {_FOUND} FROM effects WHERE path = ? AND operation > ? AND {_HAPPENED}"
        (row,) = self._store.rows(sql, os.fsencode(path), self._point)
        return _state(row[:4]) if row[0] else None
