"""Every call that differs between POSIX and Windows."""

import contextlib
import errno
import functools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

if sys.platform == "win32":
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
    WRITE_FLAGS = os.O_WRONLY | os.O_BINARY
    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
else:
    # Without O_NONBLOCK, a FIFO put in a file's place would hang the open.
    READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    WRITE_FLAGS = os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


def flush_file(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # A plain fsync stops at the drive's cache there. Some file systems have nothing better.
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def flush_folder(path: str) -> None:
    """Make renames in a folder durable. Windows has no such call; NTFS journals them."""
    if sys.platform != "win32":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            flush_file(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as on some network and shared folders
                raise
        finally:
            os.close(descriptor)


def swap(first: str, second: str) -> bool:
    """Exchange two paths in one step. False, with nothing done, where the system cannot."""
    return _rename_with_flag(first, second, 2)  # RENAME_EXCHANGE, or macOS's RENAME_SWAP


def rename_to_free_name(source: str, target: str) -> None:
    """Raises `FileExistsError` if the target is taken."""
    flag = 4 if sys.platform == "darwin" else 1  # RENAME_EXCL, or Linux's RENAME_NOREPLACE
    if not _rename_with_flag(source, target, flag):
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        os.rename(source, target)


def _rename_with_flag(source: str, target: str, flag: int) -> bool:
    code = _flagged_rename()(os.fsencode(source), os.fsencode(target), flag)
    # Some sandboxes answer EPERM to any call they do not know. A real refusal comes again.
    if code and code not in (*_UNSUPPORTED, errno.EPERM):
        raise OSError(code, os.strerror(code), target)
    return not code


@functools.cache
def _flagged_rename() -> Callable[[bytes, bytes, int], int]:
    """The C library's call, which Python does not wrap, made to return its error number."""
    import ctypes

    libc = None if sys.platform == "win32" else ctypes.CDLL(None, use_errno=True)
    current_folder = -100  # AT_FDCWD

    def rename(source: bytes, target: bytes, flag: int) -> int:
        if libc and hasattr(libc, "renameat2"):
            failed = libc.renameat2(current_folder, source, current_folder, target, flag)
        elif libc and hasattr(libc, "renamex_np"):
            failed = libc.renamex_np(source, target, flag)
        else:
            return errno.ENOSYS
        return ctypes.get_errno() if failed else 0

    return rename


def set_owner_and_mode(descriptor: int, path: str, like: os.stat_result | None, mode: int) -> None:
    if sys.platform == "win32":
        os.chmod(path, mode)
    else:
        now = os.fstat(descriptor)
        if like is not None and (like.st_uid, like.st_gid) != (now.st_uid, now.st_gid):
            # Only root may give a file away, but any member of a group may keep it in that group.
            for user, group in ((-1, like.st_gid), (like.st_uid, -1)):
                try:
                    os.fchown(descriptor, user, group)
                except OSError as error:  # EINVAL is an owner unknown inside this container
                    if error.errno not in (*_UNSUPPORTED, errno.EPERM, errno.EACCES):
                        raise
        os.fchmod(descriptor, mode)  # last, as a change of owner clears set-id bits


def open_unnamed_file(folder: Path) -> int | None:
    """A file that raises events in `folder` and never appears in it, where Linux allows."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    return None


def lower_priority() -> None:
    if sys.platform != "win32":
        os.nice(10)


def shell_name() -> str:
    """Models write POSIX shell, so the user's own shell, which may be fish, is not used."""
    return "bash" if shutil.which("bash") else "cmd" if sys.platform == "win32" else "sh"


def start_process(
    argv: Sequence[str], folder: Path, env: Mapping[str, str], pass_fds: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Run in a process group of its own, with no terminal to prompt on or draw over."""
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    else:
        flags = 0
    return subprocess.Popen(
        argv,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        start_new_session=True,
        creationflags=flags,
        pass_fds=pass_fds,
    )


def end_process_group(leader: int, *, force: bool) -> None:
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/PID", str(leader), *(["/F"] if force else [])]
        subprocess.run(command, capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL if force else signal.SIGTERM)


def process_group_lives(leader: int) -> bool:
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, 0)
            return True
    return False


def _read_umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


_UMASK = _read_umask()
NEW_FILE_MODE = 0o666 & ~_UMASK
NEW_FOLDER_MODE = 0o777 & ~_UMASK


_START = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def own_module(name: str, *arguments: str) -> list[str]:
    # -P keeps the workspace off the import path, so that its files never run in place of ours.
    package_parent = str(Path(__file__).parents[2])
    python = [sys.executable, "-P", "-X", "utf8"]
    return [*python, "-c", _START, package_parent, f"tui_agent.{name}", *arguments]
