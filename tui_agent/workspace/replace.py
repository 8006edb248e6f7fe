"""Putting a set of paths into new states, with as little time between old and new as possible."""

import contextlib
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from tui_agent.errors import TuiAgentError
from tui_agent.text.versions import ABSENT, FileState, Kind
from tui_agent.workspace import system
from tui_agent.workspace.disk import Disk, signature
from tui_agent.workspace.paths import ancestors, parent
from tui_agent.workspace.system import NEW_FOLDER_MODE

_Item = TypeVar("_Item")
_MOST_THREADS = 128
_LOOK_SECONDS = 0.004
_SECOND = 1_000_000_000


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    before: FileState
    after: FileState
    dated_ns: int | None = field(default=None, compare=False)  # its time, if that is not now

    @property
    def in_place(self) -> bool:
        """A rename would part the file from its other names."""
        return self.before.hard_linked and self.after.hard_linked

    @property
    def removes_first(self) -> bool:
        """Whether what is there cannot simply be renamed over."""
        kinds = (self.before.kind, self.after.kind)
        if kinds[0] in (Kind.ABSENT, kinds[1]):
            return False
        return kinds[1] is Kind.ABSENT or Kind.FOLDER in kinds

    @property
    def needs_temporary(self) -> bool:
        if self.after.hash is None or self.in_place:
            return False
        # A change of mode alone keeps the inode, unless other names share it.
        return self.before.hard_linked or not self.before.same_content(self.after)


class Overtaken(TuiAgentError):
    """Someone else changed a path during the write. Their version was left in place."""

    def __init__(self, change: Change, found: FileState) -> None:
        super().__init__("someone else is changing it")
        self.change, self.found = change, found


def temporary_places(path: str, name: str) -> list[str]:
    """Everywhere that a path's temporary file may be, nearest first."""
    return [*(f"{folder}/{name}" for folder in ancestors(path)), name]


def replace_all(
    disk: Disk,
    changes: Sequence[Change],
    temporary_names: Mapping[str, str],
    content: Callable[[str], bytes],
    signatures: Mapping[str, str],
) -> None:
    """`signatures` has each path's as it was when its `before` state was read.

    A failure may leave temporary files, and one of them may hold someone else's save.
    """
    ordered = sorted(changes, key=lambda change: change.path)  # parents sort before children
    temporaries = {
        change.path: next(
            place
            for place in temporary_places(change.path, temporary_names[change.path])
            if disk.is_folder(parent(place))
        )
        for change in ordered
    }

    def seal(change: Change) -> None:
        _seal(disk, change, disk.absolute(temporaries[change.path]))

    def remove(change: Change) -> None:
        with _guarded(disk, change, signatures[change.path]):
            _remove(disk, change, temporaries[change.path])

    def put(change: Change) -> None:
        target, temporary = disk.absolute(change.path), temporaries[change.path]
        if change.before.hash is None:
            with _guarded(disk, Change(change.path, ABSENT, change.after), signature(None)):
                system.rename_to_free_name(disk.absolute(temporary), target)
        else:
            with _guarded(disk, change, signatures[change.path]):
                if change.needs_temporary:
                    _replace(disk, change, temporary)
                else:
                    _update_in_place(target, change, content)

    for change in ordered:
        if change.before.kind is Kind.FOLDER and ~change.before.mode & stat.S_IRWXU:
            os.chmod(disk.absolute(change.path), change.before.mode | stat.S_IRWXU)
    # All that takes space is written first, so a full disk stops us before any file changes.
    staged = [change for change in ordered if change.needs_temporary]
    for change in staged:
        _stage(change, disk.absolute(temporaries[change.path]), content)
    # Flushed only once all are written, so that the first flush carries most of the others.
    _for_each(seal, [change for change in staged if change.after.kind is Kind.FILE])
    going = [change for change in reversed(ordered) if change.removes_first]
    _for_each(remove, [change for change in going if change.before.kind is not Kind.FOLDER])
    for change in going:
        if change.before.kind is Kind.FOLDER:  # this fails if it has gained a file
            system.patiently(partial(os.rmdir, disk.absolute(change.path)))
    for change in ordered:
        if change.after.kind is Kind.FOLDER and change.before.kind is not Kind.FOLDER:
            os.mkdir(disk.absolute(change.path), change.after.mode | stat.S_IRWXU)
    coming = [change for change in ordered if change.after.hash is not None]
    _for_each(put, [change for change in coming if not change.before.hard_linked])
    for change in coming:
        if change.before.hard_linked:  # one at a time, as two of them may be one file
            put(change)
    _for_each(_flush_folder, list({disk.absolute(parent(change.path)) for change in ordered}))
    for change in reversed(ordered):  # last, as a folder's mode may forbid writing in it
        if change.after.kind is Kind.FOLDER:
            if change.before.kind is not Kind.FOLDER and change.after.attributes is not None:
                system.set_attributes(disk.absolute(change.path), change.after.attributes)
            os.chmod(disk.absolute(change.path), change.after.mode)


@contextlib.contextmanager
def _guarded(disk: Disk, change: Change, seen: str) -> Iterator[None]:
    """An editor takes no lock, so look once more just before its save could be lost."""
    try:
        now = signature(os.lstat(disk.absolute(change.path)))
    except (FileNotFoundError, NotADirectoryError):
        now = signature(None)
    if now != seen:  # writing or removing a file's other name changes its signature too
        _require_known(Disk(disk.root), change, change.path)
    try:
        yield
    except (FileNotFoundError, FileExistsError):
        _require_known(Disk(disk.root), change, change.path)
        raise


def _require_known(disk: Disk, change: Change, at: str) -> None:
    if (found := disk.read(at).state) not in (change.before, change.after):
        raise Overtaken(change, found)


# A save can land even after that last look. So the old file is not destroyed by the step that
# takes its name: it is moved aside, and deleted once it has proved to be the one we stored.


def _replace(disk: Disk, change: Change, temporary: str) -> None:
    target, aside = disk.absolute(change.path), disk.absolute(temporary)
    # In this order, the last that a watcher hears of the target is that it arrived.
    if not system.swap(target, aside):
        system.patiently(lambda: os.replace(aside, target))
        return
    try:
        _require_known(disk, change, temporary)
    except Overtaken:
        system.swap(target, aside)
        raise
    os.unlink(aside)


def _remove(disk: Disk, change: Change, temporary: str) -> None:
    target, aside = disk.absolute(change.path), disk.absolute(temporary)
    system.patiently(lambda: os.rename(target, aside))
    try:
        _require_known(disk, change, temporary)
    except Overtaken:
        system.rename_to_free_name(aside, target)
        raise
    system.patiently(lambda: os.unlink(aside))


def _for_each(work: Callable[[_Item], None], items: Sequence[_Item]) -> None:
    """Steps that wait for the disk at the same time share its wait. All end before it raises."""
    waiting = deque(items)

    def share() -> None:
        try:
            while waiting:
                try:
                    item = waiting.popleft()
                except IndexError:  # another thread took the last
                    return
                work(item)
        finally:
            waiting.clear()

    if len(items) < 4:
        return share()
    most = min(_MOST_THREADS, 1 + len(items) // 4)
    with ThreadPoolExecutor(most) as pool:
        try:
            shares = [pool.submit(share)]
            # More threads only compete for the processor, so they join while it is mostly idle.
            while waiting and len(shares) < most:
                began, used = time.perf_counter(), time.process_time()
                wait(shares, _LOOK_SECONDS)
                if time.process_time() - used < (time.perf_counter() - began) / 2:
                    more = min(3 * len(shares), most - len(shares))
                    try:
                        shares.extend(pool.submit(share) for _ in range(more))
                    except RuntimeError:  # the system allows no more
                        break
            for each in shares:
                each.result()
        finally:
            waiting.clear()
    return None


def _stage(change: Change, temporary: str, content: Callable[[str], bytes]) -> None:
    assert change.after.hash is not None
    data = content(change.after.hash)
    if change.after.kind is Kind.SYMLINK:
        os.symlink(os.fsdecode(data), temporary)
        return
    flags = system.WRITE_FLAGS | os.O_CREAT | os.O_EXCL
    with open(os.open(temporary, flags, 0o600), "wb") as file:
        file.write(data)


def _seal(disk: Disk, change: Change, temporary: str) -> None:
    old = disk.status(change.path)
    owner = old or disk.status(parent(change.path))
    descriptor = os.open(temporary, system.WRITE_FLAGS)
    try:
        if change.before.kind is Kind.FILE:
            system.copy_attributes(disk.absolute(change.path), descriptor, change.after.attributes)
        elif change.after.attributes is not None:
            system.set_attributes(descriptor, change.after.attributes)
        _date(temporary, change, old)
        system.set_owner_and_mode(descriptor, temporary, owner, change.after.mode)
        system.flush_file(descriptor)
    finally:
        os.close(descriptor)


def _date(written: str, change: Change, old: os.stat_result | None) -> None:
    if change.dated_ns is not None:
        os.utime(written, ns=(time.time_ns(), change.dated_ns))
    elif old and change.path.endswith(".py"):
        # Python trusts its bytecode while the source has the same size and the same whole second.
        new, next_second = os.lstat(written), (old.st_mtime_ns // _SECOND + 1) * _SECOND
        if new.st_size == old.st_size and 0 < next_second - new.st_mtime_ns < 60 * _SECOND:
            os.utime(written, ns=(new.st_atime_ns, next_second))


def _update_in_place(target: str, change: Change, content: Callable[[str], bytes]) -> None:
    assert change.after.hash is not None
    if change.before.hash != change.after.hash:
        if not change.before.mode & stat.S_IWUSR:
            os.chmod(target, change.before.mode | stat.S_IWUSR)
        old = os.lstat(target)
        with open(system.patiently(lambda: os.open(target, system.WRITE_FLAGS)), "wb") as file:
            file.write(content(change.after.hash))
            file.truncate()
            with contextlib.suppress(PermissionError):  # only its owner may
                _date(target, change, old)
            system.flush_file(file.fileno())
    if stat.S_IMODE(os.lstat(target).st_mode) != change.after.mode:
        os.chmod(target, change.after.mode)


def _flush_folder(folder: str) -> None:
    # It may have been removed too, or be one that can be written but not opened.
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        system.flush_folder(folder)


def fit_to_tree(disk: Disk, wanted: Iterable[Change]) -> tuple[list[Change], dict[str, str]]:
    """The changes that can be made, with missing folders added, and why each other cannot."""
    changes = {change.path: change for change in wanted if change.before != change.after}
    left: dict[str, str] = {}

    def goes(path: str) -> bool:
        return path in changes and changes[path].after.kind is Kind.ABSENT

    for path, change in sorted(changes.items(), reverse=True):
        if change.before.is_unread:
            left[path] = "it is too large to store, or cannot be read"
        elif change.before.kind is Kind.FOLDER and change.after.kind is not Kind.FOLDER:
            staying = [child for child in disk.children(path) if not goes(child)]
            if staying:
                left[path] = f"it still holds {min(staying)}"
        if path in left:
            del changes[path]

    for path in sorted(changes):
        if goes(path):
            continue
        needed = {}
        for folder in ancestors(path):
            planned = changes.get(folder)
            if planned.after.kind is Kind.FOLDER if planned else disk.is_folder(folder):
                break
            if planned or disk.status(folder):
                left[path] = f"{folder} is not a folder"
                break
            needed[folder] = Change(folder, ABSENT, FileState(Kind.FOLDER, None, NEW_FOLDER_MODE))
        for name in (path, *needed):
            if (other := disk.other_spelling(name)) and not goes(other):
                left[path] = f"{other} has that name on this disk"
        if path in left:
            del changes[path]
        else:
            changes |= needed
    return [changes[path] for path in sorted(changes)], left
