"""Keeping the store within its budgets by dropping the oldest turns whole."""

import contextlib
import time
from dataclasses import dataclass

from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.write.transaction import exclusive
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.disk import MEGABYTE

_DAY = 86_400


@dataclass(frozen=True, slots=True)
class Pruned:
    turns: int
    bytes_freed: int
    bytes_left: int


def size(store: Store) -> int:
    used = store.value("PRAGMA page_count") - store.value("PRAGMA freelist_count")
    return int(used * store.value("PRAGMA page_size"))


def prune_if_due(store: Store, budgets: Budgets) -> None:
    stamp = store.folder / "pruned"
    recently = stamp.exists() and stamp.stat().st_mtime > time.time() - _DAY
    if not recently or size(store) > budgets.store_mb * MEGABYTE:
        prune(store, budgets)
        stamp.touch(mode=0o600)


def prune(store: Store, budgets: Budgets) -> Pruned:
    """A conversation that is open in a running instance is never touched."""
    before = size(store)
    with exclusive(store), store.write():
        owners = store.rows("SELECT id, owner FROM conversations")
        idle = {conversation for conversation, owner in owners if not store.is_alive(owner)}
        # Writes made through the library have no turn, and age out one by one.
        droppable = sorted(
            [
                (started, "turns", turn)
                for turn, conversation, started in store.rows(
                    "SELECT id, conversation, started FROM turns"
                )
                if conversation in idle
            ]
            + store.rows("SELECT made, 'operations', id FROM operations WHERE turn IS NULL")
        )
        oldest_kept = time.time() - budgets.keep_days * _DAY
        count = sum(made < oldest_kept for made, _, _ in droppable)
        dropped = 0
        while True:
            for _, table, number in droppable[dropped:count]:
                store.rows(f"DELETE FROM {table} WHERE id = ?", number)
            store.rows(
                f"""DELETE FROM blobs WHERE hash NOT IN
                (SELECT hash FROM ({blobs.REFERENCED}) WHERE hash NOT NULL)"""
            )
            dropped = count
            if dropped == len(droppable) or size(store) <= budgets.store_mb * MEGABYTE:
                break
            count += max(1, (len(droppable) - dropped) // 20)
        store.many(
            """DELETE FROM conversations WHERE id = ?1
            AND NOT EXISTS (SELECT 1 FROM turns WHERE conversation = ?1)""",
            [(conversation,) for conversation in idle],
        )
    store.script("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")
    _forget_dead_owners(store)
    turns = sum(table == "turns" for _, table, _ in droppable[:dropped])
    return Pruned(turns, max(0, before - size(store)), size(store))


def _forget_dead_owners(store: Store) -> None:
    for file in (store.folder / "owners").iterdir():
        with contextlib.suppress(OSError):
            # A new owner's file exists for a moment before it is locked.
            if file.stat().st_mtime < time.time() - 60 and not store.is_alive(file.name):
                file.unlink()
