"""From a stopped call to the paths of the workspace that it is about to change."""

import contextlib
import errno
import os
import stat
import sys
from pathlib import Path
from typing import NamedTuple

# ruff: noqa: E402 (on other systems the type checker must stop before these imports)
assert sys.platform == "linux"

from tui_agent.errors import TuiAgentError
from tui_agent.execution.witness import kernel
from tui_agent.execution.witness.kernel import Act
from tui_agent.execution.witness.ledger import CannotKeep, Followed, Ledger, Status
from tui_agent.workspace.coverage import REGENERATED_MARKERS, Survey, is_cache
from tui_agent.workspace.disk import changed_before
from tui_agent.workspace.paths import Workspace, ancestors

_CREATING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_NO_REPLACE, _EXCHANGE = 1, 2
_MOST_LINKS = 40
_MOST_FOLDERS = 64  # to climb, in search of the workspace under another name
# The call itself will fail with these too.
_HOPELESS = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.EFAULT, errno.ESRCH)


class _Place(NamedTuple):
    seen_as: str  # through /proc, and so as the command sees it
    status: Status
    path: str | None  # None unless it is covered
    uncovered_folder: str | None = None


class Writes:
    def __init__(self, workspace: Workspace, ledger: Ledger, notices: kernel.Notices) -> None:
        self._workspace, self._ledger, self._notices = workspace, ledger, notices
        self._prefix = os.path.join(workspace.root, "")
        self._survey = Survey(workspace)  # for its rules alone: its look at the disk is old
        self._shapes = kernel.shapes(kernel.MACHINE)
        # By device and inode: a covered folder's path and a slash, or the uncovered one above it.
        self._folders: dict[tuple[int, int], tuple[str | None, str | None]] = {}
        self._outside: set[tuple[str, tuple[int, int]]] = set()
        self._skipped: dict[str, bool] = {}

    def forget_places(self) -> None:
        self._folders.clear()
        self._outside.clear()
        self._ledger.folders_moved = False

    def forget_coverage(self) -> None:
        self._skipped.clear()
        self._ledger.folders_moved = True

    def hear(self, command: Followed, notice: tuple[int, ...]) -> int:
        """Enter the call in the ledger. Returns the error to fail it with, or 0."""
        try:
            if command.confined and command.is_starting:
                if os.readlink(f"/proc/{notice[0]}/exe").endswith("/bwrap"):
                    return self.hear_set_up(notice)
                command.is_starting = _shares_our("pid", notice[0])
            self._hear(command, notice)
        except CannotKeep as refusal:
            command.refused.append(str(refusal))
            return errno.EROFS
        except (OSError, TuiAgentError) as error:
            code = getattr(error, "errno", None)
            # Where only a parent may read a process, the owner of its namespace still may. So
            # all that we miss of a sandbox is its setting up.
            is_setup = code == errno.EPERM and command.confined and _shares_our("user", notice[0])
            command.is_vouched_for &= code in _HOPELESS or is_setup
        return 0

    def hear_set_up(self, notice: tuple[int, ...]) -> int:
        """Bubblewrap makes any mount point that it misses, so a file that the user has just
        deleted would come back, empty. Returns the error that keeps it from doing so, or 0."""
        thread, number, *arguments = notice
        act, where, flags_at, _ = self._shapes[number]
        with contextlib.suppress(OSError):
            flags = _CREATING if flags_at is None else arguments[flags_at]
            if act is Act.OPEN_HOW:
                flags = self._notices.number(thread, flags)
            if flags & os.O_CREAT and act in (Act.MAKE, Act.OPEN, Act.OPEN_HOW):
                above = _seen_as(thread, *self._name(notice, where)).rpartition("/")[0]
                # It builds the new tree under a folder of its own.
                _, root, folder = f"{_real_path(above)}/".partition(self._prefix)
                if root and os.path.samefile(above, root + folder):
                    return errno.EEXIST if act is Act.MAKE or flags & os.O_EXCL else errno.EROFS
        return 0

    def brought_in(self, command: Followed) -> dict[str, str]:
        """What it took from a place that is not covered, and where that is now, or ""."""
        present = {
            source: path
            for path, (source, _) in command.brought_in.items()
            if os.path.lexists(self._prefix + path) and not os.path.lexists(source)
        }
        return dict.fromkeys(command.used_up, "") | present

    def _hear(self, command: Followed, notice: tuple[int, ...]) -> None:
        thread, number, *arguments = notice
        act, where, flags_at, target = self._shapes[number]
        flags = 0 if flags_at is None else arguments[flags_at]
        if act is Act.OPEN_HOW:
            act, flags = Act.OPEN, self._notices.number(thread, flags)
            if not flags & kernel.WRITING:
                return
        self._ledger.begin(thread, number)
        if self._ledger.folders_moved:
            self.forget_places()
        if act is Act.OPEN:
            flags = flags or _CREATING
            follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        else:
            follow = act is Act.CHMOD or act is Act.TRUNCATE
        if not (place := self._place(command, notice, where, follow)):
            return
        if act is Act.OPEN:
            self._open(command, place, flags)
        elif act is Act.MAKE:
            if not place.status:
                self._touch(command, place)
        elif act is Act.REMOVE:
            self._remove(command, place)
        elif act is Act.CHMOD or act is Act.TRUNCATE:
            if place.status:
                self._change_in_place(command, place, destroys=act is Act.TRUNCATE)
        elif to := self._place(command, notice, target, follow=False):
            if act is Act.LINK:
                self._link(command, place, to)
            elif place.status and not (to.status and flags & _NO_REPLACE):
                self._rename(command, place, to, replaces=not flags & _EXCHANGE)
                if flags & _EXCHANGE and to.status:
                    self._rename(command, to, place, replaces=False)

    # Where it is

    def _name(
        self, notice: tuple[int, ...], where: tuple[int | None, int | None]
    ) -> tuple[str, str]:
        """As the call gives it, after the folder that it starts from."""
        thread, arguments = notice[0], notice[2:]
        folder_at, name_at = where
        descriptor = -1 if folder_at is None else arguments[folder_at] & 0xFFFFFFFF
        is_open = 0 <= descriptor < 2**31
        base = f"/proc/{thread}/fd/{descriptor}" if is_open else f"/proc/{thread}/cwd"
        name = "" if name_at is None else self._notices.text(thread, arguments[name_at])
        return base, name or os.readlink(base)

    def _place(
        self,
        command: Followed,
        notice: tuple[int, ...],
        where: tuple[int | None, int | None],
        follow: bool,
    ) -> _Place | None:
        base, name = self._name(notice, where)
        if name == "/dev/null":
            return None
        for _ in range(_MOST_LINKS):
            seen_as = _seen_as(notice[0], base, name)
            above, _, last = seen_as.rpartition("/")
            if last in (".", ".."):
                name = _real_path(seen_as)
                continue
            try:
                status = os.lstat(seen_as)
            except FileNotFoundError:
                status = None
            if follow and status and stat.S_ISLNK(status.st_mode):
                base, name = above, os.readlink(seen_as)
                continue
            found = os.stat(above)
            key = found.st_dev, found.st_ino
            if (known := self._folders.get(key)) is None:
                # A folder that is outside by one way to it may be inside by another.
                if (above, key) in self._outside or not (
                    known := self._meet(command, above, found)
                ):
                    self._outside.add((above, key))
                    return _Place(seen_as, status, None)
                self._folders[key] = known
            folder, uncovered = known
            if last in REGENERATED_MARKERS:
                self.forget_coverage()
            return _Place(seen_as, status, None if folder is None else folder + last, uncovered)
        return None

    def _meet(
        self, command: Followed, seen_as: str, found: os.stat_result
    ) -> tuple[str | None, str | None] | None:
        if (folder := self._recorded(seen_as, found)) is None:
            return None
        try:
            return self._enter(command, folder)
        except OSError:  # the write may yet succeed, and must not then pass for the user's
            command.is_vouched_for = False
            raise

    def _enter(self, command: Followed, folder: str) -> tuple[str | None, str | None]:
        for above in reversed([folder, *ancestors(folder)] if folder else []):
            if above not in self._skipped:
                status = os.lstat(self._prefix + above)
                self._skipped[above] = bool(self._survey.why_skipped(above, status))
            if self._skipped[above]:
                return None, None if is_cache(folder) else above
        self._ledger.watch(folder, command)
        return folder and f"{folder}/", None

    def _recorded(self, seen_as: str, found: os.stat_result) -> str | None:
        """The folder's path, by what it is: a mount may give it another, or its own to another."""
        real = os.path.join(_real_path(seen_as), "")
        with contextlib.suppress(FileNotFoundError):
            if real.startswith(self._prefix) and os.path.samestat(found, os.stat(real)):
                return real[len(self._prefix) : -1]
        names, root = real.split("/")[:-1], os.stat(self._prefix)
        for depth in range(min(len(names), _MOST_FOLDERS)):
            if os.path.samestat(os.stat(seen_as + "/.." * depth), root):
                return "/".join(names[len(names) - depth :])
        return None

    # What it does

    def _touch(self, command: Followed, place: _Place) -> None:
        if place.path:
            self._ledger.announce(place.path, command, place.status)
        elif place.uncovered_folder:
            above, _, name = place.seen_as.rpartition("/")
            is_futile = command.confined and os.statvfs(above).f_flag & os.ST_RDONLY
            if not (is_futile or is_cache(name)):
                self._ledger.inside_uncovered(place.uncovered_folder, command)

    def _open(self, command: Followed, place: _Place, flags: int) -> None:
        if status := place.status:
            is_futile = (
                flags & os.O_EXCL and flags & os.O_CREAT
            ) or not flags & kernel.WRITING & ~os.O_CREAT
            if is_futile or not stat.S_ISREG(status.st_mode):
                return
            if place.path and not os.access(place.seen_as, os.W_OK):
                return
        elif not flags & os.O_CREAT:
            return
        closes = 1 if flags & (os.O_WRONLY | os.O_RDWR) else 0
        self._change_in_place(command, place, destroys=True, closes=closes)

    def _change_in_place(
        self, command: Followed, place: _Place, *, destroys: bool, closes: int = 0
    ) -> None:
        _, status, path, _ = place
        if path:
            trace = self._ledger.announce(
                path, command, status, destroys=destroys, opens=closes > 0
            )
            trace.closes += closes
            if not status:
                command.made[path.rpartition("/")[2]] = path
            elif destroys:
                _use_up(command, path, status)
        else:
            self._touch(command, place)
        if status and status.st_nlink > 1 and stat.S_ISREG(status.st_mode):
            names = command.names.setdefault(status.st_ino, set())
            for other in names - {path}:
                with contextlib.suppress(OSError):
                    if os.path.samestat(status, os.lstat(self._prefix + other)):
                        self._ledger.announce(other, command, status).closes += closes
            names.update([path] if path else [])
            command.hard_links.add(status.st_ino)

    def _remove(self, command: Followed, place: _Place) -> None:
        seen_as, status, path, uncovered_folder = place
        if not status:
            return
        if stat.S_ISDIR(status.st_mode):
            self._ledger.folders_moved = True
            self._skipped.pop(path or uncovered_folder or "", None)
        if path:
            self._ledger.announce(path, command, status, destroys=True).moves += 1
            _use_up(command, path, status)
        elif uncovered_folder:
            self._touch(command, place)
        elif (copy := command.made.get(seen_as.rpartition("/")[2])) and (
            os.lstat(self._prefix + copy).st_size == status.st_size
        ):
            _bring_in(command, place, copy)  # a move by other means, as rsync's

    def _link(self, command: Followed, source: _Place, target: _Place) -> None:
        if target.status:
            return
        if source.path and source.status:  # the new name is a way to overwrite it
            self._ledger.announce(source.path, command, source.status, destroys=True)
            names = command.names.setdefault(source.status.st_ino, set())
            names.update(filter(None, (source.path, target.path)))
        if target.path:
            self._ledger.announce(target.path, command, None).closes += _is_being_made(
                command, source
            )
        else:
            self._touch(command, target)

    def _rename(self, command: Followed, source: _Place, target: _Place, *, replaces: bool) -> None:
        assert source.status is not None
        left = arrived = None
        if source.path:
            left = self._ledger.announce(source.path, command, source.status, keeps=True)
        if target.path:
            arrived = self._ledger.announce(target.path, command, target.status, destroys=replaces)
            arrived.moves += 1
            if target.status and replaces:
                _use_up(command, target.path, target.status)
            command.made[target.path.rpartition("/")[2]] = target.path
            if not source.path:
                _bring_in(command, source, target.path)
                arrived.closes += _is_being_made(command, source)
            elif source.path in command.brought_in:
                command.brought_in[target.path] = command.brought_in[source.path]
        if left:
            left.moves, left.moved_to = left.moves + 1, arrived
            if arrived:
                arrived.closes += left.closes
        for place in (source, target):
            if not place.path:
                self._touch(command, place)
        if stat.S_ISDIR(source.status.st_mode):
            self.forget_coverage()
            if source.path or target.path:
                self._rename_contents(command, source, target)

    def _rename_contents(self, command: Followed, source: _Place, target: _Place) -> None:
        """All that a folder holds moves with it, and causes no event."""
        if source.path:
            survey, top = Survey(self._workspace), source.path
        else:
            above, _, top = source.seen_as.rpartition("/")
            survey = Survey(self._workspace, Path(above))
        for path, status, skipped in survey.walk(top):
            if source.path and not skipped and stat.S_ISDIR(status.st_mode):
                self._ledger.watch(path, command)
            if path == top:
                continue
            left = self._ledger.announce(path, command, status, keeps=True) if source.path else None
            if target.path:
                arrived = self._ledger.announce(target.path + path[len(top) :], command, None)
                arrived.closes += left.closes if left else 0


def _seen_as(thread: int, base: str, name: str) -> str:
    return (_absolute(thread, name) if name[0] == "/" else f"{base}/{name}").rstrip("/")


def _absolute(thread: int, name: str) -> str:
    for own, theirs in (("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")):
        if name.startswith(own):
            return f"/proc/{thread}/{theirs}{name[len(own) :]}"
    return f"/proc/{thread}/root{name}" if name.strip("/") else f"/proc/{thread}/root/dev/null"


def _shares_our(namespace: str, thread: int) -> bool:
    try:
        return os.path.samefile(f"/proc/{thread}/ns/{namespace}", f"/proc/self/ns/{namespace}")
    except OSError:
        return False


def _real_path(seen_as: str) -> str:
    descriptor = os.open(seen_as, os.O_PATH)
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _is_being_made(command: Followed, source: _Place) -> bool:
    """Whether it is a new file, from out of our sight, that the command may still hold open."""
    status = source.status
    if source.path or not status or stat.S_ISDIR(status.st_mode):
        return False
    is_new = not changed_before(status, command.terms.since_ns)
    return is_new and kernel.is_open_for_writing(source.seen_as) is not False


def _bring_in(command: Followed, source: _Place, path: str) -> None:
    # In a sandbox, all that can be moved in is its own scratch.
    status = source.status
    if status and not command.confined and changed_before(status, command.terms.since_ns):
        above, _, name = source.seen_as.rpartition("/")
        with contextlib.suppress(OSError):
            command.brought_in[path] = os.path.join(_real_path(above), name), status.st_size


def _use_up(command: Followed, path: str, status: os.stat_result) -> None:
    source, size = command.brought_in.get(path, ("", -1))
    if size == status.st_size and not os.path.lexists(source):
        command.used_up.add(source)
