"""What a witness can tell about who changed a path, and how any process asks it.

A workspace has one witness, a process that all instances share. It imports this file, so keep
the imports light.
"""

import contextlib
import marshal
import os
import select
import socket
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tui_agent.text.versions import digest

_PROTOCOL = 2  # a witness may outlive an upgrade, and is then not spoken to
_PATIENCE_SECONDS = 60

# An author is a call's number; that number negated, if the call and someone else wrote at once; or:
SOMEONE_ELSE = 0


class Terms(NamedTuple):
    """What history asks of the witness for one call. Sizes are in bytes."""

    call: int
    since_ns: int  # the baseline holds no change that came later
    stored_below: int  # it holds every file that is smaller
    room: int  # for versions that wait to be stored
    budgets: bytes  # as JSON, for whoever records this call's writes


class Version(NamedTuple):
    """How an author left a path."""

    author: int
    mode: int = 0  # as in a status; 0 for an absent path
    size: int = 0
    signature: str = ""
    hard_linked: bool = False
    is_unstored: bool = False  # it is beyond the budgets
    kept_at: int | None = None  # where its bytes are in the witness's spool
    attributes: bytes | None = None


class Account(NamedTuple):
    versions: Sequence[Version]  # not yet recorded, oldest first
    author: int  # of whatever came after them
    as_of: int  # the moment of the last version: an earlier look at the disk is out of date


class Report(NamedTuple):
    moment: int = 0
    paths: Collection[str] = ()  # that have an account
    running: Collection[int] = ()  # calls
    brought_in: Sequence[tuple[int, str, str]] = ()  # a call, a file that is gone, what it became
    budgets: bytes = b""


@contextlib.contextmanager
def address(folder: Path, root: Path) -> Iterator[str]:
    """Of the witness's socket in the store's folder, whose own path may be too long for one."""
    # Process numbers mean nothing across containers, so each has a witness of its own.
    identity = repr((_PROTOCOL, str(root), os.readlink("/proc/self/ns/pid")))
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/witness-{digest(identity.encode())[:12]}"
    finally:
        os.close(descriptor)


class Channel:
    """A connection that carries plain values and descriptors. A failure is an `OSError`."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.settimeout(_PATIENCE_SECONDS)

    def send(self, value: Any, descriptors: Sequence[int] = ()) -> None:
        data = marshal.dumps(value, 4)
        message = len(data).to_bytes(4) + data
        if sys.platform == "linux":
            sent = socket.send_fds(self.socket, [message], descriptors) if descriptors else 0
            if sent < len(message):
                self.socket.sendall(message[sent:], socket.MSG_NOSIGNAL)

    def receive(self) -> tuple[Any, list[int]]:
        head, descriptors = b"", list[int]()
        if sys.platform == "linux":
            head, descriptors, _, _ = socket.recv_fds(self.socket, 4, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        size = int.from_bytes(head + self._exactly(4 - len(head)))
        return marshal.loads(self._exactly(size)), descriptors

    def _exactly(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (piece := self.socket.recv(size - len(data))):
                raise ConnectionResetError("the witness has gone")
            data += piece
        return data

    def ask(self, *request: Any) -> Any:
        self.send(request)
        return self.receive()[0]

    def has_ended(self) -> bool:
        """For when nothing is on its way."""
        if sys.platform == "linux":
            poll = select.poll()
            poll.register(self.socket, select.POLLIN)
            return bool(poll.poll(0))
        return True

    def close(self) -> None:
        self.socket.close()


def new_socket() -> socket.socket:
    return socket.socket(socket.AddressFamily["AF_UNIX"])  # by name, as Windows has none


def connect(folder: Path, root: Path) -> Channel | None:
    """None if the workspace has no witness now."""
    if sys.platform == "linux":
        line = Channel(new_socket())
        try:
            with address(folder, root) as place:
                line.socket.connect(place)
            line.receive()  # its greeting, which one that is just leaving does not send
        except OSError:
            line.close()
        else:
            return line
    return None


class Evidence:
    """Each `with` is one hearing. With no witness, or once it has gone, nothing is known and
    nobody vouched for.

    `refresh` the report, read the disk, and then, under the workspace's lock, get the `accounts`,
    record them and `forget` them.
    """

    def __init__(self, folder: Path, root: Path, *, stays_on: bool = False) -> None:
        """`stays_on` keeps the line, and so the witness's process, from one hearing to the next."""
        self._place, self._stays_on = (folder, root), stays_on
        self._line: Channel | None = None
        self._spool: int | None = None

    def __enter__(self) -> "Evidence":
        self.report = Report()
        self.vouched: Collection[int] = ()  # calls whose every write was seen
        self.hard_links: Mapping[int, int] = {}  # by inode, the call that wrote to it
        self.cut_short: Collection[int] = ()  # calls that ended with their instance
        if self._line and self._line.has_ended():
            self.hang_up()  # there may be a new one
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._close_spool()
        if failure or not self._stays_on:  # an answer may be on its way
            self.hang_up()

    def hang_up(self) -> None:
        line, self._line = self._line, None
        if line:
            line.close()

    def _ask(self, *request: Any) -> Any:
        self._line = self._line or connect(*self._place)
        if self._line:
            try:
                self._line.send(request)
                answer, descriptors = self._line.receive()
            except OSError:
                self.hang_up()
                self.report = Report()
            else:
                if descriptors:
                    self._close_spool()
                    (self._spool,) = descriptors
                return answer
        return None

    def refresh(self) -> None:
        if answer := self._ask("report"):
            self.report = Report(*answer)

    def accounts(self, paths: Sequence[str]) -> dict[str, Account]:
        """It also brings `vouched`, `hard_links` and `cut_short` up to date."""
        told: Any = self._ask("accounts", list(paths)) or ({}, (), {}, ())
        answer, self.vouched, self.hard_links, self.cut_short = told
        return {
            path: Account([Version(*each) for each in versions], author, as_of)
            for path, (versions, author, as_of) in answer.items()
        }

    def content(self, version: Version) -> bytes | None:
        if sys.platform == "linux" and self._spool is not None and version.kept_at is not None:
            return os.pread(self._spool, version.size, version.kept_at)
        return None

    def forget(self, looked_at: Mapping[str, int]) -> None:
        """Each path comes with the moment of the last report before the disk was read."""
        if looked_at:
            self._ask("forget", dict(looked_at))

    def _close_spool(self) -> None:
        if self._spool is not None:
            os.close(self._spool)
            self._spool = None
