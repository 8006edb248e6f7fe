"""The sandbox on Linux: a layout as bubblewrap's mounts and namespaces."""

import contextlib
import ctypes
import errno
import functools
import os
import platform
import re
import shutil
import stat
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

# ruff: noqa: E402 (on other systems the type checker must stop before these imports)
assert sys.platform == "linux"

from tui_agent.execution.executor import Launch
from tui_agent.execution.process import Process
from tui_agent.execution.sandbox.layout import (
    PRIVATE_PREFIX,
    SCRATCH_IN_NODE_MODULES,
    SYSTEM_ENVIRONMENT,
    SYSTEM_PROGRAMS,
    Layout,
)
from tui_agent.execution.sandbox.standby import (
    WAIT_FOR_COMMAND,
    Blueprint,
    Standby,
    as_in_mount_table,
)
from tui_agent.execution.witness.client import CommandWitness
from tui_agent.workspace.paths import ancestors, is_within, parent

_CACHES = (
    *(".cache", ".npm", ".cargo", ".m2", ".gradle", ".ivy2", ".sbt", ".ccache", ".nuget"),
    *(".dotnet", ".bun", ".yarn", ".pub-cache", "go/pkg", ".local/share/pnpm"),
)
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "CARGO_HOME", "GRADLE_USER_HOME")
_RUN_COMMAND = ["bash", "-c"]
_BINDS = {"--bind", "--ro-bind", "--ro-bind-try"}
_IN_TMP = re.compile(r"(?:/var)?/tmp/([^/]+)")
# Without its capabilities, root can still write the kernel's settings.
_BASE = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--die-with-parent"),
    *("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--ro-bind", "/proc/sys", "/proc/sys"),
)
# The audit number, `socket`, and the calls of the kernel's key ring.
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, (217, 218, 219)),
}
_IO_URING_SETUP, _AF_VSOCK = 425, 40
# Landlock forbids mounting, so it has to start inside; Perl does that in a millisecond. The rule
# set handles connecting to others' socket files (bit 16). Any rule set also handles moves between
# folders (bit 13), so those are allowed again.
_ENTER_LANDLOCK = """
open(my $root, "<", "/");
my ($handled, $moves) = (pack("Q", 1 << 16 | 1 << 13), pack("Ql", 1 << 13, fileno $root));
my $rules = syscall(444, $handled, 8, 0);
syscall(445, $rules, 1, $moves, 0) || syscall(446, $rules, 0) and die "Landlock: $!\\n";
exec @ARGV or die "$ARGV[0]: $!\\n";
"""


class Bubblewrap:
    """One conversation's. Its commands share a network, so that one can call another's server."""

    name = "bubblewrap"
    temporary = "/tmp"

    def __init__(self, program: str) -> None:
        self._program = program
        self._lock = threading.Lock()
        self._namespaces: list[int] = []
        self._joining: list[str] | None = None
        self._overlays_work: dict[int, bool] = {}  # by device
        self._standby = Standby()

    def can_overlay(self, folder: str) -> bool:
        """It takes bubblewrap 0.11, a file system that allows it, and no mount inside."""
        return self._can_overlay(folder, _mount_table())

    def _can_overlay(self, folder: str, host_mounts: bytes) -> bool:
        if b" %s/" % as_in_mount_table(folder) in host_mounts:
            return False
        device = os.stat(folder).st_dev
        if device not in self._overlays_work:
            trial = [self._program, *_BASE, *_overlay(folder), "true"]
            self._overlays_work[device] = _succeeds(trial)
        return self._overlays_work[device]

    def launch(
        self, layout: Layout, argv: Sequence[str], folder: str, env: Mapping[str, str]
    ) -> AbstractContextManager[Launch]:
        blueprint = self._blueprint(layout, folder, env)
        fits_standby = list(argv[:-1]) == _RUN_COMMAND
        standby = functools.partial(self._standby.run, blueprint, argv[-1])
        return _launching(blueprint, '"$@"; exit', argv, standby if fits_standby else None)

    def stand_by(self, layout: Layout, folder: str, env: Mapping[str, str]) -> bool:
        blueprint = self._blueprint(layout, folder, env)
        return self._standby.add(blueprint, _launching(blueprint, WAIT_FOR_COMMAND, _RUN_COMMAND))

    def _blueprint(self, layout: Layout, folder: str, env: Mapping[str, str]) -> Blueprint:
        joining, host_mounts = self._join_network(), _mount_table()
        options, mounts = self._mounts(layout, env, host_mounts)
        options = [*_BASE, *(() if joining else ["--unshare-net"]), *options, "--chdir", folder]
        return Blueprint([*joining, self._program, *options], env, folder, mounts, host_mounts)

    def close(self) -> None:
        self._standby.close()
        with self._lock:
            while self._namespaces:
                os.close(self._namespaces.pop())
            self._joining = None

    def _join_network(self) -> list[str]:
        """What to put before bubblewrap, or nothing if each command must have its own network."""
        with self._lock:
            if self._joining is None:
                self._joining = []
                with contextlib.suppress(OSError, ValueError):
                    self._joining = self._make_network()
            return self._joining

    def _make_network(self) -> list[str]:
        if not (nsenter := _system_program("nsenter")):
            return []
        maker = [self._program, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
        with subprocess.Popen(
            [*maker, "/bin/sh", "-c", "echo $$; read line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
        ) as process:
            assert process.stdout is not None
            inside = int(process.stdout.readline())
            for kind in ("user", "net"):  # which then live as long as these stay open
                self._namespaces.append(os.open(f"/proc/{inside}/ns/{kind}", os.O_RDONLY))
        user, net = (f"/proc/{os.getpid()}/fd/{each}" for each in self._namespaces)
        joining = [nsenter, f"--user={user}", f"--net={net}", "--preserve-credentials"]
        return joining if _succeeds([*joining, self._program, *_BASE, "true"]) else []

    def _mounts(
        self, layout: Layout, env: Mapping[str, str], host_mounts: bytes
    ) -> tuple[list[str], dict[str, str | None]]:
        """The options, and a blueprint's account of them."""
        root, home = layout.root, os.path.realpath(Path.home())
        mounts: dict[str, list[str]] = {}
        covers: set[str] = set()  # where nothing of the host's shows
        sealed: list[str] = []  # made read-only last, once they hold their mount points

        def shows(path: str) -> bool:
            return next((at for at in ancestors(path) if at in mounts), "") not in covers

        for shared in filter(os.path.isdir, map(os.path.realpath, ("/tmp", "/var/tmp", "/run"))):
            private = ["--bind", f"{layout.private}/tmp"] if "tmp" in shared else ["--tmpfs"]
            mounts[shared] = [*private, shared]
            covers.add(shared)
        for path in (*layout.shown, *_lent(layout, [home, *_program_folders(env.get("PATH", ""))])):
            mounts[path] = ["--ro-bind-try", path, path]
        caches = [f"{home}/{name}" for name in _CACHES]
        caches += [env[name] for name in _CACHE_VARIABLES if env.get(name)]
        for cache in map(os.path.realpath, filter(os.path.isdir, caches)):
            if not is_within(cache, root) and self._can_overlay(cache, host_mounts):
                mounts[cache] = _overlay(cache)

        # A folder cannot be renamed while it is a mount point, even a covered one. Covered, it
        # is no border to the renames and links that cross it.
        pins = [["--ro-bind", root, root]] if layout.pinned else []
        pins += [["--ro-bind-try", pin, pin] for pin in sorted(layout.pinned, reverse=True)]
        mounts[root] = [word for pin in pins for word in pin]
        if layout.read_only and self._can_overlay(root, host_mounts):
            mounts[root] = _overlay(root)
        else:
            mounts[root] += ["--ro-bind" if layout.read_only else "--bind", root, root]
        covers.discard(root)
        for path in layout.protected:
            mounts[path] = ["--ro-bind-try", path, path]
            if path.endswith("/node_modules"):
                scratch = [f"{path}/{name}" for name in SCRATCH_IN_NODE_MODULES]
                if self._can_overlay(path, host_mounts):
                    mounts[path] = _overlay(path)
                    sealed.append(path)
                else:
                    scratch = [each for each in scratch if _is_folder(each, not layout.read_only)]
                mounts.update(
                    {each: ["--tmpfs", each] for each in scratch if _is_free_or_folder(each)}
                )

        copies = layout.replaced | layout.indexes
        for path in sorted({*layout.hidden, *copies, *_socket_files()}):
            if not shows(path) or path == root:
                continue
            if os.path.isdir(path):
                mounts[path] = ["--tmpfs", path]
                covers.add(path)
                sealed.append(path)
            else:
                mounts[path] = ["--ro-bind", copies.get(path) or _unreadable(layout), path]
        if layout.lasting:
            mounts[layout.lasting] = ["--bind", layout.lasting, layout.lasting]
        ordered = [word for path in sorted(mounts) for word in mounts[path]]
        ordered += [word for path in sealed for word in ("--remount-ro", path)]
        shown = {
            at: by[-2] if _BINDS.intersection(by[-3:-2]) else None for at, by in mounts.items()
        }
        return ordered, dict.fromkeys(layout.pinned) | shown


@contextlib.contextmanager
def _launching(
    blueprint: Blueprint,
    script: str,
    argv: Sequence[str],
    standby: Callable[[CommandWitness | None], Process | None] | None = None,
) -> Iterator[Launch]:
    """`script` is the first process, and has `argv` as its arguments."""
    # Nobody waits for bubblewrap's own first process. With ours, all has ended when it has.
    options, env = ["--as-pid-1"], blueprint.env
    argv = [_system_program("bash") or "bash", "-pc", script, "sandbox", *argv]
    # A read-only mount does not stop a connection to a socket file. Those that are there
    # now are hidden; Landlock also stops those that come later.
    if _landlock_version() >= 9 and (perl := _system_program("perl")):
        argv = [perl, "-e", _ENTER_LANDLOCK, *argv]
        env = {**env, "PERL_BADLANG": "0"}
    with contextlib.ExitStack() as stack:
        passed = []
        if program := _system_call_filter():
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            with open(writing, "wb") as pipe:
                pipe.write(program)
            options += ["--seccomp", str(reading)]
            passed.append(reading)
        yield Launch([*blueprint.argv, *options, "--", *argv], env, passed, standby=standby)


@functools.cache
def _system_program(name: str) -> str | None:
    return shutil.which(name, path=SYSTEM_PROGRAMS)


def _mount_table() -> bytes:
    with open("/proc/self/mounts", "rb", buffering=0) as table:
        return table.read()


def _overlay(folder: str) -> list[str]:
    """Writable, but what is written ends with the command."""
    return ["--overlay-src", folder, "--tmp-overlay", folder]


def _unreadable(layout: Layout) -> str:
    """A regular file, as scripts test for one. With no capabilities, even root cannot open it."""
    path = f"{layout.private}/unreadable"
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0))
    return path


def _succeeds(argv: Sequence[str]) -> bool:
    return not subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, env=SYSTEM_ENVIRONMENT
    ).returncode


def _is_free_or_folder(path: str) -> bool:
    return not os.path.lexists(path) or _is_folder(path, False)


def _is_folder(path: str, make: bool) -> bool:
    if make:
        with contextlib.suppress(OSError):
            os.mkdir(path)
    return os.path.isdir(path) and not os.path.islink(path)


@functools.lru_cache(maxsize=4)
def _program_folders(search_path: str) -> list[str]:
    folders = search_path.split(":")
    return list({*folders, *map(os.path.realpath, folders)})


def _lent(layout: Layout, needed: Sequence[str]) -> Iterator[str]:
    """What stays readable of the host's /tmp and /run, which are full of sockets and tickets."""
    for path in needed:
        if path.startswith("/run/") and os.path.isdir(path):
            yield parent(path) if path.endswith("/bin") else path
    tops = (_IN_TMP.match(path) for path in (layout.root, *needed, *layout.named))
    unused = {name[5:] for name in os.listdir(layout.private) if name.startswith("lent-")}
    for path, name in {top[0]: top[1] for top in tops if top}.items():
        # The command's own file of that name comes first.
        own, mark = f"{layout.private}/tmp/{name}", f"{layout.private}/lent-{name}"
        in_use = os.path.lexists(own) and not os.path.exists(mark)
        ordinary = os.path.isdir(path) or os.path.isfile(path)
        is_ours = name.startswith(PRIVATE_PREFIX)
        if ordinary and not (in_use or is_ours or os.path.islink(path) or os.path.islink(own)):
            Path(mark).touch()
            unused.discard(name)
            yield path
    for name in unused:  # its mount point would pass for the file
        own = f"{layout.private}/tmp/{name}"
        with contextlib.suppress(OSError):
            os.unlink(f"{layout.private}/lent-{name}")
            (os.rmdir if os.path.isdir(own) else os.unlink)(own)


def _socket_files() -> Iterator[str]:
    """Those that the host's programs have bound."""
    table = Path("/proc/net/unix").read_text(errors="surrogateescape")
    names = set(re.findall(r"^\w+:(?: +\S+){6} ([^@\n].*)$", table, re.MULTILINE))
    paths = {name for name in names if name.startswith("/")}
    if relative := names - paths:
        folders = set()
        for process in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                folders.add(os.readlink(f"/proc/{process}/cwd"))
        paths.update(f"{folder}/{name}" for folder in folders for name in relative)
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode):
                yield os.path.realpath(path)


@functools.cache
def _landlock_version() -> int:
    return int(ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1))


@functools.cache
def _system_call_filter() -> bytes:
    """Refuses what namespaces leave open: the key ring, a virtual machine's sockets to its host,
    and io_uring, which goes past this filter and past the witness."""
    if platform.machine() not in _SYSTEM_CALLS:
        return b""
    architecture, socket, key_ring = _SYSTEM_CALLS[platform.machine()]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    refuse = (answer, 0, 0, 0x50000 | errno.ENOSYS)
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]  # x32's numbers
    for number in (*key_ring, _IO_URING_SETUP):
        steps += [(if_equal, 0, 1, number), refuse]
    steps += [(if_equal, 0, 3, socket), (load, 0, 0, 16), (if_equal, 0, 1, _AF_VSOCK), refuse]
    steps.append((answer, 0, 0, 0x7FFF0000))
    return b"".join(struct.pack("HBBI", *step) for step in steps)
