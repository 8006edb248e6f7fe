"""A write's intent, declared before any file changes, and its rollback if it does not end.

A rollback can be cut short and run again any number of times.
"""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import journal
from tui_agent.history.log.records import OperationKind, Origin
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store, StoreError, state_columns, state_from
from tui_agent.printable import counted, encodable
from tui_agent.text.versions import Kind, short
from tui_agent.workspace.disk import Disk, Reading, signature
from tui_agent.workspace.replace import (
    Change,
    Overtaken,
    fit_to_tree,
    replace_all,
    temporary_places,
)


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


# These are worth waiting out. Any other failure may be for ever, and must not block all writes.
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class RollbackWaits(TuiAgentError):
    def __init__(self, store: Store, cause: OSError) -> None:
        super().__init__(
            f"An unfinished write in {store.workspace.root} cannot be rolled back yet: "
            f"{cause.strerror}. Once that is mended, the next tui-agent command will do it."
        )


def roll_back_dead_write(store: Store) -> None:
    """Call on taking the lock: any write declared by then is one that nobody will finish."""
    meant, temporaries = declared(store)
    if meant:
        rollback = _Rollback(store, meant, temporaries, after_crash=True)
        rollback.restore_files()
        rollback.finish()


def roll_back_own_write(store: Store) -> str:
    """Call under the lock. Returns a sentence on how the files stand."""
    try:
        rollback = _Rollback(store, *declared(store), after_crash=False)
        rollback.restore_files()
    except TuiAgentError:
        return "The files will be put back by the next tui-agent command."
    with contextlib.suppress(StoreError):  # the next command finds the files right, and ends it
        rollback.finish()
    return " ".join(rollback.remarks()) or "No file was changed."


class _Rollback:
    """Files go back without a write to the store, whose full disk may be why we are here."""

    def __init__(
        self,
        store: Store,
        meant: Sequence[Change],
        temporaries: Mapping[str, str],
        *,
        after_crash: bool,
    ) -> None:
        self._store, self._meant, self._temporaries = store, meant, temporaries
        self._after_crash = after_crash
        self._left: dict[str, str] = {}  # why each path is not as it was

    def restore_files(self) -> None:
        if not self._attempt(self._meant):
            # One path must not hold up the rest. Twice, as a folder may be in its children's way.
            for change in [*reversed(self._meant)] * 2:
                self._attempt([change])
        Disk(self._store.workspace.root)  # raises if paths only seemed absent, as it had moved

    def remarks(self) -> list[str]:
        return [
            f"{change.path} was left as it is: {self._left[change.path]}."
            + (f" {_how_to_see(change.before.hash)} as it was." if change.before.hash else "")
            for change in self._meant
            if change.path in self._left
        ]

    def finish(self) -> None:
        reports = self.remarks()
        if self._after_crash:
            paths = counted(len(self._meant), "path")
            reports.insert(0, f"An unfinished write to {paths} was rolled back.")
        with self._store.write(durable=True):
            if left := [change for change in self._meant if change.path in self._left]:
                self._log(left)
            report(self._store, reports)
            clear(self._store)

    def _attempt(self, meant: Sequence[Change]) -> bool:
        """False if a lasting failure stopped it."""
        for change in meant:
            self._left.pop(change.path, None)
        with self._failing_as(meant):
            self._sweep(meant)
            self._restore(meant)
            return True
        with self._failing_as(meant):
            self._sweep(meant)
        return False

    @contextlib.contextmanager
    def _failing_as(self, meant: Sequence[Change]) -> Iterator[None]:
        try:
            yield
        except (OSError, Overtaken, blobs.BlobError) as error:
            if isinstance(error, OSError) and error.errno in _PASSING:
                with contextlib.suppress(OSError):
                    self._sweep(meant)
                raise RollbackWaits(self._store, error) from error
            reason = (error.strerror if isinstance(error, OSError) else None) or str(error)
            self._left |= {change.path: reason.rstrip(".") for change in meant}

    def _sweep(self, meant: Sequence[Change]) -> None:
        disk = Disk(self._store.workspace.root)
        for change in meant:
            for place in temporary_places(change.path, self._temporaries[change.path]):
                found = disk.read(place)
                if found.state.hash:
                    if not self._is_start_of_a_side(change, found):
                        self._keep(change, found, "was saved by someone else during a write")
                    os.unlink(disk.absolute(place))
                elif found.status:
                    moved = f"What someone else put at {change.path} is now at {place}."
                    report(self._store, [moved])

    def _restore(self, meant: Sequence[Change]) -> None:
        disk = Disk(self._store.workspace.root)
        wanted, signatures = [], {}
        for change in meant:
            found = disk.read(change.path)
            if found.state == change.before:
                continue
            if self._is_torn(change, found):
                # Either way, it could be someone's edit that only looks torn.
                if self._after_crash or not found.state.hard_linked:
                    self._keep(change, found, "was half written")
            elif not _is_our_doing(change, found):
                if self._after_crash:
                    self._left[change.path] = "it has changed since then"
                continue
            wanted.append(Change(change.path, found.state, change.before))
            signatures[change.path] = signature(found.status)
        changes, left = fit_to_tree(disk, wanted)
        self._left |= left
        replace_all(disk, changes, self._temporaries, self._content, signatures)

    def _content(self, content_hash: str | None) -> bytes:
        return blobs.get(self._store, content_hash)

    def _is_start_of_a_side(self, meant: Change, found: Reading) -> bool:
        hashes = (meant.before.hash, meant.after.hash)
        with contextlib.suppress(blobs.BlobError):
            return any(self._content(each).startswith(found.data) for each in hashes)
        return False

    def _is_torn(self, meant: Change, found: Reading) -> bool:
        """A write in place that was cut short leaves each byte either old or new."""
        hashes = (meant.before.hash, meant.after.hash)
        if not meant.in_place or found.state.hash in (None, *hashes):
            return False
        parts_a_name = any(each.before.hard_linked and not each.in_place for each in self._meant)
        if not (found.state.hard_linked or parts_a_name):
            return False  # an editor has put another file in its place
        old, new = map(self._content, hashes)
        if not min(len(old), len(new)) <= len(found.data) <= max(len(old), len(new)):
            return False
        return all(byte in (None, *either) for byte, *either in zip_longest(found.data, old, new))

    def _keep(self, meant: Change, found: Reading, what_happened: str) -> None:
        with self._store.write(durable=True):
            stored = blobs.put(self._store, found.data)
            self._log([Change(meant.path, found.state, meant.before)])
            told = f"{meant.path} {what_happened}. {_how_to_see(stored)} in that state."
            report(self._store, [told])

    def _log(self, changes: Sequence[Change]) -> None:
        """Which keeps the versions that a report names from being pruned."""
        journal.append_operation(self._store, OperationKind.RECOVERY, changes, Origin.RECOVERY)


def _how_to_see(content_hash: str) -> str:
    return f"`tui-agent show {short(content_hash)}` prints it"


def _is_our_doing(meant: Change, found: Reading) -> bool:
    """Whether the path is in a state that the write, or its rollback, passes through."""
    sides = (meant.before, meant.after)
    if found.state.kind is Kind.ABSENT:
        return meant.removes_first or Change("", meant.after, meant.before).removes_first
    if found.state.kind is Kind.FOLDER or meant.in_place:  # the mode is set separately
        return any(map(found.state.same_content, sides))
    return found.state == meant.after
