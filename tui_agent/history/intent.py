"""The write in progress: declared before any file changes, and rolled back unless it ends."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from tui_agent.history import blobs, journal
from tui_agent.history.records import OperationKind, Origin
from tui_agent.history.store import Store, state_columns, state_from
from tui_agent.printable import counted
from tui_agent.workspace.disk import Disk, Reading
from tui_agent.workspace.fit import fit_to_tree
from tui_agent.workspace.replace import Change, replace_all, temporaries_for
from tui_agent.workspace.state import Kind, short


def declare(store: Store, disk: Disk, changes: Sequence[Change]) -> dict[str, str]:
    """Call inside a durable write. Returns the temporary file to use for each path."""
    temporaries = temporaries_for(changes, disk)
    store.many(
        "INSERT INTO intent VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (
                os.fsencode(change.path),
                os.fsencode(temporaries.get(change.path, "")),
                *state_columns(change.before),
                *state_columns(change.after),
            )
            for change in changes
        ],
    )
    return temporaries


def clear(store: Store) -> None:
    store.rows("DELETE FROM intent")


def take_reports(store: Store) -> list[str]:
    """What recovery has done that nobody has been told."""
    if not store.value("SELECT 1 FROM reports"):
        return []
    with store.write():
        reports = [text for (text,) in store.rows("SELECT text FROM reports")]
        store.rows("DELETE FROM reports")
    return reports


def roll_back(store: Store, *, after_crash: bool) -> None:
    """Call under the lock. It can be cut short and run again any number of times."""
    rows = store.rows("SELECT * FROM intent")
    if not rows:
        return
    disk = Disk(store.workspace.root)
    for row in rows:
        if row[1] and disk.status(temporary := os.fsdecode(row[1])):
            os.unlink(disk.absolute(temporary))
    wanted, reports = [], []
    for row in rows:
        meant = Change(os.fsdecode(row[0]), state_from(row[2:6]), state_from(row[6:10]))
        found = disk.read(meant.path)
        if found.state == meant.before:
            continue
        if _is_torn(store, meant, found):
            reports.append(_keep_torn(store, meant, found))
        elif not _is_our_doing(meant, found):
            if after_crash:
                old = f" It was {short(meant.before.hash)} before." if meant.before.hash else ""
                reports.append(f"{meant.path} has changed since then, and was left as it is.{old}")
            continue
        wanted.append(Change(meant.path, found.state, meant.before))
    changes, left = fit_to_tree(disk, wanted)
    reports += [f"{path} was left as it is: {reason}." for path, reason in left.items()]
    temporaries = temporaries_for(changes, disk)
    with store.write(durable=True):
        store.many(
            "UPDATE intent SET temporary = ? WHERE path = ?",
            [(os.fsencode(name), os.fsencode(path)) for path, name in temporaries.items()],
        )
    replace_all(disk, changes, temporaries, lambda key: blobs.get(store, key), lambda _: None)
    if after_crash:
        reports.insert(0, f"An unfinished write to {counted(len(rows), 'path')} was rolled back.")
    with store.write(durable=True):
        safe = [(report.encode(errors="replace").decode(),) for report in reports]
        store.many("INSERT INTO reports VALUES (?)", safe)
        clear(store)


def _is_our_doing(meant: Change, found: Reading) -> bool:
    """Whether the path is in a state that the write, or its rollback, passes through."""
    sides = (meant.before, meant.after)
    if found.state.kind is Kind.ABSENT:
        return meant.removes_first or Change("", meant.after, meant.before).removes_first
    if found.state.kind is Kind.FOLDER or meant.in_place:  # the mode is set separately
        return any(map(found.state.same_content, sides))
    return found.state == meant.after


def _is_torn(store: Store, meant: Change, found: Reading) -> bool:
    """A write in place that was cut short leaves each byte either old or new."""
    hashes = (meant.before.hash, meant.after.hash)
    if not (meant.in_place and found.state.hard_linked) or found.state.hash in hashes:
        return False
    old, new = (blobs.get(store, each) for each in hashes)
    if not min(len(old), len(new)) <= len(found.data) <= max(len(old), len(new)):
        return False
    return all(byte in (None, *either) for byte, *either in zip_longest(found.data, old, new))


def _keep_torn(store: Store, meant: Change, found: Reading) -> str:
    with store.write(durable=True):
        blobs.put(store, found.data)
        change = replace(meant, before=found.state, after=meant.before)
        journal.append_operation(store, OperationKind.RECOVERY, [change], Origin.TAKE_BACK)
    return f"{meant.path} was half written. That state is stored as {short(found.state.hash)}."
