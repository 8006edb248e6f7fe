"""Who wrote each path, and in what order.

A command announces each write, and inotify then reports it, without a name. So an event that
nobody announced is someone else's. A path's version is kept whenever it changes hands: before a
command's first write, and once the command has let go of it. If someone else writes in between,
the two cannot be told apart, and the account says so.
"""

import contextlib
import errno
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tui_agent.execution.witness import kernel
from tui_agent.workspace.disk import MAX_FILE_BYTES, changed_before, signature
from tui_agent.workspace.evidence import SOMEONE_ELSE, Terms, Version
from tui_agent.workspace.paths import is_within
from tui_agent.workspace.system import attributes_of

assert sys.platform == "linux"

Status = os.stat_result | None

_CALL_SECONDS = 0.5  # by when a call that shows no sign of its end is taken to have ended


class CannotKeep(Exception):
    """The write would destroy bytes that undo could not return."""


@dataclass(eq=False, slots=True)
class Followed:
    terms: Terms
    confined: bool
    is_vouched_for: bool = True
    is_checked: bool = True  # inotify would tell if someone else wrote where it does
    is_starting: bool = True
    is_running: bool = True
    is_released: bool = False  # history has closed its call
    refused: list[str] = field(default_factory=list)
    hard_links: set[int] = field(default_factory=set)  # such inodes that it wrote to
    names: dict[int, set[str]] = field(default_factory=dict)  # of hard-linked inodes that it met
    own_large: set[int] = field(default_factory=set)  # inodes of what it wrote itself
    moved_unkept: set[int] = field(default_factory=set)  # inodes
    brought_in: dict[str, tuple[str, int]] = field(default_factory=dict)  # to its source and size
    used_up: set[str] = field(default_factory=set)  # brought in, then destroyed
    made: dict[str, str] = field(default_factory=dict)  # by the last part of the path


class Trace:
    """One path, from a command's first write until history has recorded it."""

    __slots__ = (
        *("changed", "closes", "disturbed", "in_flight", "moved_to", "moves", "path"),
        *("as_of", "told", "touched_at", "versions", "writer"),
    )

    def __init__(self, path: str) -> None:
        self.path = path
        self.versions: list[Version] = []
        self.told = 0  # how many of them history has heard
        self.writer: Followed | None = None  # who has written since the last of them
        self.disturbed = False  # whether someone else has
        self.in_flight = 0  # announced calls that may not have ended
        self.closes = self.moves = 0  # events that they are yet to cause
        self.moved_to: Trace | None = None
        self.changed = self.as_of = 0  # the moments of its last write, and of its last version
        self.touched_at = 0.0

    @property
    def author(self) -> int:
        if self.writer is None or not self.writer.is_checked:
            return SOMEONE_ELSE
        return -self.writer.terms.call if self.disturbed else self.writer.terms.call

    @property
    def came_and_went(self) -> bool:
        return not (self.writer or self.told) and [v.mode for v in self.versions] == [0, 0]


_ABSENT_AT_FIRST = Version(SOMEONE_ELSE)


class Ledger:
    def __init__(self, root: Path, spool_folder: Path) -> None:
        self.folders_moved = False  # for whoever remembers where folders are
        self.events = kernel.Events()
        self.spool = tempfile.TemporaryFile(dir=spool_folder, buffering=0)  # noqa: SIM115
        self._spooled = 0
        self._prefix = os.path.join(root, "")
        self._traces: dict[str, Trace] = {}
        self._unsettled: dict[str, Trace] = {}  # those with a writer, oldest first
        self._uncovered: dict[str, tuple[int, int]] = {}  # folders: the call and the moment
        self._flights: dict[int, tuple[int, float, list[Trace]]] = {}  # by thread
        self._flight: list[Trace] = []
        self._watched: dict[int, str] = {}  # each folder's path, ready for a name
        self._moving: tuple[int, dict[int, str]] = (0, {})
        self._moment = 0
        self._now = 0.0

    @property
    def is_settled(self) -> bool:
        return not self._unsettled

    @property
    def holds_only_copies(self) -> bool:
        versions = (version for trace in self._traces.values() for version in trace.versions)
        return any(each.is_unstored and each.kept_at is not None for each in versions)

    def watch(self, folder: str, command: Followed) -> None:
        self.hear()  # earlier events go by earlier names
        try:
            self._watched[self.events.watch_folder(self._prefix + folder)] = folder and f"{folder}/"
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            command.is_checked = command.is_vouched_for = False

    # What commands announce

    def begin(self, thread: int, number: int) -> None:
        """A thread is about to make a call, so its previous one has ended."""
        self.hear()
        self._land(thread)
        self._now, self._flight = time.monotonic(), []
        self._flights[thread] = number, self._now, self._flight

    def inside_uncovered(self, folder: str, command: Followed) -> None:
        self._moment += 1
        self._uncovered[folder] = command.terms.call, self._moment

    def announce(
        self,
        path: str,
        command: Followed,
        status: Status,
        *,
        destroys: bool = False,
        keeps: bool = False,
        opens: bool = False,
    ) -> Trace:
        """`destroys` and `keeps` both ask for a copy of a large file; only the first insists."""
        trace = self._traces.get(path) or Trace(path)
        is_file = status is not None and stat.S_ISREG(status.st_mode)
        shared = False
        if status and is_file and opens:
            shared = not trace.closes and self._is_in_other_hands(path)
            self.events.part_closes(self._prefix + path)
        if trace.writer is not command or (trace.disturbed and not trace.closes):
            self._hand_over(trace, command, status, destroys or keeps, destroys)
            trace.as_of = self._moment + 1
        if status and is_file and destroys and status.st_ino in command.moved_unkept:
            self._keep_late(trace, command, status)
        self._traces[path] = self._unsettled[path] = trace
        self._flight.append(trace)
        self._moment += 1
        trace.writer, trace.changed, trace.touched_at = command, self._moment, self._now
        trace.disturbed |= shared
        trace.in_flight += 1
        return trace

    def _hand_over(
        self, trace: Trace, command: Followed, status: Status, keep_large: bool, insist: bool
    ) -> None:
        versions, author, terms = trace.versions, trace.author, command.terms
        if status is None and not versions and trace.writer is None:
            versions.append(_ABSENT_AT_FIRST)
            return
        last = versions[-1] if versions else None
        is_as_left = last and not trace.disturbed and last.signature == signature(status)
        if last and is_as_left and trace.writer is None:
            author = last.author
            if author == terms.call:
                if trace.told < len(versions):
                    versions.pop()
                return
        if status and author == SOMEONE_ELSE and status.st_ino in command.hard_links:
            author = terms.call  # which wrote to it under another name
        wanted = is_unstored = False
        if status and not stat.S_ISDIR(status.st_mode):
            is_unstored = (
                stat.S_ISREG(status.st_mode)
                and (status.st_size >= terms.stored_below or not status.st_mode & stat.S_IRUSR)
                and status.st_ino not in command.own_large
            )
            is_news = last or trace.writer or not changed_before(status, terms.since_ns)
            wanted = keep_large if is_unstored else bool(is_news)
        version = self._version(trace.path, author, status, terms, keep=wanted)
        if status and is_unstored and version.kept_at is None:
            if insist and command.confined:
                raise CannotKeep(trace.path)
            command.moved_unkept.add(status.st_ino)
        versions.append(version)
        trace.disturbed &= bool(trace.closes)

    def _keep_late(self, trace: Trace, command: Followed, status: os.stat_result) -> None:
        """A large file that the command only moved is now to be destroyed."""
        command.moved_unkept.discard(status.st_ino)
        inode = str(status.st_ino)
        for earlier in (*self._traces.values(), trace):
            for index, version in enumerate(earlier.versions):
                if version.kept_at is None and version.signature.split(":")[2:3] == [inode]:
                    kept = self._version(trace.path, 0, status, command.terms, keep=True)
                    if kept.kept_at is not None and kept.size >= version.size:
                        earlier.versions[index] = version._replace(kept_at=kept.kept_at)
                        return
        if command.confined:
            command.moved_unkept.add(status.st_ino)
            raise CannotKeep(trace.path)

    def _version(
        self, path: str, author: int, status: Status, terms: Terms, *, keep: bool
    ) -> Version:
        if status is None:
            return Version(author)
        size, is_file = status.st_size, stat.S_ISREG(status.st_mode)
        kept_at = attributes = None
        if keep and size <= min(MAX_FILE_BYTES, terms.room - self._spooled):
            with contextlib.suppress(OSError):
                size = self._copy(self._prefix + path, status)
                kept_at, self._spooled = self._spooled, self._spooled + size
                attributes = attributes_of(self._prefix + path) if is_file else None
        facts = (is_file and status.st_nlink > 1, is_file and size >= terms.stored_below)
        return Version(author, status.st_mode, size, signature(status), *facts, kept_at, attributes)

    def _copy(self, absolute: str, status: os.stat_result) -> int:
        # A copy, since a hard link would show: gzip, for one, refuses a file that has another.
        spool = self.spool.fileno()
        os.lseek(spool, self._spooled, os.SEEK_SET)
        if stat.S_ISLNK(status.st_mode):
            return os.write(spool, os.fsencode(os.readlink(absolute)))
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        source = os.open(absolute, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            done = 0
            while done < status.st_size and (
                sent := os.sendfile(spool, source, done, status.st_size - done)
            ):
                done += sent
        finally:
            os.close(source)
        return done

    def _is_in_other_hands(self, path: str) -> bool:
        if not kernel.is_open_for_writing(self._prefix + path):
            return False
        time.sleep(0.002)  # a close is reported a moment before it counts
        return bool(kernel.is_open_for_writing(self._prefix + path))

    # What then happens

    def hear(self) -> None:
        for watch, kind, cookie, name in self.events.take():
            if kind & kernel.OVERFLOWED:
                for each in self._traces.values():
                    each.disturbed = True
            elif kind & kernel.UNWATCHED:
                self.folders_moved |= self._watched.pop(watch, None) is not None
            elif (folder := self._watched.get(watch)) is not None:
                trace = self._traces.get(folder + name)
                expected = trace is not None and self._account_for(trace, kind)
                if kind & kernel.IS_FOLDER:
                    self._folder_went(folder + name, kind, cookie, expected)

    def _account_for(self, trace: Trace, kind: int) -> bool:
        """Whether the event was announced."""
        if trace.writer is None or not (trace.closes if kind & kernel.CLOSED else trace.moves):
            trace.disturbed = True
            return False
        self._moment += 1
        trace.changed, trace.touched_at = self._moment, time.monotonic()
        if kind & kernel.CLOSED:
            trace.closes -= 1
            return True
        trace.moves -= 1
        if kind & kernel.MOVED_FROM and trace.moved_to:
            trace.moved_to.disturbed |= trace.disturbed
        if not kind & kernel.MOVED_TO and not trace.moves and trace.in_flight == 1:
            trace.closes = 0
            if not trace.disturbed:
                self._close_stretch(trace, Version(trace.author))
        return True

    def _close_stretch(self, trace: Trace, version: Version) -> None:
        del self._unsettled[trace.path]
        trace.versions.append(version)
        trace.writer, trace.disturbed, trace.as_of = None, False, trace.changed

    def _folder_went(self, path: str, kind: int, cookie: int, expected: bool) -> None:
        self.folders_moved = True
        if kind & kernel.MOVED_FROM:
            under = [watch for watch, at in self._watched.items() if at.startswith(f"{path}/")]
            self._moving = cookie, {watch: self._watched.pop(watch)[len(path) :] for watch in under}
        elif kind & kernel.MOVED_TO and self._moving[0] == cookie:
            self._watched |= {watch: path + rest for watch, rest in self._moving[1].items()}
        if not expected and not kind & kernel.DELETED:
            for trace in self._traces.values():
                trace.disturbed |= is_within(trace.path, path)

    def _land(self, thread: int) -> None:
        if flight := self._flights.pop(thread, None):
            self._moment += 1
            for trace in flight[2]:
                trace.in_flight -= 1
                trace.changed = self._moment
                if not trace.in_flight:
                    trace.moves, trace.moved_to = 0, None  # any that are left have failed

    def _land_all(self) -> None:
        now = time.monotonic()
        ended = [
            thread
            for thread, (number, began, traces) in self._flights.items()
            if not traces
            or now - began > _CALL_SECONDS
            or not kernel.is_inside_call(thread, number)
        ]
        self.hear()
        for thread in ended:
            self._land(thread)

    def _is_let_go(self, trace: Trace) -> bool:
        if trace.in_flight:
            return False
        # A close never comes for an open that failed.
        if trace.closes and trace.writer:
            is_open = kernel.is_open_for_writing(self._prefix + trace.path)
            if is_open is False or not trace.writer.is_running:
                self.hear()
                self._moment += 1
                trace.closes, trace.changed = 0, self._moment
        return not trace.closes

    def _status(self, path: str) -> Status:
        try:
            return os.lstat(self._prefix + path)
        except OSError:
            return None

    def _check(self, trace: Trace, status: Status) -> None:
        """A writer that has not closed the file yet has caused no event."""
        if status and stat.S_ISREG(status.st_mode) and trace.writer and not trace.disturbed:
            trace.disturbed = not trace.closes and self._is_in_other_hands(trace.path)
            if status.st_size >= trace.writer.terms.stored_below:
                trace.writer.own_large.add(status.st_ino)

    def settle(self, age: float, seconds: float) -> bool:
        """Keep what commands let go of `age` seconds ago. True if `seconds` ran out first."""
        self._land_all()
        start = time.monotonic()
        due: list[Trace] = []
        for trace in self._unsettled.values():
            if start - trace.touched_at < age or len(due) == 100:
                break
            due.append(trace)
        for trace in due:
            if time.monotonic() - start > seconds:
                return True
            if self._is_let_go(trace):
                self._settle(trace)
            elif self._unsettled.pop(trace.path, None):
                self._unsettled[trace.path], trace.touched_at = trace, start
        return len(due) == 100

    def _settle(self, trace: Trace) -> None:
        if (writer := trace.writer) is None:
            return
        status = self._status(trace.path)
        small = status is not None and status.st_size < writer.terms.stored_below
        # Half of the room stays free for what would otherwise be lost.
        keep = small and self._spooled < writer.terms.room // 2
        version = self._version(trace.path, SOMEONE_ELSE, status, writer.terms, keep=keep)
        # In this order, any write that reached the copy shows in one of the two.
        self._check(trace, status)
        self.hear()
        if trace.writer:
            self._close_stretch(trace, version._replace(author=trace.author))

    # What history asks

    def report(self) -> tuple[int, list[str]]:
        self._land_all()
        for trace in list(self._unsettled.values()):
            self._is_let_go(trace)
        self._traces = {path: t for path, t in self._traces.items() if not t.came_and_went}
        return self._moment, [*self._traces, *self._uncovered]

    def accounts(self, paths: Iterable[str]) -> dict[str, tuple[Any, ...]]:
        paths = list(paths)
        self.hear()
        for path in paths:
            if (trace := self._unsettled.get(path)) and not trace.in_flight:
                self._check(trace, self._status(path))
        self.hear()
        found: dict[str, tuple[Any, ...]] = {}
        for path in paths:
            if trace := self._traces.get(path):
                trace.told = len(trace.versions)
                found[path] = [*map(tuple, trace.versions)], trace.author, trace.as_of
            if path in self._uncovered:
                versions = found[path][0] if trace else []
                found[path] = versions, self._uncovered[path][0], trace.as_of if trace else 0
        return found

    def forget(self, looked_at: dict[str, int]) -> None:
        """History has recorded their accounts, and what the disk held after those moments."""
        for path, moment in looked_at.items():
            if self._uncovered.get(path, (0, moment + 1))[1] <= moment:
                del self._uncovered[path]
            if not (trace := self._traces.get(path)):
                continue
            del trace.versions[: trace.told]
            trace.told = 0
            is_over = trace.changed <= moment and not (trace.closes or trace.in_flight)
            if is_over or not (trace.writer or trace.versions):
                del self._traces[path]
                self._unsettled.pop(path, None)
        if not any(v.kept_at is not None for t in self._traces.values() for v in t.versions):
            self.spool.truncate(0)
            self._spooled = 0

    def rest(self) -> None:
        """No command is running: give the watches back."""
        if not self._unsettled:
            for watch in self._watched:
                self.events.unwatch(watch)
            self._watched.clear()
            self.folders_moved = True
