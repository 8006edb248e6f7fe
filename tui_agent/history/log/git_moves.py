"""Where each repository stood around the calls and take-backs that touched it."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from tui_agent.history.store.database import Store
from tui_agent.workspace.git import Position, Repository
from tui_agent.workspace.paths import ancestors, find_root, parent

_Positions = dict[str, Position | None]


@dataclass(frozen=True, slots=True)
class GitMove:
    call: int | None  # None for a take-back
    repository: str  # the folder that holds `.git`; "" is the one that the workspace is in
    before: Position | None
    after: Position | None


def repository_at(store: Store, folder: str) -> Repository:
    root = store.workspace.root
    return Repository(root / folder if folder else find_root(root))


def _positions(store: Store, folders: Iterable[str]) -> _Positions:
    return {folder: repository_at(store, folder).position() for folder in folders}


def _folders_above(paths: Iterable[str]) -> set[str]:
    nearest = {parent(path) for path in paths}
    return {each for folder in nearest for each in ("", folder, *ancestors(folder))}


def _known_repositories(store: Store) -> set[str]:
    rows = store.rows("SELECT path FROM baseline WHERE substr(path, -4) = x'2e676974'")
    paths = (os.fsdecode(path) for (path,) in rows)
    return {"", *(parent(path) for path in paths if path.endswith("/.git"))}


@contextlib.contextmanager
def around(store: Store, call: int, *, leaves_git: bool = False) -> Iterator[None]:
    """The baseline must be up to date at both ends, as it names the nested repositories.

    A call that `leaves_git` moves none that exists, so whatever moves meanwhile is the user's.
    """
    before = _positions(store, _known_repositories(store))
    fixed = {at: position for at, position in before.items() if position and leaves_git}
    movable = [at for at in before if before[at] and at not in fixed]
    branches = {at: repository_at(store, at).branches() for at in movable}
    try:
        yield
    finally:
        after = _positions(store, (_known_repositories(store) | before.keys()) - fixed.keys())
        after |= fixed
        for at, old in branches.items():
            if (then := before[at]) and (now := after[at]):
                new = repository_at(store, at).branches()
                changed = sorted({name for name, _ in old.items() ^ new.items()})
                before[at] = replace(then, branches={name: old.get(name, "") for name in changed})
                after[at] = replace(now, branches={name: new.get(name, "") for name in changed})
        if any(before.values()) or any(after.values()):
            turn = store.value("SELECT turn FROM calls WHERE id = ?", call)
            sql = """SELECT path FROM operations o JOIN effects ON operation = o.id
                WHERE o.turn = ? AND o.call = ?"""
            written = _folders_above(os.fsdecode(path) for (path,) in store.rows(sql, turn, call))
            touched = {at: to for at, to in after.items() if at in written or to != before.get(at)}
            _append(store, turn, call, before, touched)


def note_write(store: Store, operation: int, paths: Iterable[str]) -> None:
    turn, call = store.rows("SELECT turn, call FROM operations WHERE id = ?", operation)[0]
    if turn is not None:
        root = store.workspace.root
        tops = [at for at in _folders_above(paths) if not at or os.path.lexists(root / at / ".git")]
        now = _positions(store, tops)
        _append(store, turn, call, now, now)


def _append(
    store: Store, turn: int, call: int | None, before: _Positions, after: _Positions
) -> None:
    store.many(
        """INSERT INTO git_moves VALUES
        (NULL, ?, ?, (SELECT coalesce(max(id), 0) FROM operations), ?, ?, ?)""",
        [
            (turn, call, os.fsencode(folder), *map(msgspec.json.encode, (before.get(folder), now)))
            for folder, now in sorted(after.items())
            if now or before.get(folder)
        ],
    )


def taken_back_by(store: Store, operation: int) -> list[GitMove]:
    """Those of the calls whose effects an undo, revert or rewind took out."""
    sql = """SELECT DISTINCT call FROM marks m JOIN effects e ON e.id = m.effect
        JOIN operations o ON o.id = e.operation WHERE m.operation = ? AND standing = 'undone'"""
    return of(store, [call for (call,) in store.rows(sql, operation) if call], [])


def of(store: Store, calls: Sequence[int], take_backs: Sequence[int]) -> list[GitMove]:
    """Oldest first."""
    sql = """WITH c AS (SELECT value FROM json_each(?)), o AS (SELECT value FROM json_each(?))
        SELECT call, repository, before, after FROM git_moves
        WHERE turn IN (SELECT turn FROM calls WHERE id IN c
            UNION SELECT turn FROM operations WHERE id IN o)
        AND (call IN c OR call IS NULL AND operation IN o) ORDER BY id"""
    decode = msgspec.json.Decoder(Position | None).decode
    return [
        GitMove(call, os.fsdecode(folder), decode(before), decode(after))
        for call, folder, before, after in store.rows(sql, str([*calls]), str([*take_backs]))
    ]
