"""The write in progress, declared before any file changes, and what became of an unfinished one."""

import os
from collections.abc import Iterable, Sequence

from tui_agent.history.store import Store, state_columns, state_from
from tui_agent.printable import encodable
from tui_agent.workspace.replace import Change


def declare(store: Store, changes: Sequence[Change]) -> dict[str, str]:
    """Call inside a durable write. Returns the name of each path's temporary file."""
    token = os.urandom(4).hex()
    names = {each.path: f".tui-agent-{token}-{number}.tmp" for number, each in enumerate(changes)}
    store.many(
        "INSERT INTO intent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                os.fsencode(change.path),
                os.fsencode(names[change.path]),
                *state_columns(change.before),
                *state_columns(change.after),
            )
            for change in changes
        ],
    )
    return names


def declared(store: Store) -> tuple[list[Change], dict[str, str]]:
    """What `declare` was given, parents first, and what it returned."""
    rows = store.rows("SELECT * FROM intent ORDER BY path")
    changes = [Change(os.fsdecode(r[0]), state_from(r[2:6]), state_from(r[6:10])) for r in rows]
    return changes, {os.fsdecode(row[0]): os.fsdecode(row[1]) for row in rows}


def clear(store: Store) -> None:
    store.rows("DELETE FROM intent")


def report(store: Store, texts: Iterable[str]) -> None:
    store.many(
        "INSERT INTO reports SELECT ?1 WHERE ?1 NOT IN (SELECT text FROM reports)",
        [(encodable(text),) for text in texts],
    )


def take_reports(store: Store) -> list[str]:
    """What recovery has done that nobody has been told."""
    if not store.value("SELECT 1 FROM reports"):
        return []
    with store.write():
        reports = [text for (text,) in store.rows("SELECT text FROM reports")]
        store.rows("DELETE FROM reports")
    return reports
