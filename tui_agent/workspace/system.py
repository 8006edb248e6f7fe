"""Every call that differs between POSIX and Windows."""

import contextlib
import errno
import functools
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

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
_REFUSED = (*_UNSUPPORTED, errno.EPERM, errno.EACCES)
_Result = TypeVar("_Result")


def patiently(step: Callable[[], _Result]) -> _Result:
    """Windows refuses to touch a file that is open, as a scanner or an indexer has it briefly."""
    for pause in (0.01, 0.02, 0.05, 0.1, 0.3, 0.5):
        try:
            return step()
        except PermissionError as error:
            if getattr(error, "winerror", None) not in (5, 32, 33):  # denied, shared, locked
                raise
        time.sleep(pause)
    return step()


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
        patiently(lambda: os.rename(source, target))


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
                    if error.errno not in _REFUSED:
                        raise
        os.fchmod(descriptor, mode)  # last, as a change of owner clears set-id bits


def attributes_of(file: int | str) -> bytes | None:
    """Extended attributes, among which Linux keeps the ACL. None where they cannot be read."""
    if sys.platform == "linux":
        try:
            names = [name for name in os.listxattr(file) if name not in _OF_THE_BYTES]
            found = {os.fsencode(name): os.getxattr(file, name) for name in sorted(names)}
            return msgspec.msgpack.encode(found) if found else b""
        except OSError as error:
            if error.errno not in (*_REFUSED, errno.ENOENT, errno.ENODATA):
                raise
    return None


# These vouch for one content, and the kernel drops or remakes them at any write.
_OF_THE_BYTES = ("security.capability", "security.ima", "security.evm")


def _by_name(attributes: bytes | None) -> dict[bytes, bytes]:
    return msgspec.msgpack.decode(attributes, type=dict[bytes, bytes]) if attributes else {}


def set_attributes(file: int | str, attributes: bytes) -> None:
    """Call before setting the mode, which an ACL changes."""
    if sys.platform == "linux" and (inherited := attributes_of(file)) not in (None, attributes):
        old, new = _by_name(inherited), _by_name(attributes)
        for name in sorted(old | new, reverse=True):  # an ACL may forbid setting `user.*` after it
            try:
                if name in new:
                    os.setxattr(file, name, new[name])
                else:
                    os.removexattr(file, name)
            except OSError as error:
                if error.errno not in _REFUSED:
                    raise


def copy_attributes(source: str, descriptor: int, otherwise: bytes | None) -> None:
    """Give a new file those of the one that it replaces, or `otherwise` if that has none."""
    if sys.platform == "darwin":
        import ctypes

        with contextlib.suppress(OSError), open(os.open(source, READ_FLAGS), "rb") as old:
            acl_and_xattr = 1 | 4
            ctypes.CDLL(None).fcopyfile(old.fileno(), descriptor, None, acl_and_xattr)
    else:
        found = attributes_of(source)
        if (wanted := found or otherwise or found) is not None:
            set_attributes(descriptor, wanted)


def birth_ns(file: str) -> int | None:
    """When it was made, which a rename keeps and a copy does not. None if that is not kept."""
    if sys.platform == "linux":
        import ctypes

        libc, found, birth = ctypes.CDLL(None), ctypes.create_string_buffer(256), 0x800
        if hasattr(libc, "statx") and not libc.statx(-100, os.fsencode(file), 0x100, birth, found):
            given, seconds, rest = struct.unpack_from("=I76xqI", found)
            return (int(seconds * 10**9 + rest) or None) if given & birth else None
    status = os.lstat(file)
    otherwise = status.st_ctime if sys.platform == "win32" else 0
    return int(getattr(status, "st_birthtime", otherwise) * 10**9) or None


def writers(files: Sequence[str]) -> dict[str, str]:
    """Those that a program holds open for writing, each with its name. Only Linux tells."""
    return _writing_to(set(filter(_may_have_a_writer, files)))


def writers_of_deleted(files: Iterable[str]) -> dict[str, str]:
    """As `writers`, for files that had these names when they were opened and have none now."""
    names = {f"{file} (deleted)": file for file in files}
    return {names[name]: who for name, who in _writing_to(names).items()}


def _writing_to(suspects: Collection[str]) -> dict[str, str]:
    found = {}
    with contextlib.suppress(OSError):
        for process in filter(str.isdigit, os.listdir("/proc") if suspects else ()):
            with contextlib.suppress(OSError):
                for link in os.scandir(f"/proc/{process}/fd"):
                    with contextlib.suppress(OSError):
                        file = os.readlink(link)
                        # The link's own mode says how the file was opened.
                        if file in suspects and os.lstat(link).st_mode & 0o200:
                            name = Path(f"/proc/{process}/comm").read_bytes().strip()
                            found[file] = f"{name.decode(errors='replace')} (process {process})"
    return found


def _may_have_a_writer(file: str) -> bool:
    """A lease is granted only if there is none, which spares a look at every process."""
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            descriptor = os.open(file, READ_FLAGS)
            try:
                # The signal for a broken lease would end us, and this one is ignored.
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            except OSError:
                return True
            finally:
                os.close(descriptor)
    return False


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
    if sys.platform == "win32":
        return git_bash(os.environ) or "cmd"
    return "bash" if shutil.which("bash") else "sh"


def git_bash(env: Mapping[str, str]) -> str | None:
    """By its path: on Windows a bare `bash` starts WSL, which is another machine."""
    folders = [Path(each) for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each)]
    homes = [home for at in folders if (at / "git.exe").is_file() for home in at.parents[:2]]
    homes += [Path(env[name], "Git") for name in ("PROGRAMFILES",) if name in env]
    homes += [Path(env[name], "Programs", "Git") for name in ("LOCALAPPDATA",) if name in env]
    return next((str(bash) for at in homes if (bash := at / "bin" / "bash.exe").is_file()), None)


def start_process(
    argv: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    pass_fds: Sequence[int] = (),
    stdin: int = subprocess.DEVNULL,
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
        stdin=stdin,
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
