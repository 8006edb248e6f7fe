"""The one write path: compare, store, replace, mark done."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tui_agent.errors import TuiAgentError
from tui_agent.history import baseline, blobs, intent
from tui_agent.history.store import Store
from tui_agent.workspace.disk import Disk, Reading, signature
from tui_agent.workspace.paths import is_git_data
from tui_agent.workspace.replace import Change, replace_all
from tui_agent.workspace.state import Kind, short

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
        intent.roll_back(store, after_crash=True)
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
            temporaries = intent.declare(store, disk, real)

        def confirm(change: Change) -> None:
            _confirm(disk, change, seen[change.path])

        try:
            replace_all(disk, real, temporaries, contents.get, confirm)
            with store.write(durable=True):
                baseline.follow(store, real, contents.sizes)
                record(real)
                intent.clear(store)
        except BaseException as error:
            outcome = "No file was changed."
            try:
                intent.roll_back(store, after_crash=False)
            except (OSError, TuiAgentError):
                outcome = "The files will be put back by the next tui-agent command."
            if isinstance(error, OSError):
                raise WriteError(error, outcome) from error
            raise


class _Contents:
    """The wanted versions, verified. Only so many are held in memory at once."""

    def __init__(self, store: Store, new: Mapping[str, bytes]) -> None:
        self._store = store
        self._held = dict(new)
        self._room = _MEMORY_FOR_CONTENTS
        self.sizes: dict[str | None, int] = {key: len(data) for key, data in new.items()}
        blobs.put_packed(store, {key: blobs.pack(data) for key, data in new.items()})

    def require(self, content_hash: str) -> None:
        data = self.get(content_hash)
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
        blobs.put_packed(store, {found.state.hash: blobs.pack(found.data)})
    if change.after.hash:
        try:
            contents.require(change.after.hash)
        except blobs.BlobError as error:
            raise blobs.BlobError(f"{change.path}: {error} No file was changed.") from error


def _confirm(disk: Disk, change: Change, seen: str) -> None:
    """An editor takes no lock, so look once more just before its save could be lost."""
    if change.before.kind is Kind.FOLDER:
        return  # the system itself refuses to remove one that has gained a file
    try:
        now = signature(os.lstat(disk.absolute(change.path)))
    except (FileNotFoundError, NotADirectoryError):
        now = ""
    if now != seen:
        # Writing or removing a file's other name changes its signature too.
        state = Disk(disk.root).read(change.path).state
        if state not in (change.before, change.after):
            raise ConflictError([Mismatch(change.path, change.before.hash, state.hash)])
