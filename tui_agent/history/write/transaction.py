"""The one write path: compare, store, replace, mark done."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import attribution, baseline
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store, StoreError
from tui_agent.history.write import recovery
from tui_agent.text.versions import short
from tui_agent.workspace.disk import Disk, Reading, signature
from tui_agent.workspace.paths import is_git_data
from tui_agent.workspace.replace import Change, Overtaken, replace_all

_MEMORY_FOR_CONTENTS = 64_000_000


@dataclass(frozen=True, slots=True)
class Mismatch:
    path: str
    expected_hash: str | None
    actual_hash: str | None

    def __str__(self) -> str:
        return f"{self.path}: expected {short(self.expected_hash)}, found {short(self.actual_hash)}"


class ConflictError(TuiAgentError):
    """Some paths are not as expected. Nothing was changed."""

    def __init__(self, mismatches: Sequence[Mismatch]) -> None:
        super().__init__("Changed since it was last seen: " + "; ".join(map(str, mismatches)))
        self.mismatches = tuple(mismatches)


class WriteError(TuiAgentError):
    """The disk refused a write, and all that came before it was put back."""

    def __init__(self, cause: OSError, outcome: str) -> None:
        where = os.path.dirname(os.fsdecode(cause.filename)) if cause.filename else "the workspace"
        super().__init__(f"Cannot write in {where}: {cause.strerror}. {outcome}")
        self.denied = cause.errno in (errno.EACCES, errno.EPERM, errno.EROFS)


@contextlib.contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """Hold the workspace's lock, with any write that a crash left half done rolled back."""
    with store.lock():
        recovery.roll_back_dead_write(store)
        yield


def transact(
    store: Store,
    changes: Sequence[Change],
    new_contents: Mapping[str, bytes],
    record: Callable[[Sequence[Change]], object],
) -> None:
    """Apply `changes`, or none of them. One whose sides are equal only checks its path.

    `new_contents` has, by hash, whatever is wanted and not stored yet. `record` logs the real
    changes, in the same commit that marks them done.
    """
    with exclusive(store):
        disk = Disk(store.workspace.root)
        real = [change for change in changes if change.before != change.after]
        with store.write(durable=bool(real)):
            contents = _Contents(store, new_contents)
            seen = _compare_and_store(store, disk, changes, contents)
            temporaries = recovery.declare(store, real)
        try:
            replace_all(disk, real, temporaries, contents.get, seen)
            with store.write(durable=True):
                attribution.follow(store, real, contents.sizes)
                record(real)
                recovery.clear(store)
        except BaseException as error:
            outcome = recovery.roll_back_own_write(store)
            if isinstance(error, Overtaken):
                mismatch = Mismatch(error.change.path, error.change.before.hash, error.found.hash)
                raise ConflictError([mismatch]) from error
            if isinstance(error, OSError):
                error.filename = error.filename or disk.absolute("")
                raise WriteError(error, outcome) from error
            if isinstance(error, StoreError):
                raise StoreError(f"{error} {outcome}") from error
            raise


class _Contents:
    """The wanted versions, verified. Only so many are held in memory at once."""

    def __init__(self, store: Store, new: Mapping[str, bytes]) -> None:
        self._store = store
        self._new = new
        self._held = dict(new)
        self._room = _MEMORY_FOR_CONTENTS
        self.sizes: dict[str | None, int] = {key: len(data) for key, data in new.items()}

    def require(self, content_hash: str, previous: str | None) -> None:
        data = self.get(content_hash)
        if content_hash in self._new:
            _put(self._store, content_hash, data, previous)
        self.sizes[content_hash] = len(data)
        if len(data) <= self._room:
            self._room -= len(data)
            self._held[content_hash] = data

    def get(self, content_hash: str) -> bytes:
        held = self._held.get(content_hash)
        return blobs.get(self._store, content_hash) if held is None else held


def _compare_and_store(
    store: Store, disk: Disk, changes: Sequence[Change], contents: _Contents
) -> dict[str, str]:
    """Returns the signature that each path had when its bytes were stored."""
    seen, mismatches = {}, []
    for change in changes:
        if is_git_data(change.path):
            raise TuiAgentError(f"{change.path} is git's own data, which is never written.")
        reading = disk.read(change.path)
        seen[change.path] = signature(reading.status)
        if reading.state != change.before:
            mismatches.append(Mismatch(change.path, change.before.hash, reading.state.hash))
        elif change.before != change.after:
            _store_both_sides(store, change, reading, contents)
    if mismatches:
        raise ConflictError(mismatches)
    return seen


def _store_both_sides(store: Store, change: Change, found: Reading, contents: _Contents) -> None:
    if found.state.is_unread or change.after.is_unread:
        raise TuiAgentError(f"{change.path} cannot be stored, so it is not replaced.")
    if found.state.hash:
        _put(store, found.state.hash, found.data, baseline.entry(store, change.path).state.hash)
    if change.after.hash:
        try:
            contents.require(change.after.hash, found.state.hash)
        except blobs.BlobError as error:
            raise blobs.BlobError(f"{change.path}: {error} No file was changed.") from error


def _put(store: Store, content_hash: str, data: bytes, previous: str | None) -> None:
    blobs.put_packed(store, {content_hash: blobs.pack(data)}, {content_hash: previous})
