"""Appending to the log of calls and operations. Nothing here rewrites an effect."""

import os
import time
from collections.abc import Callable, Iterable, Sequence

from tui_agent.history.log import git_moves
from tui_agent.history.log.records import (
    Mark,
    OperationKind,
    Origin,
    Reversibility,
    Status,
    Uncovered,
)
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store, state_columns
from tui_agent.printable import encodable
from tui_agent.text.diff import line_counts
from tui_agent.workspace.replace import Change


def begin_call(
    store: Store,
    turn: int,
    tool: str,
    arguments: str,
    summary: str,
    reversibility: Reversibility,
    parent: int | None = None,
) -> int:
    return store.insert(
        "calls",
        turn=turn,
        tool=encodable(tool),
        arguments=encodable(arguments),
        summary=encodable(summary),
        status=Status.RUNNING,
        reversibility=reversibility,
        owner=store.owner,
        parent=parent,
        started=time.time(),
    )


def end_call(store: Store, call: int, *, succeeded: bool, whole_output: str | None = None) -> None:
    with store.write():
        output = (
            None if whole_output is None else blobs.put(store, encodable(whole_output).encode())
        )
        status = Status.SUCCEEDED if succeeded else Status.FAILED
        store.rows(
            """UPDATE calls SET status = ?, owner = NULL, output = ?, ended = ?, effect_cursor = ?
            WHERE id = ?""",
            *(status, output, time.time(), last_operation(store), call),
        )


def fail_abandoned_calls(store: Store) -> None:
    for (owner,) in store.rows("SELECT DISTINCT owner FROM calls WHERE owner NOT NULL"):
        if not store.is_alive(owner):
            store.rows(
                "UPDATE calls SET status = ?, owner = NULL WHERE owner = ?", Status.FAILED, owner
            )


def whole_output(store: Store, call: int) -> str | None:
    output = store.value("SELECT output FROM calls WHERE id = ?", call)
    return blobs.get(store, output).decode() if output else None


def note_uncovered(store: Store, call: int, uncovered: Iterable[Uncovered]) -> None:
    uncovered = list(uncovered)
    store.many(
        "INSERT OR REPLACE INTO uncovered VALUES (?, ?, ?)",
        [(call, os.fsencode(each.path), encodable(each.reason)) for each in uncovered],
    )
    consumed = [(each.path, each.became) for each in uncovered if each.became is not None]
    store.many(
        "INSERT OR REPLACE INTO consumed VALUES (?, ?, ?)",
        [(call, os.fsencode(path), os.fsencode(became)) for path, became in consumed],
    )


def append_operation(
    store: Store,
    kind: OperationKind,
    changes: Sequence[Change],
    origin: Origin,
    *,
    content: Callable[[str | None], bytes] | None = None,
    marks: Sequence[Mark] = (),
    title: str = "",
    call: int | None = None,
    **columns: int | None,
) -> int:
    """Call inside a write. Lines are counted when `content` is given."""
    if call is not None and "turn" not in columns:
        columns["turn"] = store.value("SELECT turn FROM calls WHERE id = ?", call)
    operation = store.insert(
        "operations", kind=kind, title=title, made=time.time(), call=call, **columns
    )
    add_effects(store, operation, changes, origin, content)
    store.many(
        "INSERT INTO marks VALUES (?, ?, ?, ?)",
        [(mark.effect, operation, mark.previous.value, mark.standing.value) for mark in marks],
    )
    if changes and origin in (Origin.TOOL, Origin.TAKE_BACK):
        git_moves.note_write(store, operation, (change.path for change in changes))
    return operation


def add_effects(
    store: Store,
    operation: int,
    changes: Sequence[Change],
    origin: Origin,
    content: Callable[[str | None], bytes] | None = None,
) -> None:
    store.many(
        "INSERT INTO effects VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                *(operation, os.fsencode(change.path), origin.value),
                *state_columns(change.before),
                *state_columns(change.after),
                *(_count_lines(change, content) if content else (0, 0)),
            )
            for change in changes
        ],
    )


def _count_lines(change: Change, content: Callable[[str | None], bytes]) -> tuple[int, int]:
    try:
        return line_counts(content(change.before.hash), content(change.after.hash))
    except blobs.BlobError:
        return 0, 0  # the change is still worth recording; an undo will name the damage


def last_operation(store: Store) -> int:
    """The point that stands for now."""
    return int(store.value("SELECT coalesce(max(id), 0) FROM operations"))
