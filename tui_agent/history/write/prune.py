"""Keeping the store within its budgets by dropping the oldest turns whole."""

import contextlib
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tui_agent.history.store import blobs, projects
from tui_agent.history.store.database import Store
from tui_agent.history.write import recovery
from tui_agent.history.write.transaction import exclusive
from tui_agent.printable import counted, printable_line
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.disk import MEGABYTE

_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Pruned:
    turns: int
    bytes_freed: int
    bytes_left: int
    remarks: tuple[str, ...]  # what went and why, in sentences


class _Step(NamedTuple):
    """A turn, or an operation that has none, as a write made through the library."""

    point: int
    turn: int | None
    conversation: int | None
    last_stored: float


def stored_size(store: Store) -> int:
    used = store.value("PRAGMA page_count") - store.value("PRAGMA freelist_count")
    return int(used * store.value("PRAGMA page_size"))


def prune_if_due(store: Store, budgets: Budgets) -> None:
    """What it drops is reported to the user by whoever next takes the reports."""
    stamp = store.folder / "pruned"
    recently = stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < _DAY
    if not recently or stored_size(store) > budgets.store_mb * MEGABYTE:
        prune(store, budgets, report=True)
        stamp.touch(mode=0o600)


def prune(store: Store, budgets: Budgets, *, report: bool = False) -> Pruned:
    """It spares the newest turn, what was stored in the last day, and open conversations."""
    before = stored_size(store)
    now, keep = time.time(), budgets.keep_days * _DAY
    recent = min(keep, _DAY)
    with exclusive(store), store.write():
        owners = store.rows("SELECT id, owner FROM conversations")
        idle = {conversation for conversation, owner in owners if not store.is_alive(owner)}

        expired = list(_oldest(_steps(store, idle), now - keep, float("inf")))
        _drop(store, expired, idle, now - keep)

        # A time far ahead is from before the clock was set back, and is not recent.
        waiting = list(_oldest(_steps(store, idle), now - recent, now + _DAY))
        count = 0
        while stored_size(store) > budgets.store_mb * MEGABYTE:
            batch = waiting[count : count + max(1, (len(waiting) - count) // 20)]
            _drop(store, batch, idle, now - recent)
            count += len(batch)
            if count == len(waiting):
                break

        remarks = [
            *_remark(expired, f"which had passed keep_days ({budgets.keep_days:g})"),
            *_remark(waiting[:count], f"to stay within store_mb ({budgets.store_mb:g})"),
        ]
        recovery.report(store, remarks if report else ())
    store.script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")
    _forget_dead_owners(store)
    vanished = [
        f"Dropped the history of {printable_line(root)}, which is gone."
        if root
        else "Dropped the history of a project that has long been out of use."
        for root in projects.drop_vanished(store.folder.parent, keep)
    ]
    recovery.report(store, vanished if report else ())
    turns = sum(step.turn is not None for step in expired + waiting[:count])
    after = stored_size(store)
    return Pruned(turns, max(0, before - after), after, (*remarks, *vanished))


def _steps(store: Store, idle: set[int]) -> list[_Step]:
    """Those that may go at some age, in the order of the log."""
    # A take-back stores what it replaces, so it makes its turn young again.
    turns = store.rows(
        """SELECT (SELECT min(effect_cursor) FROM checkpoints WHERE turn = t.id), id, conversation,
            max(started,
                coalesce((SELECT max(made) FROM operations WHERE turn = t.id AND +call IS NULL), 0))
        FROM turns t WHERE id < (SELECT max(id) FROM turns) ORDER BY id"""
    )
    sql = (
        "SELECT conversation FROM calls JOIN turns t ON t.id = turn WHERE observing_since NOT NULL"
    )
    closed = idle - {conversation for (conversation,) in store.rows(sql)}
    others = store.rows(
        """SELECT id, NULL, NULL, made FROM operations
        WHERE turn IS NULL AND kind NOT IN ('outside', 'pruned')"""
    )
    steps = [_Step(*row) for row in turns if row[2] in closed] + [_Step(*row) for row in others]
    return sorted(steps, key=lambda step: step.point)


def _oldest(steps: Iterable[_Step], spared_from: float, spared_until: float) -> Iterator[_Step]:
    """Whatever the clock did, a conversation loses only its first turns."""
    stopped = set()
    for step in steps:
        if not (spared_from <= step.last_stored <= spared_until or step.conversation in stopped):
            yield step
        elif step.conversation is not None:
            stopped.add(step.conversation)


def _drop(store: Store, steps: Iterable[_Step], idle: set[int], older_than: float) -> None:
    disown = """UPDATE operations SET kind = 'pruned', title = '', turn = NULL, call = NULL,
        head_before = NULL, head_after = NULL WHERE"""
    for point, turn, conversation, _ in steps:
        if turn is None:
            store.rows(f"{disown} id = ?", point)
        else:
            store.rows(f"{disown} turn = ?", turn)
            store.rows("DELETE FROM usage WHERE conversation = ? AND turn = ?", conversation, turn)
            store.rows("DELETE FROM turns WHERE id = ?", turn)
    store.many(
        """DELETE FROM conversations WHERE id = ?1
        AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?1)""",
        [(conversation,) for conversation in idle],
    )
    _thin_out(store, older_than)
    blobs.drop_unused(store)


def _thin_out(store: Store, older_than: float) -> None:
    """Of the effects of pruned turns, and the user's old ones, keep those that a tree needs.

    A tree is read from the first effect on each path after its point.
    """
    loose = "(kind = 'pruned' OR kind = 'outside' AND made < ?)"
    sql = f"""SELECT effect_cursor FROM checkpoints
        UNION SELECT effect_cursor FROM calls WHERE effect_cursor NOT NULL
        UNION SELECT last_looked FROM conversations WHERE last_looked NOT NULL
        UNION SELECT coalesce(max(id), 0) FROM operations
        UNION SELECT id - side FROM operations, (SELECT 0 AS side UNION SELECT 1) WHERE NOT {loose}
        ORDER BY 1"""
    points = [point for (point,) in store.rows(sql, older_than)]
    sql = f"""SELECT e.id, origin, operation, coalesce((SELECT max(operation) FROM effects
            WHERE path = e.path AND operation < e.operation AND origin != 'recovery'), 0)
        FROM operations o CROSS JOIN effects e ON operation = o.id WHERE turn IS NULL AND {loose}"""
    unused = [
        (effect,)
        for effect, origin, operation, previous in store.rows(sql, older_than)
        if origin == "recovery" or bisect_left(points, previous) == bisect_left(points, operation)
    ]
    store.many("DELETE FROM effects WHERE id = ?", unused)
    store.rows(
        f"""DELETE FROM operations AS o WHERE turn IS NULL AND {loose}
        AND id < (SELECT max(id) FROM operations)
        AND id NOT IN (SELECT effect_cursor FROM checkpoints)
        AND NOT EXISTS (SELECT 1 FROM effects WHERE operation = o.id)
        AND NOT EXISTS (SELECT 1 FROM marks WHERE operation = o.id)""",
        older_than,
    )
    if unused:
        store.rows("UPDATE trees SET whole_from = max(whole_from, ?)", points[0])


def _remark(steps: Iterable[_Step], why: str) -> Iterator[str]:
    if turns := [step.turn for step in steps if step.turn is not None]:
        which = f"turn {turns[0]}"
        if len(turns) > 1:
            which = f"{counted(len(turns), 'turn')} ({min(turns)} to {max(turns)})"
        yield f"Dropped {which} from the history, {why}."


def _forget_dead_owners(store: Store) -> None:
    for file in (store.folder / "owners").iterdir():
        with contextlib.suppress(OSError):
            # A new owner's file exists for a moment before it is locked.
            if file.stat().st_mtime < time.time() - 60 and not store.is_alive(file.name):
                file.unlink()
