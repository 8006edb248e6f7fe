"""Putting a set of paths into new states, with as little time between old and new as possible."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from tui_agent.workspace import system
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.paths import ancestors, parent
from tui_agent.workspace.state import FileState, Kind

_Item = TypeVar("_Item")
_FLUSHING_THREADS = 8


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    before: FileState
    after: FileState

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


def temporaries_for(changes: Iterable[Change], disk: Disk) -> dict[str, str]:
    """Name each new file in the nearest folder that already exists."""
    token = os.urandom(4).hex()
    names = {}
    for number, change in enumerate(changes):
        if change.needs_temporary:
            folder = next((f"{at}/" for at in ancestors(change.path) if disk.is_folder(at)), "")
            names[change.path] = f"{folder}.tui-agent-{token}-{number}.tmp"
    return names


def replace_all(
    disk: Disk,
    changes: Sequence[Change],
    temporaries: Mapping[str, str],
    content: Callable[[str], bytes],
    confirm: Callable[[Change], None],
) -> None:
    """`confirm` is called just before each path is touched, and raises to stop."""
    ordered = sorted(changes, key=lambda change: change.path)  # parents sort before children

    def stage(change: Change) -> None:
        _stage(disk, change, disk.absolute(temporaries[change.path]), content)

    for change in ordered:
        if change.before.kind is Kind.FOLDER and ~change.before.mode & stat.S_IRWXU:
            os.chmod(disk.absolute(change.path), change.before.mode | stat.S_IRWXU)
    # All that takes space is written first, so a full disk stops us before any file changes.
    _for_each(stage, [change for change in ordered if change.path in temporaries])
    for change in reversed(ordered):
        if change.removes_first:
            confirm(change)
            remove = os.rmdir if change.before.kind is Kind.FOLDER else os.unlink
            remove(disk.absolute(change.path))
    for change in ordered:
        target = disk.absolute(change.path)
        if change.after.kind is Kind.FOLDER and change.before.kind is not Kind.FOLDER:
            os.mkdir(target, change.after.mode | stat.S_IRWXU)
        elif change.after.hash is not None:
            confirm(change)
            if change.path in temporaries:
                os.replace(disk.absolute(temporaries[change.path]), target)
            else:
                _update_in_place(target, change, content)
    _for_each(_flush_folder, list({disk.absolute(parent(change.path)) for change in ordered}))
    for change in reversed(ordered):  # last, as a folder's mode may forbid writing in it
        if change.after.kind is Kind.FOLDER:
            os.chmod(disk.absolute(change.path), change.after.mode)


def _for_each(work: Callable[[_Item], None], items: Sequence[_Item]) -> None:
    """Flushes that wait at the same time share one commit of the file system's journal."""

    def share(first: int) -> None:
        for item in items[first::threads]:
            work(item)

    threads = min(_FLUSHING_THREADS, 1 + len(items) // 4)
    if threads == 1:
        share(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(share, range(threads)))


def _stage(disk: Disk, change: Change, temporary: str, content: Callable[[str], bytes]) -> None:
    assert change.after.hash is not None
    data = content(change.after.hash)
    if change.after.kind is Kind.SYMLINK:
        os.symlink(os.fsdecode(data), temporary)
        return
    flags = system.WRITE_FLAGS | os.O_CREAT | os.O_EXCL
    with open(os.open(temporary, flags, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        owner = disk.status(change.path) or disk.status(parent(change.path))
        system.set_owner_and_mode(file.fileno(), temporary, owner, change.after.mode)
        system.flush_file(file.fileno())


def _update_in_place(target: str, change: Change, content: Callable[[str], bytes]) -> None:
    assert change.after.hash is not None
    if change.before.hash != change.after.hash:
        if not change.before.mode & stat.S_IWUSR:
            os.chmod(target, change.before.mode | stat.S_IWUSR)
        with open(os.open(target, system.WRITE_FLAGS), "wb") as file:
            file.write(content(change.after.hash))
            file.truncate()
            system.flush_file(file.fileno())
    if stat.S_IMODE(os.lstat(target).st_mode) != change.after.mode:
        os.chmod(target, change.after.mode)


def _flush_folder(folder: str) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # it was removed too
        system.flush_folder(folder)
