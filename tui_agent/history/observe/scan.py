"""Bringing the baseline up to date with the disk, and recording what differed."""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline
from tui_agent.history.log.baseline import NOTHING, Entry
from tui_agent.history.log.records import Origin, Uncovered
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.write.transaction import exclusive
from tui_agent.text.versions import Kind
from tui_agent.workspace.coverage import OWNED_BY_VERSION_CONTROL, Budgets, Survey
from tui_agent.workspace.disk import MEGABYTE, Reading, changed_before, signature
from tui_agent.workspace.paths import ancestors
from tui_agent.workspace.replace import Change


@dataclass(frozen=True, slots=True)
class Difference:
    path: str
    old: Entry
    new: Entry
    reading: Reading


class Blame:
    """Show it what left a path before what arrived at a new one, so that it can tell moves."""

    def __init__(self, departed_hashes: Iterable[str] = ()) -> None:
        self._departed_hashes: set[str | None] = set(departed_hashes)
        self._departed_unstored: set[str] = set()

    def sort(
        self, differences: Iterable[Difference], since_ns: int
    ) -> tuple[list[Change], list[Uncovered]]:
        changes, uncovered = [], []
        for each in differences:
            lost = self._why_lost(each, since_ns)
            if reason := lost or each.new.uncovered:
                uncovered.append(Uncovered(each.path, reason))
            if not lost and each.old.state != each.new.state:
                changes.append(Change(each.path, each.old.state, each.new.state))
        return changes, uncovered

    def _why_lost(self, difference: Difference, since_ns: int) -> str | None:
        """Why taking this change back would be wrong, if it would."""
        old, new, status = difference.old, difference.new, difference.reading.status
        if old.uncovered:
            self._departed_unstored.add(_identity(old.signature))
            return old.uncovered
        self._departed_hashes.add(old.state.hash)
        if old is not NOTHING or status is None:
            return None
        if new.uncovered or new.state.kind is Kind.FOLDER:
            return new.uncovered
        # Deleting what was only moved here would not put it back where it came from.
        came_with_its_folder = changed_before(status, since_ns)
        if (came_with_its_folder and new.state.hash not in self._departed_hashes) or (
            _identity(signature(status)) in self._departed_unstored
        ):
            return "moved here from a place that is not covered"
        return None


def _identity(known_by: str | None) -> str:
    """The part of a signature that a rename keeps."""
    return (known_by or "").rpartition(":")[0]


_BATCH_FILES = 400
_BATCH_BYTES = 8 * MEGABYTE


class TooManyFiles(TuiAgentError):
    pass


class _Priority(NamedTuple):
    """Old places come before new ones, so that moves are recognised; and small files before
    large, so that source code is within budget before data is."""

    present: bool
    unstored: bool
    size: int


class Scan:
    """One pass over some touched paths, each with all under it. "" is the whole workspace."""

    def __init__(
        self, store: Store, budgets: Budgets, stored_bytes: int, finishing: int | None = None
    ) -> None:
        self.stored_bytes = stored_bytes
        self.changed: list[str] = []
        self._store, self._budgets, self._finishing = store, budgets, finishing
        self._survey = Survey(store.workspace)
        self._touched: set[str] = set()
        self._skipped: dict[str, str] = {}
        self._was_or_is_skipped: dict[str, bool] = {}
        self._blame = Blame(baseline.departed_hashes(store))

    def run(
        self, touched: Collection[str], on_progress: Callable[[int, int], None] | None = None
    ) -> None:
        self._touched = set(touched)
        whole_at = baseline.point_of_scan(self._store) if "" in touched else None
        candidates = self._candidates(self._tops())
        paths = sorted(candidates, key=lambda path: (candidates[path], path))
        for path in paths:
            self._under_skipped(path)  # noted before the baseline changes
        done = 0
        for batch in _batches(paths, candidates):
            self._absorb(batch)
            done += len(batch)
            if on_progress:
                on_progress(done, len(paths))
        baseline.end_scan(self._store, whole_at)

    def _tops(self) -> set[str]:
        if "" in self._touched:
            return {""}
        tops = set()
        for path in list(self._touched):
            closed = [folder for folder in ancestors(path) if not self._is_plain_folder(folder)]
            tops.add(closed[-1] if closed else path)
        self._touched |= tops
        return {top for top in tops if not any(above in tops for above in ancestors(top))}

    def _is_plain_folder(self, folder: str) -> bool:
        return not self._is_skipped(folder) and self._survey.disk.is_folder(folder)

    def _is_skipped(self, folder: str) -> bool:
        if folder not in self._was_or_is_skipped:
            was = baseline.entry(self._store, folder)
            try:
                status = self._survey.disk.status(folder)
                now = status and self._survey.why_skipped(folder, status)
            except PermissionError:
                now = "not readable"
            self._was_or_is_skipped[folder] = bool(now) or was.is_skipped_folder
        return self._was_or_is_skipped[folder]

    def _under_skipped(self, path: str) -> bool:
        return any(map(self._is_skipped, ancestors(path)))

    def _candidates(self, tops: set[str]) -> dict[str, _Priority]:
        """Paths that may differ from the baseline."""
        candidates = {}
        seen = 0
        for top in tops:
            known = baseline.signatures_under(self._store, top)
            found: dict[str, os.stat_result | None] = {}
            for path, status, skipped in self._survey.walk(top):
                if (seen := seen + 1) > self._budgets.workspace_files:
                    limit = self._budgets.workspace_files
                    raise TooManyFiles(f"the workspace has more than {limit:,} files")
                if skipped:
                    self._skipped[path] = skipped
                if known.get(path) == signature(status) and path not in self._touched:
                    del known[path]
                else:
                    found[path] = status
            for path, now in (dict.fromkeys(known) | found).items():
                was = baseline.entry(self._store, path) if path in known else NOTHING
                file = now if now and stat.S_ISREG(now.st_mode) else None
                if top and (was.state.hard_linked or (file and file.st_nlink > 1)):
                    return self._candidates({""})  # its other names change with no event
                unstored = now is not None and was.state.hash is None
                size = file.st_size if file else 0
                candidates[path] = _Priority(now is not None, unstored, size)
        return candidates

    def _look(self, path: str) -> tuple[Reading, Entry]:
        if any(map(self._skipped.__contains__, ancestors(path))):
            return Reading(NOTHING.state), NOTHING
        reason = self._skipped.get(path)
        per_file = int(self._budgets.file_mb * MEGABYTE)
        room = int(self._budgets.workspace_mb * MEGABYTE) - self.stored_bytes
        if room < per_file:
            room += baseline.entry(self._store, path).size
        moment = time.time_ns()
        reading = self._survey.disk.read(path, -1 if reason else min(per_file, room))
        if reading.state.is_unread and reading.status and not reason:
            reason = _why_unread(reading.status, per_file, room)
        self.stored_bytes += len(reading.data)
        return reading, Entry.of(reading, moment, reason)

    def _absorb(self, paths: list[str]) -> None:
        # Reading and packing are the slow part, so they happen before the lock is taken.
        looks = {path: self._look(path) for path in paths}
        packed = {r.state.hash: blobs.pack(r.data) for r, _ in looks.values() if r.state.hash}
        with exclusive(self._store), self._store.write():
            self._survey = Survey(self._store.workspace)
            entries: dict[str, Entry] = {}
            differences = []
            unlogged = {}
            for path, (reading, new) in looks.items():
                old = baseline.entry(self._store, path)
                if self._is_stale(path, reading, old):
                    self.stored_bytes -= new.size
                    reading, new = self._look(path)
                    if reading.state.hash:
                        packed[reading.state.hash] = blobs.pack(reading.data)
                self.stored_bytes -= old.size
                if new != old or new.state.hard_linked != old.state.hard_linked:
                    entries[path] = new
                    unlogged[path] = Change(path, old.logged, new.logged)
                # A change of coverage is never a create or a delete.
                if not self._under_skipped(path) and self._differs(path, old, new):
                    differences.append(Difference(path, old, new, reading))
            blobs.put_packed(self._store, packed)
            baseline.save(self._store, entries)
            if running := baseline.suspect(self._store, self._finishing):
                changes, uncovered = self._blame.sort(differences, running.since_ns)
                baseline.attribute(self._store, running, changes, uncovered)
            else:
                changes = [unlogged[each.path] for each in differences if each.path in unlogged]
                baseline.log_outside(self._store, changes, Origin.USER)
            for change in changes:
                del unlogged[change.path]
            call = running.call if running else None
            baseline.log_outside(self._store, list(unlogged.values()), Origin.UNCOVERED, call)
        self.changed += [
            each.path
            for each in differences
            if not (each.old.is_skipped_folder or each.new.is_skipped_folder)
        ]

    def _is_stale(self, path: str, reading: Reading, old: Entry) -> bool:
        """Whether a recorded write may have landed between the look and the lock."""
        if old.state == reading.state or any(map(self._skipped.__contains__, ancestors(path))):
            return False
        recently_written = old is not NOTHING and old.signature is None
        now = signature(self._survey.disk.status(path))
        return recently_written or now != signature(reading.status)

    def _differs(self, path: str, old: Entry, new: Entry) -> bool:
        if not (old.uncovered or new.uncovered):
            return old.state != new.state
        if old.state.kind is not new.state.kind:
            return True
        if OWNED_BY_VERSION_CONTROL in (old.uncovered, new.uncovered):
            return False
        touched_inside = new.state.kind is Kind.FOLDER and path in self._touched
        return touched_inside or old.signature != new.signature


def _why_unread(status: os.stat_result, per_file: int, room: int) -> str:
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file"
    if status.st_size > per_file:
        return f"larger than the {per_file / MEGABYTE:g} MB budget for one file"
    return "over the workspace's size budget" if status.st_size > room else "not readable"


def _batches(paths: list[str], priorities: dict[str, _Priority]) -> Iterator[list[str]]:
    # What is gone has batches of its own, so that its room is free for what follows.
    for _, group in groupby(paths, lambda path: priorities[path].present):
        batch: list[str] = []
        total = 0
        for path in group:
            batch.append(path)
            total += priorities[path].size
            if len(batch) >= _BATCH_FILES or total >= _BATCH_BYTES:
                yield batch
                batch, total = [], 0
        if batch:
            yield batch


def scan_everything(
    store: Store, budgets: Budgets, on_progress: Callable[[int, int], None] | None = None
) -> None:
    """Also settles each command that a dead process left open."""
    abandoned = baseline.abandoned_commands(store)
    try:
        Scan(store, budgets, baseline.stored_bytes(store)).run({""}, on_progress)
    except TooManyFiles as error:
        baseline.give_up_on(store, abandoned, str(error))
        raise
    baseline.end_observing(store, abandoned)
