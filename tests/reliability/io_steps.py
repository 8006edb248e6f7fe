"""Stepping in at each call into the file system or SQLite, with no hook in the product."""

import contextlib
import errno
import io
import os
import resource
import signal
import sqlite3
import sys
import threading

from tui_agent.workspace import system

_OS_CALLS = {
    *(os.open, os.stat, os.lstat, os.listdir, os.readlink, os.write, os.fsync, os.utime, io.open),
    *(os.rename, os.replace, os.unlink, os.symlink, os.mkdir, os.rmdir),
    *(os.chmod, os.fchmod, os.fchown),
}
_FILE_CALLS = {"readall", "write", "flush", "truncate"}
_SQL_CALLS = {"execute", "executemany", "executescript"}


def _name_of(function):
    owner, name = function.__self__, function.__name__
    if function is sqlite3.connect or (
        isinstance(owner, sqlite3.Connection) and name in _SQL_CALLS
    ):
        return f"sqlite.{name}"
    if isinstance(owner, io.FileIO | io.BufferedWriter) and name in _FILE_CALLS:
        return f"file.{name}"
    return f"os.{name}" if owner in (sys.modules["posix"], io) and function in _OS_CALLS else None


def _varies(frame):
    """Imports, and the look through other programs' open files, differ from run to run."""
    code = frame.f_code
    return code.co_filename.startswith("<frozen importlib") or code is system._writing_to.__code__


@contextlib.contextmanager
def stepping(at=None, act=None, *, after=False):
    """Call `act` at step `at`: a number, or a condition. Yields the steps so far."""
    steps, counting = [], threading.Lock()
    moment = "c_return" if after else "c_call"

    def watch(frame, event, function):
        if event == moment and not _varies(frame) and (name := _name_of(function)):
            with counting:
                steps.append(name)
                is_due = at() if callable(at) else len(steps) - 1 == at
            if is_due:
                act(name)

    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # for `tear`, which any thread may call
    threading.setprofile(watch)
    sys.setprofile(watch)
    try:
        yield steps
    finally:
        sys.setprofile(None)
        threading.setprofile(None)


def fail(step):
    if step.startswith("sqlite"):
        raise sqlite3.OperationalError("disk I/O error")
    raise OSError(errno.EIO, os.strerror(errno.EIO))


def die(step):
    os.kill(os.getpid(), signal.SIGKILL)


def tear(step):
    """Let the kernel write the first bytes of a file, and end the process at the next."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (6, 6))
