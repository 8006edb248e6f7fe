"""Which store belongs to which project, with nothing written into the project.

A folder is known by its inode and its time of birth: a rename keeps both, and ext4 reuses only the
first. Device numbers change between boots, so they are left out. Where those two do not settle it,
the files are compared with the store's baseline.

A store's folder never moves, as other processes may have it open. A label in it names its project.
"""

import contextlib
import itertools
import json
import os
import shutil
import sqlite3
import struct
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from tui_agent.text.versions import digest
from tui_agent.workspace.disk import MEGABYTE, Disk
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.system import birth_ns, flush_file, flush_folder

DATABASE = "history.db"
PATIENCE_SECONDS = 120
_LABEL = "project.json"
APPROVALS = "allowed.json"
_GOING = ".going"
_YEAR = 365 * 86_400


@dataclass(frozen=True, slots=True)
class _Label:
    root: str | None  # None once another project has its path
    inode: int
    born_ns: int | None
    git_born_ns: int | None  # a folder can be emptied, and another project cloned into it
    in_doubt: bool = False

    @classmethod
    def of(cls, root: Path) -> "_Label":
        git = root / ".git"
        return cls(str(root), root.stat().st_ino, born_ns(root), born_ns(git))

    @classmethod
    def read(cls, folder: Path) -> "_Label | None":
        try:
            return cls(**json.loads((folder / _LABEL).read_bytes()))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        temporary = folder / f"{_LABEL}.new"
        with open(temporary, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(asdict(self), file)
            file.flush()
            flush_file(file.fileno())
        temporary.replace(folder / _LABEL)
        flush_folder(str(folder))

    def is_at(self, place: str | Path | None) -> bool:
        if place is None or not os.path.isdir(place):
            return False
        return (os.stat(place).st_ino, born_ns(Path(place))) == (self.inode, self.born_ns)


def private_lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, mode=0o600, thread_local=False)


def is_held(lock: Path) -> bool:
    if not lock.exists():
        return False
    try:
        # A moment's patience, as another process may be asking the same.
        with private_lock(lock).acquire(timeout=0.005, poll_interval=0.001):
            return False
    except filelock.Timeout:
        return True


def _choosing(stores: Path) -> contextlib.AbstractContextManager[object]:
    return private_lock(stores.with_suffix(".lock")).acquire(PATIENCE_SECONDS, poll_interval=0.001)


def folder_for(workspace: Workspace) -> Path:
    """The folder of this project's store, made if it has none."""
    stores = workspace.data_folder / "workspaces"
    usual = stores / digest(os.fsencode(workspace.root))[:16]
    here = _Label.of(workspace.root)
    if here.born_ns and _Label.read(usual) == here:
        folder = usual
    else:
        for each in (workspace.data_folder, stores):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _choosing(stores):
            folder = _choose(usual, workspace.root, here)
    with contextlib.suppress(OSError):
        os.utime(folder / _LABEL)  # it is in use
    return folder


def _choose(usual: Path, root: Path, here: _Label) -> Path:
    labels = {f: label for f in _folders(usual.parent) if (label := _Label.read(f))}
    if usual.is_dir() and usual not in labels:  # format 1 knew a project by its path alone
        made_since = (here.born_ns or 0) > max(
            (s.st_ctime_ns for s in _files(usual)), default=2**63
        )
        if not made_since:
            here.write(usual)
            return usual
        labels[usual] = _Label(here.root, 0, None, None)

    def rank(folder: Path) -> tuple[bool, bool, bool]:
        was = labels[folder]
        # A mere look at a backup gives it a store, which must not displace the one with history.
        is_blank = was.root != here.root and _query(folder, "SELECT 1 FROM turns LIMIT 1") == []
        return is_blank, not was.is_at(root), was.root != here.root

    candidates = [
        f for f, was in labels.items() if here.root == was.root or here.inode == was.inode
    ]
    chosen = None
    for folder in sorted(candidates, key=rank):
        was = labels[folder]
        certain = False if chosen else _is_same_project(folder, was, root, here)
        if certain is False:
            if was.root == here.root:
                replace(was, root=None).write(folder)
            continue
        chosen = folder
        if not certain:
            (folder / APPROVALS).unlink(missing_ok=True)
        if (label := replace(here, in_doubt=was.in_doubt or not certain)) != was:
            label.write(folder)
    if chosen is None:
        names = (f"{usual.name}-{number}" for number in itertools.count(2))
        free = itertools.chain([usual], map(usual.with_name, names))
        chosen = next(folder for folder in free if not folder.exists())
        chosen.mkdir(mode=0o700)
        here.write(chosen)
    return chosen


def _is_same_project(folder: Path, was: _Label, root: Path, here: _Label) -> bool | None:
    """None if it may be."""
    same_path = was.root == here.root
    if not was.is_at(root):
        if not same_path or _is_beside(was, root):
            return False
        # An empty folder may have been made to take back the removal of the old one.
        if _resembles(folder, root) is False and any(root.iterdir()):
            return False
        # A container's folder is born again when it is first written to.
        return True if was.inode == here.inode and _is_on_overlay(root) else None
    if not same_path and was.root and was.is_at(was.root):
        return root.samefile(was.root)  # another way to it, or else a snapshot of it
    if here.born_ns is None and not same_path:
        return None if _resembles(folder, root) else False
    if here.born_ns is None:
        sample = _compared(folder, root)
        return True if len(sample) < 3 or any(sample) else None
    if was.git_born_ns not in (None, here.git_born_ns) and _resembles(folder, root) is False:
        return None
    return True


def _is_beside(was: _Label, root: Path) -> bool:
    """As after `mv project project.old`."""
    with contextlib.suppress(OSError), os.scandir(root.parent) as entries:
        return any(e.inode() == was.inode and was.born_ns and was.is_at(e.path) for e in entries)
    return False


def _resembles(folder: Path, root: Path) -> bool | None:
    """None if the store knows no files."""
    sample = _compared(folder, root)
    return 2 * sum(sample) > len(sample) if sample else None


def _compared(folder: Path, root: Path) -> list[bool]:
    """For some of the files that the store last saw, whether `root` has them unchanged."""
    sql = f"""SELECT path, hash FROM baseline
        WHERE kind = 'file' AND size BETWEEN 1 AND {MEGABYTE} ORDER BY hash LIMIT 40"""
    disk = Disk(root)

    def is_unchanged(path: bytes, content_hash: str) -> bool:
        with contextlib.suppress(OSError):
            return disk.read(os.fsdecode(path), MEGABYTE).state.hash == content_hash
        return False

    return list(itertools.starmap(is_unchanged, _query(folder, sql) or ()))


def _query(folder: Path, sql: str) -> list[Any] | None:
    """Of a store that is not open. None if it cannot be read."""
    address = f"{(folder / DATABASE).absolute().as_uri()}?mode=rw"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            return database.execute(sql).fetchall()
    except sqlite3.Error:
        return None


def is_in_doubt(folder: Path) -> bool:
    label = _Label.read(folder)
    return label is not None and label.in_doubt


def confirm(folder: Path) -> None:
    with _choosing(folder.parent):
        if (label := _Label.read(folder)) and label.in_doubt:
            replace(label, in_doubt=False).write(folder)


def drop_vanished(stores: Path, unused_seconds: float) -> list[str | None]:
    """Remove the stores of projects that are gone, and return where each was, if that is known."""
    dropped = []
    with _choosing(stores):
        for folder in _folders(stores):
            with contextlib.suppress(OSError):
                label = _Label.read(folder)
                if _has_vanished(folder, label, unused_seconds):
                    folder.rename(folder.with_suffix(_GOING))  # so that half of it is never opened
                    dropped.append(label.root if label else None)
    for folder in stores.glob(f"*{_GOING}"):
        shutil.rmtree(folder, ignore_errors=True)
    return dropped


def _has_vanished(folder: Path, label: _Label | None, unused_seconds: float) -> bool:
    if label is None:  # of format 1, whose project may well be there
        unused_seconds = max(unused_seconds, _YEAR)
    if any(status.st_mtime > time.time() - unused_seconds for status in _files(folder)):
        return False
    if any(map(is_held, folder.glob("owners/*"))):
        return False
    if label is None or label.root is None or not os.path.isdir(label.root):
        return True
    return not label.is_at(label.root) and not _resembles(folder, Path(label.root))


def _folders(stores: Path) -> list[Path]:
    return [each for each in stores.iterdir() if each.suffix != _GOING and each.is_dir()]


def _files(folder: Path) -> Iterator[os.stat_result]:
    """Those that a use of the store changes, and a look at it does not."""
    for name in (_LABEL, DATABASE, "lock"):
        with contextlib.suppress(FileNotFoundError):
            yield (folder / name).stat()


def born_ns(folder: Path) -> int | None:
    return birth_ns(os.path.realpath(folder)) if os.path.isdir(folder) else None


def _is_on_overlay(folder: Path) -> bool:
    if sys.platform == "linux":
        import ctypes

        answer = ctypes.create_string_buffer(256)
        ctypes.CDLL(None).statfs(os.fsencode(folder), answer)
        return struct.unpack_from("l", answer) == (0x794C7630,)
    return False
