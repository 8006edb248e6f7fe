"""Forked children, so that a test can kill, confine or starve the product and live on."""

import contextlib
import ctypes
import io
import os
import pickle
import resource
import signal
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

import pytest

from tui_agent.cli.main import main

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_USER_NAMESPACE, _NEW_MOUNT_NAMESPACE = 0x10000000, 0x20000
_CAPABILITY_VERSION = 0x20080522
_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 36, 38


class Child:
    def __init__(self, work):
        self._answer = tempfile.TemporaryFile()  # noqa: SIM115
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _libc.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
                pickle.dump(_outcome_of(work), self._answer)
                self._answer.flush()
            finally:
                os._exit(0)

    def wait(self):
        """What the work returned, or None if a signal ended it. Its failure is raised here."""
        status = os.waitpid(self.pid, 0)[1]
        self.signal = os.WTERMSIG(status) if os.WIFSIGNALED(status) else None
        with self._answer:
            if self.signal:
                return None
            self._answer.seek(0)
            ending, value = pickle.load(self._answer)
        if ending == "skipped":
            pytest.skip(value)
        if ending == "failed":
            pytest.fail(value, pytrace=False)
        return value


def _outcome_of(work):
    try:
        return "returned", work()
    except pytest.skip.Exception as reason:
        return "skipped", str(reason)
    except BaseException:
        return "failed", traceback.format_exc()


def in_child(work):
    child = Child(work)
    value = child.wait()
    assert child.signal is None
    return value


@dataclass(frozen=True)
class Ran:
    code: int
    output: str


def command(root, *arguments):
    """The command line, in this process. `run` sets signal handlers, so give it a child."""
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        code = main(["-C", str(root), *arguments])
    return Ran(code, output.buffer.getvalue().decode())


def become_ordinary_user():
    """Root without its capabilities is refused just what any other owner of a file is."""
    assert _libc.prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    assert _libc.capset(header, nothing) == 0


def adopt_orphans():
    assert _libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def wait_for_orphans():
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def cap_memory(megabytes):
    """Allow this much address space beyond what the test's process came with."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + megabytes * 1_000_000
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def _enter_own_namespaces():
    user, group = os.getuid(), os.getgid()
    if _libc.unshare(_NEW_USER_NAMESPACE | _NEW_MOUNT_NAMESPACE):
        pytest.skip("user namespaces are not available")
    try:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    except OSError:
        pytest.skip("user namespaces are restricted")


def mount_small_disk(folder, megabytes):
    """Only this process and its children see it."""
    _enter_own_namespaces()
    mount_tmpfs(folder, megabytes)


def mount_tmpfs(folder, megabytes):
    if _libc.mount(b"tmpfs", os.fsencode(folder), b"tmpfs", 0, b"size=%dm,mode=700" % megabytes):
        pytest.skip("a tmpfs cannot be mounted")


def limit_inotify(what, count):
    """The limit is the new user namespace's own. The machine's stays as it is."""
    _enter_own_namespaces()
    try:
        Path(f"/proc/sys/user/max_inotify_{what}").write_text(str(count))
    except OSError:
        pytest.skip("a user namespace cannot set its own limits")
