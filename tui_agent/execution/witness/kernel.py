"""Linux's part: the seccomp filter, the calls that it stops, and inotify."""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import struct
import sys
from enum import Enum, auto
from typing import NamedTuple

assert sys.platform == "linux"

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return result


class Act(Enum):
    OPEN = auto()
    OPEN_HOW = auto()  # its flags are in memory, where a filter cannot look
    REMOVE = auto()
    RENAME = auto()
    LINK = auto()
    MAKE = auto()
    CHMOD = auto()
    TRUNCATE = auto()


class Shape(NamedTuple):
    """Which arguments say what. A place is a folder's descriptor and a name."""

    act: Act
    place: tuple[int | None, int | None]
    flags: int | None = None
    target: tuple[int | None, int | None] = (None, None)


# Each call's number on x86_64 and on aarch64, which has only the newer forms.
_CALLS = {
    "open": (2, None, Shape(Act.OPEN, (None, 0), 1)),
    "openat": (257, 56, Shape(Act.OPEN, (0, 1), 2)),
    "openat2": (437, 437, Shape(Act.OPEN_HOW, (0, 1), 2)),
    "creat": (85, None, Shape(Act.OPEN, (None, 0))),
    "unlink": (87, None, Shape(Act.REMOVE, (None, 0))),
    "rmdir": (84, None, Shape(Act.REMOVE, (None, 0))),
    "unlinkat": (263, 35, Shape(Act.REMOVE, (0, 1))),
    "rename": (82, None, Shape(Act.RENAME, (None, 0), None, (None, 1))),
    "renameat": (264, 38, Shape(Act.RENAME, (0, 1), None, (2, 3))),
    "renameat2": (316, 276, Shape(Act.RENAME, (0, 1), 4, (2, 3))),
    "link": (86, None, Shape(Act.LINK, (None, 0), None, (None, 1))),
    "linkat": (265, 37, Shape(Act.LINK, (0, 1), None, (2, 3))),
    "mkdir": (83, None, Shape(Act.MAKE, (None, 0))),
    "mkdirat": (258, 34, Shape(Act.MAKE, (0, 1))),
    "mknod": (133, None, Shape(Act.MAKE, (None, 0))),
    "mknodat": (259, 33, Shape(Act.MAKE, (0, 1))),
    "symlink": (88, None, Shape(Act.MAKE, (None, 1))),
    "symlinkat": (266, 36, Shape(Act.MAKE, (1, 2))),
    "chmod": (90, None, Shape(Act.CHMOD, (None, 0))),
    "fchmod": (91, 52, Shape(Act.CHMOD, (0, None))),
    "fchmodat": (268, 53, Shape(Act.CHMOD, (0, 1))),
    "fchmodat2": (452, 452, Shape(Act.CHMOD, (0, 1))),
    "truncate": (76, 45, Shape(Act.TRUNCATE, (None, 0))),
}
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}  # its tag, and `seccomp`
MACHINE = os.uname().machine


def shapes(machine: str) -> dict[int, Shape]:
    numbered = (
        (intel if machine == "x86_64" else arm, shape) for intel, arm, shape in _CALLS.values()
    )
    return {number: shape for number, shape in numbered if number is not None}


def program(machine: str) -> bytes:
    """Classic BPF that stops the calls that write, and lets all others by."""
    load, if_equal, if_any_bit, give = 0x20, 0x15, 0x45, 0x06
    allow, notify = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x7FC00000)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, _MACHINES[machine][0]), allow, (load, 0, 0, 0)]
    for number, shape in shapes(machine).items():
        then = [notify]
        if shape.act is Act.OPEN and shape.flags is not None:
            then = [(load, 0, 0, 16 + 8 * shape.flags), (if_any_bit, 0, 1, WRITING), notify, allow]
        steps += [(if_equal, 0, len(then), number), *then]
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, allow))


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_char_p))


def install_filter(*, may_drop_privileges: bool) -> int:
    """On this thread and all that it starts, for good. Returns the descriptor to listen on."""
    # Before 5.8 a listener is not told that its last process has ended.
    release = tuple(map(int, os.uname().release.partition("-")[0].split(".")[:2]))
    if MACHINE not in _MACHINES or sys.maxsize < 2**32 or release < (5, 8):
        raise OSError(errno.ENOSYS, "it needs Linux 5.8, on x86_64 or aarch64")
    steps = program(MACHINE)
    described = _Program(len(steps) // 8, steps)
    # SPEC_ALLOW: some kernels would otherwise slow the command with a speculation defence.
    # WAIT_KILLABLE_RECV: a signal does not break off a call that the listener is looking at.
    flags = 8 | 4 | (32 if release >= (5, 19) else 0)
    numbers = (ctypes.c_long(each) for each in (_MACHINES[MACHINE][1], 1, flags))
    arguments = (*numbers, ctypes.byref(described))
    try:
        listener = _checked(_libc.syscall(*arguments))
    except OSError as error:
        if error.errno != errno.EACCES or not may_drop_privileges:
            raise
        _checked(_libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))))  # PR_SET_NO_NEW_PRIVS
        listener = _checked(_libc.syscall(*arguments))
    if release >= (6, 6):  # hand the processor straight to the listener and back
        _libc.ioctl(listener, ctypes.c_ulong(0x40082104), ctypes.c_ulong(1))
    return listener


_NOTICE = struct.Struct("8xI4xi12x6Q")  # after its id: the thread, the call's number, its arguments
_BLANK = bytes(_NOTICE.size)
_GO_ON = struct.pack("qiI", 0, 0, 1)
_MOST_NAMES_FIT, _ALL_NAMES_FIT = 256, 4096
_AS_NAME = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


class Notices:
    """The stopped call at hand. It is in shared memory, so a forked process can answer it too."""

    def __init__(self) -> None:
        self._notice = mmap.mmap(-1, _NOTICE.size)
        self._text = ctypes.create_string_buffer(_ALL_NAMES_FIT + 1)
        self._there = (ctypes.c_size_t * 2)()
        here = (ctypes.c_size_t * 2)(ctypes.addressof(self._text), _ALL_NAMES_FIT)
        one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
        self._how = here, one, self._there, one, none

    def receive(self, listener: int) -> tuple[int, ...] | None:
        """The thread, the call's number and its arguments. None if it has gone meanwhile."""
        self._notice[:] = _BLANK
        try:
            fcntl.ioctl(listener, 0xC0502100, self._notice)
        except OSError:
            return None
        return _NOTICE.unpack(self._notice)

    def answer(self, listener: int, error: int = 0) -> None:
        """Let the call go on, or fail it."""
        verdict = struct.pack("qiI", 0, -error, 0) if error else _GO_ON
        try:
            fcntl.ioctl(listener, 0xC0182101, bytearray(self._notice[:8] + verdict))
        except OSError:
            return  # it was killed

    def _read(self, thread: int, address: int, size: int) -> int:
        self._there[:] = [address, size]
        return _checked(_libc.process_vm_readv(thread, *self._how))

    def text(self, thread: int, address: int) -> str:
        if self._read(thread, address, _MOST_NAMES_FIT) <= len(name := self._text.value):
            self._read(thread, address, _ALL_NAMES_FIT)
            name = self._text.value
        return name.decode(*_AS_NAME)

    def number(self, thread: int, address: int) -> int:
        self._read(thread, address, 8)
        return int.from_bytes(self._text.raw[:8], sys.byteorder)


def is_inside_call(thread: int, number: int) -> bool:
    """False once the thread has surely finished that call."""
    try:
        with open(f"/proc/{thread}/syscall") as file:
            return file.read().split()[0] in ("running", str(number))
    except (FileNotFoundError, ProcessLookupError):
        return False
    except OSError:
        return True


def is_open_for_writing(path: str) -> bool | None:
    """By any process at all. None where the kernel does not say."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    except OSError:
        return None
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    finally:
        os.close(descriptor)
    return False


MODIFIED, CLOSED, MOVED_FROM, MOVED_TO, DELETED = 0x2, 0x8, 0x40, 0x80, 0x200
OVERFLOWED, UNWATCHED, IS_FOLDER = 0x4000, 0x8000, 0x40000000
_KINDS = CLOSED | MOVED_FROM | MOVED_TO | DELETED | 0x4000000  # EXCL_UNLINK
_FLOOD = 500  # writes in a folder, with no other event between them
_EVENT = struct.Struct("iIII")


class Events:
    """inotify, read only when asked, so that its events fall in order among the stopped calls."""

    def __init__(self) -> None:
        self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, bytes] = {}
        self._writes: dict[int, int] = {}
        self._pending = select.poll()
        self._pending.register(self._descriptor, select.POLLIN)

    def fileno(self) -> int:
        return self._descriptor

    def watch_folder(self, path: str) -> int:
        # The kernel folds equal neighbours into one event. MODIFIED keeps two closes apart.
        name = os.fsencode(path)
        watch = _checked(_libc.inotify_add_watch(self._descriptor, name, _KINDS | MODIFIED))
        self._paths[watch] = name
        return watch

    def part_closes(self, path: str) -> None:
        """So does an event of the file's own, should two writers close it at once."""
        once = ctypes.c_uint32(CLOSED | 0x80000000)
        _libc.inotify_add_watch(self._descriptor, os.fsencode(path), once)

    def unwatch(self, watch: int) -> None:
        _libc.inotify_rm_watch(self._descriptor, watch)

    def take(self) -> list[tuple[int, int, int, str]]:
        """Each one's watch, kind, cookie and name."""
        found: list[tuple[int, int, int, str]] = []
        while self._pending.poll(0):
            data, at = os.read(self._descriptor, 8192), 0
            end = len(data)
            while at < end:
                watch, kind, cookie, size = _EVENT.unpack_from(data, at)
                at += 16 + size
                if not kind & MODIFIED:
                    self._writes.pop(watch, None)
                    if kind & UNWATCHED:
                        self._paths.pop(watch, None)
                    name = data[at - size : at].rstrip(b"\0").decode(*_AS_NAME)
                    found.append((watch, kind, cookie, name))
                    continue
                self._writes[watch] = writes = self._writes.get(watch, 0) + 1
                if writes % _FLOOD == 0 and watch in self._paths:  # before the queue overflows
                    _libc.inotify_add_watch(self._descriptor, self._paths[watch], _KINDS)
            if end < 7000:
                break
        return found
