"""The set of paths touched since we last looked, so that a look costs what changed."""

import contextlib
import logging
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable

from watchdog import events
from watchdog.observers import Observer

from tui_agent.workspace.coverage import REGENERATED, REGENERATED_MARKERS, VERSION_CONTROL, is_cache
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.system import open_unnamed_file

_EVERYTHING = ""
_MARKER_PREFIX = ".tui-agent-marker-"
_MARKER_SECONDS = 0.25  # a move out of the tree stalls events for twice this; a walk is quicker
_MISSES_BEFORE_GIVING_UP = 3
# FSEvents tells of a write only once the file is closed, and watchdog not of the events it loses.
MISSES_SOME = sys.platform == "darwin"
_MOST_PATHS = 50_000
_STORM = 2500  # events in one second
_KINDS: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    *(events.FileModifiedEvent, events.FileAttribEvent, events.FileClosedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    *(events.DirAttribEvent, events.EventsLostEvent),
]


class _Complaints(logging.Handler):
    """watchdog only logs that it ran out of watches for a new folder."""

    def __init__(self, on_blind: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._on_blind = on_blind

    def emit(self, record: logging.LogRecord) -> None:
        # By the error that it carries, since the words may change.
        carried = record.args if isinstance(record.args, tuple) else ()
        if any(isinstance(each, OSError) for each in (*carried, *(record.exc_info or ()))):
            self._on_blind(record.getMessage())


class Watcher(events.FileSystemEventHandler):
    def __init__(self, workspace: Workspace, on_touch: Callable[[str], None]) -> None:
        self.problem: str | None = None  # why every look has to be a walk
        self._root = workspace.root
        self._prefix = os.path.join(workspace.root, "")
        self._own = workspace.own_prefixes
        self._on_touch = on_touch
        self._observer = Observer()
        self._complaints = _Complaints(self._go_blind)
        self._changed = threading.Condition()
        self._touched: set[str] = set()
        self._markers_on_the_way: dict[str, int | None] = {}  # name to open descriptor
        self._markers_closing: set[str] = set()
        self._has_seen_a_marker = False
        self._sat_out_a_storm = False
        self._second, self._events_this_second = 0, 0

    def start(self) -> None:
        logging.getLogger("watchdog").addHandler(self._complaints)
        # It warns, over the screen, of a folder that is removed and made again at once.
        warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"watchdog\.")
        try:
            self._observer.schedule(self, str(self._root), recursive=True, event_filter=_KINDS)
            self._observer.start()
        except OSError as error:
            self._go_blind(error.strerror or str(error))

    def stop(self) -> None:
        logging.getLogger("watchdog").removeHandler(self._complaints)
        self._observer.stop()
        with self._changed:
            while self._markers_on_the_way:
                self._drop_marker(next(iter(self._markers_on_the_way)))
            self._changed.notify_all()

    def take(self) -> set[str]:
        """Every path touched up to this call. Each stands for all under it; "" is the root."""
        caught_up = self.problem is None and self._catch_up()
        if self._sat_out_a_storm:
            self._observer.join()
            self._observer, self._sat_out_a_storm, caught_up = Observer(), False, False
            self.start()
        with self._changed:
            touched, self._touched = self._touched, set()
        return touched if caught_up else {_EVERYTHING, *touched}

    def has_fewer_than(self, count: int) -> bool:
        with self._changed:
            is_all = self._sat_out_a_storm or _EVERYTHING in self._touched
            return not is_all and len(self._touched) < count

    def put_back(self, paths: set[str]) -> None:
        with self._changed:
            self._touched |= paths

    def _go_blind(self, reason: str) -> None:
        self.problem = reason

    def _catch_up(self) -> bool:
        """Events come in order, so once our own marker arrives, all before it have."""
        with self._changed:
            if self._sat_out_a_storm:
                return False
            try:
                name = self._send_marker()
            except OSError:
                return False
            if self._changed.wait_for(
                lambda: name not in self._markers_on_the_way, _MARKER_SECONDS
            ):
                return True
            misses = len(self._markers_on_the_way)
            if misses >= _MISSES_BEFORE_GIVING_UP and not self._has_seen_a_marker:
                self._go_blind("this file system reports no changes")
            return False

    def _send_marker(self) -> str:
        if (descriptor := open_unnamed_file(self._root)) is None:
            # Closed at once, since some systems report nothing before that.
            descriptor, named = tempfile.mkstemp(prefix=_MARKER_PREFIX, dir=self._root)
            os.close(descriptor)
            with contextlib.suppress(OSError):
                os.unlink(named)
            self._markers_on_the_way[name := os.path.basename(named)] = None
            return name
        # It stays open until seen, so that no later marker can have the same inode and name.
        try:
            name = f"#{os.fstat(descriptor).st_ino}"
            os.write(descriptor, b".")
        except OSError:
            os.close(descriptor)
            raise
        self._markers_on_the_way[name] = descriptor
        return name

    def _drop_marker(self, name: str) -> None:
        if (descriptor := self._markers_on_the_way.pop(name)) is not None:
            self._markers_closing.add(name)
            os.close(descriptor)

    def _is_storm(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._events_this_second = second, 0
        self._events_this_second += 1
        return self._events_this_second == _STORM

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if self._is_storm():
            # So many events cost more than a walk, and watchdog pairs a backlog of renames in
            # quadratic time. Watching starts again with the next look.
            self._sat_out_a_storm = True
            self.stop()
            self._on_touch(_EVERYTHING)
        if event.is_synthetic:
            return  # these lie under a folder whose own event we get
        for absolute in filter(None, map(os.fsdecode, (event.src_path, event.dest_path))):
            if absolute.startswith(self._own):
                continue
            path = absolute[len(self._prefix) :].replace(os.sep, "/")
            with self._changed:
                if path in self._markers_closing and isinstance(event, events.FileClosedEvent):
                    self._markers_closing.discard(path)
                    continue
                if path in self._markers_on_the_way and (
                    path.startswith(_MARKER_PREFIX) or isinstance(event, events.FileModifiedEvent)
                ):
                    self._drop_marker(path)
                    self._has_seen_a_marker = True
                    self._changed.notify_all()
                    continue
                if (top := _worth_a_look(path)) is None:
                    continue
                self._touched.add(top)
                if len(self._touched) > _MOST_PATHS:
                    self._touched = {_EVERYTHING}
            self._on_touch(path)


def _worth_a_look(path: str) -> str | None:
    parts = path.split("/")
    for depth, name in enumerate(parts[:-1], 1):
        if name in VERSION_CONTROL:
            return None
        if name in REGENERATED:
            return None if is_cache(path) else "/".join(parts[:depth])
    if parts[-1] in REGENERATED_MARKERS:  # its folder may have left or entered coverage
        return "/".join(parts[:-1])
    return None if path.startswith(_MARKER_PREFIX) else path
