"""The last known state of every path, against which changes are found.

Past trees are read backwards from it, so whoever changes what an entry has `logged` must log
an effect in the same write: `Blame` does, under the right author.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tui_agent.history.log import journal
from tui_agent.history.log.records import OperationKind, Origin, Reversibility, Uncovered
from tui_agent.history.store.database import Row, Store, state_columns, state_from
from tui_agent.text.versions import ABSENT, FileState, Kind
from tui_agent.workspace.disk import Reading, changed_before, signature
from tui_agent.workspace.evidence import Evidence
from tui_agent.workspace.replace import Change

# How the log has a file or folder whose contents are not stored.
NOT_COVERED = FileState(Kind.FILE)


@dataclass(frozen=True, slots=True)
class Entry:
    state: FileState
    size: int = 0  # of what is stored
    signature: str | None = None
    uncovered: str | None = None

    @property
    def is_skipped_folder(self) -> bool:
        return self.uncovered is not None and self.state.kind is Kind.FOLDER

    @property
    def logged(self) -> FileState:
        return NOT_COVERED if self.uncovered else self.state

    @classmethod
    def of(cls, reading: Reading, read_at_ns: int, uncovered: str | None = None) -> "Entry":
        if reading.status is None:
            return NOTHING
        # A file as recent as this look could change again and keep its signature.
        trusted = uncovered or changed_before(reading.status, read_at_ns)
        known_by = signature(reading.status) if trusted else None
        return cls(reading.state, len(reading.data), known_by, uncovered)


NOTHING = Entry(ABSENT)


def _entry(row: Row) -> Entry:
    return Entry(state_from(row[1:5]), *row[5:])


def entry(store: Store, path: str) -> Entry:
    rows = store.rows("SELECT * FROM baseline WHERE path = ?", os.fsencode(path))
    return _entry(rows[0]) if rows else NOTHING


def logged_states(store: Store) -> dict[str, FileState]:
    rows = store.rows("SELECT path, kind, hash, mode, linked, uncovered FROM baseline")
    return {os.fsdecode(r[0]): NOT_COVERED if r[5] else state_from(r[1:5]) for r in rows}


def signatures_under(store: Store, top: str) -> dict[str, str | None]:
    """Of `top` and all under it. None marks a path that needs a closer look."""
    sql = "SELECT path, CASE WHEN uncovered IS NULL THEN signature END FROM baseline"
    name = os.fsencode(top)
    if top:  # "0" is the byte after "/"
        sql += " WHERE path = ? OR path BETWEEN ? AND ? AND path != ?"
    rows = store.rows(sql, *((name, name + b"/", name + b"0", name + b"0") if top else ()))
    return {os.fsdecode(path): known_by for path, known_by in rows}


def hard_linked_paths(store: Store) -> list[str]:
    return [os.fsdecode(path) for (path,) in store.rows("SELECT path FROM baseline WHERE linked")]


def save(store: Store, entries: Mapping[str, Entry]) -> None:
    gone, present = [], []
    for path, each in entries.items():
        if each.state.kind is Kind.ABSENT:
            gone.append((os.fsencode(path),))
        else:
            details = (each.size, each.signature, each.uncovered)
            present.append((os.fsencode(path), *state_columns(each.state), *details))
    store.many("DELETE FROM baseline WHERE path = ?", gone)
    store.many("INSERT OR REPLACE INTO baseline VALUES (?, ?, ?, ?, ?, ?, ?, ?)", present)


def stored_bytes(store: Store) -> int:
    return int(store.value("SELECT total(size) FROM baseline"))


def left_out(store: Store) -> dict[str, tuple[int, str]]:
    """The files whose bytes are not stored, each with its size and the reason."""
    sql = """SELECT path, CAST(signature AS INTEGER), uncovered FROM baseline
        WHERE uncovered NOT NULL AND kind = 'file'"""
    return {os.fsdecode(path): (size, reason) for path, size, reason in store.rows(sql)}


def largest(store: Store, above: int) -> list[tuple[str, int]]:
    """The stored files that would give way first, with their sizes."""
    sql = "SELECT path, size FROM baseline WHERE size > ? AND kind = 'file' ORDER BY size DESC"
    return [(os.fsdecode(path), size) for path, size in store.rows(sql, above)]


def begin_observing(store: Store, call: int) -> None:
    with store.write(durable=True):  # which also makes the baseline durable before it matters
        sql = "UPDATE calls SET observing_since = ? WHERE id = ?"
        store.rows(sql, time.time_ns(), call)


def end_observing(store: Store, calls: Iterable[int]) -> None:
    with store.write(durable=True):
        store.many("UPDATE calls SET observing_since = NULL WHERE id = ?", [(c,) for c in calls])


def give_up_on(store: Store, calls: Sequence[int], reason: str) -> None:
    """Say on each call's record that its changes are unknown."""
    with store.write(durable=True):
        for call in calls:
            sql = "UPDATE calls SET reversibility = ? WHERE id = ?"
            store.rows(sql, Reversibility.IRREVERSIBLE, call)
            note = Uncovered("", f"a command's changes were not recorded, as {reason}")
            journal.note_uncovered(store, call, [note])
        end_observing(store, calls)


def open_commands(store: Store) -> list[Row]:
    """Each call whose changes are still to be recorded, since when, and its owner."""
    return store.rows(
        "SELECT id, observing_since, owner FROM calls WHERE observing_since NOT NULL ORDER BY id"
    )


def abandoned_commands(store: Store) -> list[int]:
    """Calls that ended, by a crash or a fault, before their changes were recorded."""
    ended = [call for call, _, owner in open_commands(store) if not store.is_alive(owner)]
    with Evidence(store.folder, store.workspace.root) as evidence:
        if ended:
            evidence.accounts([])
        jobs = {*evidence.vouched} - {*evidence.cut_short}
        return [call for call in ended if call not in jobs]


def departed_hashes(store: Store) -> list[str]:
    """What open commands are on record as replacing, as by a scan that a crash cut short."""
    sql = """SELECT before_hash FROM calls
        CROSS JOIN operations o ON o.turn = calls.turn AND o.call = calls.id
        CROSS JOIN effects ON operation = o.id
        WHERE observing_since NOT NULL AND before_hash NOT NULL"""
    return [content_hash for (content_hash,) in store.rows(sql)]


def whole_from(store: Store) -> int | None:
    """The first point whose tree is known whole. None until a first scan has ended."""
    point: int | None = store.value("SELECT whole_from FROM trees")
    return point


def _awaiting_scan(store: Store) -> int | None:
    """The operation of a running turn's checkpoint that no scan has followed yet."""
    sql = """SELECT awaiting_scan, owner FROM conversations
        WHERE awaiting_scan NOT NULL AND busy ORDER BY awaiting_scan DESC"""
    return next((point for point, owner in store.rows(sql) if store.is_alive(owner)), None)


def point_of_scan(store: Store) -> int:
    """The point whose tree a scan that starts now will find."""
    return _awaiting_scan(store) or journal.last_operation(store)


def end_scan(store: Store, whole_at: int | None = None) -> None:
    """The baseline has caught up. `whole_at` is the `point_of_scan` of a whole walk."""
    if store.value("SELECT 1 FROM conversations WHERE awaiting_scan NOT NULL"):
        store.rows("UPDATE conversations SET awaiting_scan = NULL WHERE awaiting_scan NOT NULL")
    if whole_at is not None and whole_from(store) is None:
        store.rows("UPDATE trees SET whole_from = coalesce(whole_from, ?)", whole_at)


def log_outside(
    store: Store, changes: Sequence[Change], origin: Origin, call: int | None = None
) -> None:
    """Log changes that are no part of any turn. `call` is the command that made them, if one did.

    A request does not wait for a scan, so the first one after a checkpoint reports for it.
    """
    changes = [change for change in changes if change.before != change.after]
    if changes and whole_from(store) is None:  # new to us, which need not be new
        changes = [change for change in changes if change.before != ABSENT]
    if changes and call is None and (checkpoint := _awaiting_scan(store)):
        sql = "SELECT 1 FROM effects WHERE path = ? AND operation >= ?"
        later = {c.path for c in changes if store.value(sql, os.fsencode(c.path), checkpoint)}
        journal.add_effects(store, checkpoint, [c for c in changes if c.path not in later], origin)
        changes = [change for change in changes if change.path in later]
    if changes:
        kind = OperationKind.OUTSIDE
        journal.append_operation(store, kind, changes, origin, call=call, turn=None)
