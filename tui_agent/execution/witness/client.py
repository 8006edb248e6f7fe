"""Putting a command under the witness, where that changes nothing about what it can do."""

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tui_agent.execution.command_line import parse
from tui_agent.execution.footprint import Footprint
from tui_agent.history import Store
from tui_agent.workspace import evidence
from tui_agent.workspace.evidence import Channel, Terms
from tui_agent.workspace.system import own_module

# These write through a service that we do not see, or need a process's one listener themselves.
_BEYOND_SIGHT = re.compile(
    r"(?<![\w.-])(docker(-compose)?|podman(-compose)?|nerdctl|buildah|crun|runc|lxc|incus|flatpak"
    r"|systemd-run|systemctl|tmux|emacsclient|tui-agent)(?![\w./-])"
)
# These start no program that could need more rights than the user's.
_SELF_CONTAINED = frozenset(
    {
        *("cd", "echo", "printf", "true", "false", "test", "sleep", "pwd", "ls", "cat", "head"),
        *("tail", "grep", "sort", "uniq", "cut", "tr", "wc", "diff", "tee", "touch", "mkdir"),
        *("rmdir", "rm", "mv", "cp", "ln", "chmod", "truncate", "dd", "sed", "patch", "jq", "tar"),
        *("gzip", "gunzip", "xz", "zstd", "bzip2", "zip", "unzip", "curl", "wget"),
        *("ruff", "black", "isort", "prettier", "tsc", "gofmt", "rustfmt", "clang-format"),
    }
)
_RETRY_SECONDS = 60
_failure = (0.0, "")  # until when it is not tried again, and why


def problem() -> str | None:
    """Why no command can have a witness here."""
    if os.environ.get("TUI_AGENT_WITNESS") == "off":
        return "TUI_AGENT_WITNESS is off"
    until, failure = _failure
    return failure if time.monotonic() < until else _probe()


def reach() -> str:
    """For the user, where there is one."""
    is_root = sys.platform == "linux" and os.geteuid() == 0
    return "it tells whose each write is" + ("" if is_root else ", for commands in the sandbox")


@functools.cache
def _probe() -> str | None:
    if sys.platform == "linux":
        from tui_agent.execution.witness.kernel import install_filter

        bubblewrap = shutil.which("bwrap")
        if bubblewrap and os.geteuid() and os.stat(bubblewrap).st_mode & stat.S_ISUID:
            return "this bubblewrap is a set-id program, which cannot run under it"
        try:
            with ThreadPoolExecutor(1) as disposable:
                os.close(disposable.submit(install_filter, may_drop_privileges=True).result())
        except OSError as error:
            taken = error.errno == errno.EBUSY
            return "another program already listens to this one" if taken else error.strerror
        return None
    else:  # noqa: RET505 (for the type checker)
        return "it needs Linux"


def _needs_no_new_rights(command: str) -> bool:
    """An ordinary user's filter disarms set-id programs such as sudo, for good."""
    line = parse(command)
    names = {part.words[0] if part.words else "" for part in line.parts} if line else {""}
    # A snap is started by a set-id program.
    return names <= _SELF_CONTAINED and not any(
        os.path.realpath(shutil.which(name) or "").endswith("/snap") for name in names
    )


def summon(store: Store) -> Channel:
    """Connect to the workspace's witness, starting it if there is none."""
    root = store.workspace.root
    line = evidence.connect(store.folder, root)
    if line is None and sys.platform == "linux":
        with store.lock():
            line = evidence.connect(store.folder, root) or _start(store, root)
    if line is None:
        raise OSError(errno.ECONNREFUSED, "its process did not start")
    return line


def _start(store: Store, root: Path) -> Channel | None:
    with evidence.address(store.folder, root) as place, evidence.new_socket() as door:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(place)
        door.bind(place)
        os.chmod(place, 0o600)
        door.listen()
        # Our connection is waiting before it starts, so it cannot be left with nobody to serve.
        line = Channel(evidence.new_socket())
        line.socket.connect(place)
        folders = map(str, (root, store.workspace.data_folder, store.folder))
        arguments = (*folders, os.path.basename(place), str(door.fileno()))
        process = subprocess.Popen(
            own_module("execution.witness.listener", *arguments),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            pass_fds=[door.fileno()],
        )
    process.wait()
    try:
        line.receive()
    except OSError:
        line.close()
        return None
    return line


class CommandWitness:
    """History calls `follow`; then the thread that starts the command calls `enter`."""

    def __init__(self, command: str, folder: str, *, confined: bool) -> None:
        """`folder` is where it starts, as a recorded path."""
        self.is_over = False
        self._command, self._folder, self.confined = command, folder, confined
        self._line: Channel | None = None
        self.connect: Callable[[], Channel | None] | None = None  # once it has followed
        self._may_drop_privileges = confined
        self._has_failed = False

    @functools.cached_property
    def footprint(self) -> Footprint:
        return Footprint(self._command, self._folder)

    def follow(self, store: Store, terms: Terms) -> bool:
        if problem() or (not self.confined and _BEYOND_SIGHT.search(self._command)):
            return False
        if sys.platform == "linux" and not self.confined:
            self._may_drop_privileges = os.geteuid() == 0 or _needs_no_new_rights(self._command)
        try:
            self._line = summon(store)
            self.connect = functools.partial(evidence.connect, store.folder, store.workspace.root)
            self._line.ask("follow", tuple(terms), self.confined)
        except OSError as error:
            self._fail(error)
        return self._line is not None

    def _fail(self, error: OSError) -> None:
        global _failure
        _failure = time.monotonic() + _RETRY_SECONDS, error.strerror or str(error)
        self._has_failed = True
        self.close()

    def enter(self) -> None:
        """From here on this thread, and all that it starts, is the command."""
        if self._line and sys.platform == "linux":
            from tui_agent.execution.witness.kernel import install_filter

            try:
                listener = install_filter(may_drop_privileges=self._may_drop_privileges)
            except PermissionError:
                self.close()
                return
            try:
                self.adopt(listener)
            finally:
                os.close(listener)
        elif self._has_failed and self.confined:
            # Its sandbox was laid out in the trust that large files would be kept.
            raise OSError(f"The witness failed ({problem()}). Nothing was run; try again.")

    def adopt(self, listener: int) -> bool:
        """From here on all under this filter is the command. False if it is not followed."""
        if self._line is None:
            return False
        try:
            self._line.send(("filter",), [listener])
            self._line.receive()
        except OSError as error:
            self._fail(error)
            raise
        return True

    def has_written_nothing(self) -> bool:
        """Whether it is certain that nothing but the sandbox's own setting up tried to."""
        with contextlib.suppress(OSError):
            if self._line and self.confined:
                return not self._line.ask("has begun")
        return False

    def refusals(self) -> list[str]:
        """The paths that it was not allowed to destroy."""
        with contextlib.suppress(OSError):
            if self._line and self.confined:
                return list(self._line.ask("refused"))
        return []

    def close(self) -> None:
        line, self._line = self._line, None
        if line:
            with contextlib.suppress(OSError):
                line.send(("release",))
            line.close()
