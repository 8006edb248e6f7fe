"""Bringing the baseline up to date with the disk, and recording what differed."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline
from tui_agent.history.log.attribution import Blame, Difference, Footprint, identity
from tui_agent.history.log.baseline import NOT_COVERED, NOTHING, Entry
from tui_agent.history.log.records import Origin
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.write.transaction import exclusive
from tui_agent.workspace.coverage import OVER_BUDGET, Budgets, Survey, is_cache
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Reading, signature
from tui_agent.workspace.evidence import Account, Evidence
from tui_agent.workspace.paths import ancestors, parent
from tui_agent.workspace.replace import Change

_LOOKS = 3  # at a path that keeps changing hands, before it is left for the next scan
_BATCH_FILES = 400
_BATCH_BYTES = 8 * MEGABYTE
TOO_MANY_FILES = 3  # as an exit code


class TooManyFiles(TuiAgentError):
    pass


class _Priority(NamedTuple):
    """Old places come before new ones, so that moves are recognised; and small files before
    large, so that source code is within budget before data is."""

    present: bool
    unstored: bool
    size: int


_Looks = dict[str, tuple[Reading, Entry]]


class Scan:
    """One pass over some touched paths, each with all under it. "" is the whole workspace.

    Whatever the witness has seen written is looked at too.
    """

    def __init__(
        self,
        store: Store,
        budgets: Budgets,
        stored_bytes: int,
        finishing: int | None = None,
        *,
        evidence: Evidence | None = None,
        knows: bool = True,
        footprints: Mapping[int, Footprint] | None = None,
    ) -> None:
        self.stored_bytes = stored_bytes
        self.still_running: Collection[int] = ()  # witnessed calls that may yet write
        self._store, self._budgets, self._finishing = store, budgets, finishing
        self._survey = Survey(store.workspace)
        self._touched: set[str] = set()
        self._skipped: dict[str, str] = {}
        self._was_or_is_skipped: dict[str, bool] = {}
        self._is_open = {"": True}  # folders that are real and covered, as all above them are
        self._evidence = evidence or Evidence(store.folder, store.workspace.root)
        self._blame = Blame(store, self._evidence, finishing, knows=knows, footprints=footprints)
        self._took_large_files: set[int] = set()  # calls
        self._could_give_way: list[tuple[str, int]] | None = None  # the largest last
        self._giving_way_bytes = 0

    @property
    def by_user(self) -> list[str]:
        return self._blame.by_user

    def run(
        self,
        touched: Collection[str] | None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """With None, the rest of the workspace is not taken to be unchanged."""
        with self._evidence:
            self._evidence.refresh()
            self.still_running = self._evidence.report.running
            self._touched = {*(touched or ()), *self._evidence.report.paths}
            whole_at = baseline.point_of_scan(self._store) if "" in self._touched else None
            candidates = self._candidates(self._tops())
            # Someone may have made a path, and a command removed it.
            gone = _Priority(present=False, unstored=False, size=0)
            candidates = dict.fromkeys(self._evidence.report.paths, gone) | candidates
            paths = sorted(candidates, key=lambda path: (candidates[path], path))
            for path in paths:
                self._under_skipped(path)  # noted before the baseline changes
            if self._evidence.report.brought_in:
                self._blame.note_brought_in()
            done = 0
            for batch in _batches(paths, candidates):
                self._absorb(batch)
                done += len(batch)
                if on_progress:
                    on_progress(done, len(paths))
        if self.stored_bytes > self._budgets.workspace_mb * MEGABYTE:
            self._make_room()
        if touched is not None:
            baseline.end_scan(self._store, whole_at)

    def _tops(self) -> set[str]:
        if "" in self._touched:
            return {""}
        tops = set()
        for path in list(self._touched):
            top = path
            while not self._is_open_folder(parent(top)):
                top = parent(top)
            if top == path or not is_cache(path[len(top) :]) or not self._is_skipped(top):
                tops.add(top)
        self._touched |= tops
        return {top for top in tops if tops.isdisjoint(ancestors(top))}

    def _is_open_folder(self, folder: str) -> bool:
        unknown, above = [], folder
        while above not in self._is_open:
            unknown.append(above)
            above = parent(above)
        for each in reversed(unknown):
            self._is_open[each] = (
                self._is_open[parent(each)]
                and not self._is_skipped(each)
                and self._survey.disk.is_folder(each)
            )
        return self._is_open[folder]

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
        return not self._is_open_folder(parent(path)) and any(
            map(self._is_skipped, ancestors(path))
        )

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
                if now:
                    self._blame.arrivals[identity(signature(now))] = path
                unstored = now is not None and was.state.hash is None
                size = file.st_size if file else 0
                candidates[path] = _Priority(now is not None, unstored, size)
        return candidates

    def _is_out_of_sight(self, path: str) -> bool:
        return not self._is_open_folder(parent(path)) and not self._skipped.keys().isdisjoint(
            ancestors(path)
        )

    def _look(self, path: str, *, beyond_budgets: bool = False) -> tuple[Reading, Entry]:
        if self._is_out_of_sight(path):
            return Reading(NOTHING.state), NOTHING
        reason = self._skipped.get(path)
        per_file = int(self._budgets.file_mb * MEGABYTE)
        room = int(self._budgets.workspace_mb * MEGABYTE) - self.stored_bytes
        limit = MAX_FILE_BYTES if beyond_budgets else min(per_file, room)
        moment = time.time_ns()
        reading = self._survey.disk.read(path, -1 if reason else limit)
        if reading.state.is_unread and reading.status and not reason:
            size, held = reading.status.st_size, baseline.entry(self._store, path).size
            # What is stored stays so until it grows, or an undo would put a file out of sight.
            if limit < size and (size <= held or (size <= per_file and self._fits(size, held))):
                limit = size
                reading = self._survey.disk.read(path, size)
            if reading.state.is_unread and reading.status:
                reason = _why_unread(reading.status, per_file, limit)
        self.stored_bytes += len(reading.data)
        return reading, Entry.of(reading, moment, reason)

    def _fits(self, size: int, held: int) -> bool:
        """Whether it is within the workspace's budget, once larger files have given way."""
        lack = self.stored_bytes + size - held - self._budgets.workspace_mb * MEGABYTE
        if lack > 0 and self._could_give_way is None:
            self._could_give_way = baseline.largest(self._store, 0)[::-1]
        larger = self._could_give_way or []
        while lack > self._giving_way_bytes and larger and larger[-1][1] > size:
            self._giving_way_bytes += larger.pop()[1]
        return lack <= self._giving_way_bytes

    def _make_room(self) -> None:
        budget = self._budgets.workspace_mb * MEGABYTE
        with exclusive(self._store), self._store.write():
            # A command that is running counts on all that was stored when it began.
            others = {call for call, _, _ in baseline.open_commands(self._store)}
            if others - {self._finishing} or self._finishing in self.still_running:
                return
            self.stored_bytes = baseline.stored_bytes(self._store)
            entries, changes = {}, []
            for path, size in baseline.largest(self._store, 0):
                if self.stored_bytes <= budget:
                    break
                found, old = self._survey.disk.read(path, -1), baseline.entry(self._store, path)
                if found.state.is_unread and old.signature in (None, signature(found.status)):
                    entries[path] = Entry.of(found, time.time_ns(), OVER_BUDGET)
                    changes.append(Change(path, old.logged, NOT_COVERED))
                    self.stored_bytes -= size
            baseline.save(self._store, entries)
            baseline.log_outside(self._store, changes, Origin.UNCOVERED)

    def _absorb(self, paths: list[str]) -> None:
        # Reading and packing are the slow part, so they happen before the lock is taken.
        looked_at = dict.fromkeys(paths, self._evidence.report.moment)
        looks = {path: self._look(path) for path in paths}
        packed = {r.state.hash: blobs.pack(r.data) for r, _ in looks.values() if r.state.hash}
        with exclusive(self._store):
            with self._store.write():
                self._survey = Survey(self._store.workspace)
                olds = {path: baseline.entry(self._store, path) for path in paths}
                for path in paths:
                    if self._is_stale(path, looks[path][0], olds[path]):
                        self._look_again(path, looks)
                accounts = self._accounts(looks, looked_at)
                entries, differences = {}, []
                for path, (reading, new) in looks.items():
                    old = olds[path]
                    self.stored_bytes -= old.size
                    if new != old or new.state.hard_linked != old.state.hard_linked:
                        entries[path] = new
                    if reading.state.hash and reading.state.hash not in packed:
                        packed[reading.state.hash] = blobs.pack(reading.data)
                    facts = (reading.status, self._under_skipped(path), path in self._touched)
                    differences.append(Difference(path, old, new, *facts))
                earlier = {each.new.state.hash: each.old.state.hash for each in differences}
                blobs.put_packed(self._store, packed, earlier)
                baseline.save(self._store, entries)
                self._blame.log(differences, accounts)
            self._evidence.forget({path: looked_at[path] for path in accounts})

    def _look_again(self, path: str, looks: _Looks, *, beyond_budgets: bool = False) -> None:
        self.stored_bytes -= looks[path][1].size
        looks[path] = self._look(path, beyond_budgets=beyond_budgets)

    def _accounts(self, looks: _Looks, looked_at: dict[str, int]) -> dict[str, Account]:
        """What the witness says of the paths, with `looks` made to be no older than that."""
        enlarged: set[str] = set()
        for looks_left in reversed(range(_LOOKS)):
            accounts = self._evidence.accounts(list(looks))
            late = {path for path, account in accounts.items() if account.as_of > looked_at[path]}
            large = self._made_from_large_files(accounts, looks) - enlarged
            if not looks_left or not (late or large):
                break
            enlarged |= large
            self._evidence.refresh()
            for path in late | large:
                looked_at[path] = self._evidence.report.moment
                self._look_again(path, looks, beyond_budgets=path in enlarged)
        for path in late:
            self.stored_bytes -= looks.pop(path)[1].size
            del accounts[path]
        return accounts

    def _made_from_large_files(self, accounts: dict[str, Account], looks: _Looks) -> set[str]:
        """Where a large file was kept, what took its place is stored too, for an exact undo."""
        writers = {}
        for path, account in accounts.items():
            writers[path] = {account.author, *(each.author for each in account.versions)} - {0}
            if any(each.is_unstored and each.kept_at is not None for each in account.versions):
                self._took_large_files |= writers[path]
        return {
            path
            for path, calls in writers.items()
            if calls & self._took_large_files and looks[path][0].state.is_unread
        }

    def _is_stale(self, path: str, reading: Reading, old: Entry) -> bool:
        """Whether a recorded write may have landed between the look and the lock."""
        if old.state == reading.state or self._is_out_of_sight(path):
            return False
        recently_written = old is not NOTHING and old.signature is None
        now = signature(self._survey.disk.status(path))
        return recently_written or now != signature(reading.status)


def _why_unread(status: os.stat_result, per_file: int, room: int) -> str:
    if not stat.S_ISREG(status.st_mode):
        return "not a regular file"
    if status.st_size > per_file:
        return f"larger than the {per_file / MEGABYTE:g} MB budget for one file"
    return OVER_BUDGET if status.st_size > room else "not readable"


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


def catch_up_with_jobs(store: Store) -> None:
    """Put on the record what running commands and jobs have written, in any instance."""
    if baseline.open_commands(store):
        with Evidence(store.folder, store.workspace.root) as evidence:
            evidence.refresh()
        if evidence.report.paths:
            budgets = msgspec.json.decode(evidence.report.budgets, type=Budgets)
            with contextlib.suppress(TooManyFiles, OSError):  # their own instance will say so
                Scan(store, budgets, baseline.stored_bytes(store)).run(None)
