"""Sandboxes that are set up in a pause, and each wait for one command.

Setting up takes several times as long as a short command. One that has waited is used only if it
is just what would be set up now, and the kernel shows every mount still in its place: a file that
is saved by a rename, or a folder that is made anew, has lost the mount that hid or protected it.
"""

import contextlib
import os
import re
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

# ruff: noqa: E402 (on other systems the type checker must stop before these imports)
assert sys.platform == "linux"

from tui_agent.execution.executor import Launch
from tui_agent.execution.process import Process
from tui_agent.execution.witness import kernel
from tui_agent.execution.witness.client import CommandWitness
from tui_agent.workspace import system
from tui_agent.workspace.evidence import Channel

# It says that it is ready, and gets a length and a command. One that is cut short never runs.
WAIT_FOR_COMMAND = """(
echo >&0; read -r && LC_ALL=C read -rN "$REPLY" && exec "$@" "$REPLY" </dev/null
); exit"""
_MOST_WAITING = 2  # as a reply often has two commands, with no pause between them
_MOST_BYTES = 100_000  # of a command, so that the system's own limit is met and told as ever
_SET_UP_SECONDS = 2
_WAIT_SECONDS = 120  # it holds on to every disk that was mounted
_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True, slots=True)
class Blueprint:
    """All that decides what a sandbox is like."""

    argv: Sequence[str]  # bubblewrap and its options
    env: Mapping[str, str]
    folder: str
    mounts: Mapping[str, str | None]  # each place, and which of the host's paths shows there
    host_mounts: bytes


class _Waiting:
    def __init__(self, blueprint: Blueprint, launch: Launch, witness: Channel) -> None:
        self.blueprint = blueprint
        self._line, theirs = socket.socketpair()
        self._line.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._line.settimeout(_SET_UP_SECONDS)
        self._filter: int | None = None
        self._inside = ""  # the process that waits, in /proc

        def start() -> "subprocess.Popen[bytes]":
            self._filter = kernel.install_filter(may_drop_privileges=True)
            witness.send(("set up",), [self._filter])
            witness.receive()
            how = (launch.env, launch.pass_fds, theirs.fileno())
            return system.start_process(launch.argv, Path("/"), *how)

        try:
            with theirs:
                self.process = Process(start)
        except OSError:
            self._let_go()
            raise
        with contextlib.suppress(OSError):
            said, senders, _, _ = self._line.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
            witness.ask("is set up")
            self._inside = f"/proc/{_CREDENTIALS.unpack(senders[0][2])[0]}" if said else ""

    def is_intact(self) -> bool:
        inside, blueprint = self._inside, self.blueprint
        if not inside:
            return False
        shown = {f"{inside}/root{at}": host for at, host in blueprint.mounts.items() if host}
        shown[f"{inside}/cwd"] = blueprint.folder
        try:
            with open(f"{inside}/mountinfo", "rb", buffering=0) as table:
                places = {line.split(b" ", 5)[4] for line in table.read().split(b"\n")[:-1]}
            return places.issuperset(map(as_in_mount_table, blueprint.mounts)) and all(
                os.path.samefile(seen, host) for seen, host in shown.items()
            )
        except OSError:
            return False

    def run(self, command: bytes, witness: CommandWitness) -> bool:
        if self._filter is None or not witness.adopt(self._filter):
            return False
        self._line.sendall(b"%d\n%s" % (len(command), command), socket.MSG_NOSIGNAL)
        self._let_go()
        return True

    def _let_go(self) -> None:
        self._line.close()
        if self._filter is not None:
            os.close(self._filter)
            self._filter = None

    def dismiss(self) -> None:
        popen = self.process.popen
        if not self._inside and popen.returncode is None:  # it may hang in a mount
            system.end_process_group(popen.pid, force=True)
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)  # even if a forked process holds it too
        self._let_go()
        assert popen.stdout is not None
        popen.stdout.close()


class Standby:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[_Waiting, threading.Timer] = {}
        self._connect: Callable[[], Channel | None] | None = None  # to the last command's witness

    def add(self, blueprint: Blueprint, launching: AbstractContextManager[Launch]) -> bool:
        """Set one more up, in place of any that no longer fit. True if another is wanted."""
        with self._lock:
            for each in list(self._waiting):
                if each.blueprint != blueprint or not each.is_intact():
                    self._remove(each).dismiss()
            # Only a witness keeps setting up from making files in the workspace.
            is_wanted = len(self._waiting) < _MOST_WAITING
            if not (is_wanted and self._connect and (witness := self._connect())):
                return False
            with contextlib.closing(witness), launching as launch:
                new = _Waiting(blueprint, launch, witness)
            if not new.is_intact():
                new.dismiss()
                return False
            timer = self._waiting[new] = threading.Timer(_WAIT_SECONDS, self._expire, [new])
            timer.daemon = True
            timer.start()
            return len(self._waiting) < _MOST_WAITING

    def run(
        self, blueprint: Blueprint, command: str, witness: CommandWitness | None
    ) -> Process | None:
        """None if the command must have a new sandbox."""
        text = os.fsencode(command)
        with self._lock:
            self._connect = witness.connect if witness else None
            oldest = next(iter(self._waiting), None)
            if not (oldest and witness) or oldest.blueprint != blueprint or len(text) > _MOST_BYTES:
                return None
            has_started = False
            try:
                has_started = oldest.is_intact() and oldest.run(text, witness)
            finally:
                self._remove(oldest)
                if not has_started:
                    oldest.dismiss()
            return oldest.process if has_started else None

    def close(self) -> None:
        with self._lock:
            for each in list(self._waiting):
                self._remove(each).dismiss()
                each.process.wait()

    def _remove(self, one: _Waiting) -> _Waiting:
        self._waiting.pop(one).cancel()
        return one

    def _expire(self, one: _Waiting) -> None:
        with self._lock:
            if one in self._waiting:
                self._remove(one).dismiss()


def as_in_mount_table(path: str) -> bytes:
    return re.sub(rb"[ \t\n\\]", lambda found: rb"\%03o" % found[0][0], os.fsencode(path))
