"""Where a git repository stands, read from its files.

Git is never run: it may be missing, and a repository's settings can make it start any program.
"""

import contextlib
import functools
import hashlib
import io
import os
import re
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tui_agent.workspace.disk import MAX_FILE_BYTES, signature
from tui_agent.workspace.paths import find_root

_HASH = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_PLAIN_COMMIT = re.compile(r"commit( \((initial|amend)\))?:")
# In this order, as a rebase can be in the middle of one of the others.
_UNFINISHED = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Position(Struct, frozen=True):
    identity: int  # of git's folder, which a rename keeps
    pointer: str  # what `.git` holds where it is a file, as in a submodule or a linked work tree
    branch: str  # "" while HEAD is detached
    commit: str  # "" before the first
    last_jump: str | None  # HEAD's latest move other than by a commit; None if git keeps no log
    stash: dict[str, str]  # each entry's commit and message, newest first
    unfinished: str  # the command that waits to be continued or aborted
    index: str  # changes whenever the index is written

    @property
    def place(self) -> str:
        return self.branch or f"commit {self.commit[:8]}"

    @property
    def head(self) -> str:
        return f"{self.branch} at {self.commit[:8]}" if self.branch and self.commit else self.place


class _Logged(NamedTuple):
    old: str
    new: str
    seconds: int
    message: str


def _bytes(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes()
    return b""


def _text(path: Path) -> str:
    return _bytes(path).decode(errors="replace").strip()


def _hash(text: str) -> str:
    """A ref can name any file, so keep nothing of one that does not hold a hash."""
    return text if _HASH.fullmatch(text) else ""


class Repository:
    """`top` is the folder that holds `.git`."""

    def __init__(self, top: Path) -> None:
        self.top = top
        pointer = _text(top / ".git")
        self.pointer = pointer if re.fullmatch("gitdir: [^\0\n]{1,4096}", pointer) else ""
        self.folder = top / (self.pointer.removeprefix("gitdir: ") or ".git")
        self._common = self.folder / _text(self.folder / "commondir")
        self._has_tables = os.path.isdir(self._common / "reftable")

    def position(self) -> Position | None:
        """None where there is no repository."""
        try:
            identity, names = os.stat(self.folder).st_ino, os.listdir(self.folder)
        except OSError:
            return None
        if not (head := self._ref("HEAD")):
            return None
        branch = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else ""
        commit = self.tip(branch) if branch else _hash(head)
        index = ""
        with contextlib.suppress(OSError):
            index = signature(os.stat(self.folder / "index"))
        stash = {each.new: each.message for each in self._log("refs/stash")}
        details = (self._last_jump(), stash, self._unfinished(names), index)
        return Position(identity, self.pointer, branch, commit, *details)

    def tip(self, branch: str) -> str:
        return _hash(self._ref(f"refs/heads/{branch}"))

    def _last_jump(self) -> str | None:
        found = None
        for each in self._log("HEAD"):
            if each.old != each.new and not _PLAIN_COMMIT.match(each.message):
                return f"{each.old} {each.new} {each.seconds}"
            found = ""
        return found

    def _unfinished(self, names: Collection[str]) -> str:
        for name, command in _UNFINISHED.items():
            if name.partition("/")[0] in names and os.path.exists(self.folder / name):
                return command
            if self._has_tables and self._ref(name):
                return command
        return ""

    def _home_of(self, ref: str) -> Path:
        return self._common if ref.startswith("refs/") else self.folder

    def _ref(self, name: str) -> str:
        home = self._home_of(name)
        if self._has_tables:
            return next((each.refs[name] for each in _tables(home) if name in each.refs), "")
        if loose := _text(home / name):
            return loose
        before, found, _ = _bytes(home / "packed-refs").partition(f" {name}\n".encode())
        return before.rpartition(b"\n")[2].decode(errors="replace") if found else ""

    def _log(self, ref: str) -> Iterator[_Logged]:
        """Newest first."""
        if self._has_tables:
            entries: dict[bytes, _Logged | None] = {}
            for table in reversed(_tables(self._home_of(ref))):
                entries |= table.logs.get(ref, {})
            yield from filter(None, map(entries.get, sorted(entries)))
            return
        for line in reversed(_bytes(self._home_of(ref) / "logs" / ref).splitlines()):
            pattern = r"([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t]* (\d{1,20}) \S+\t?(.*)"
            if found := re.match(pattern, line.decode(errors="replace")):
                yield _Logged(found[1], found[2], int(found[3]), found[4])

    def moving_command(self) -> list[str]:
        """What moves it, given that git may have been told where it is."""
        setting = re.search(r"worktree = (.+)", _text(self.folder / "config"))
        if self.pointer and setting and (self.folder / setting[1]).resolve() == self.top:
            return ["git", "mv"]
        if (
            self.folder / _text(self.folder / "gitdir")
        ).resolve() == self.top / ".git" and self.pointer:
            return ["git", "worktree", "move"]
        return ["mv"]

    def staged(self, commit: str, paths: Collection[str]) -> dict[str, str | None]:
        """Those of `paths` that the index has otherwise than `commit`, each with its object.

        That is None for a path that the index lacks, and "" for one in conflict.
        """
        from dulwich.index import read_index
        from dulwich.object_format import SHA1, SHA256
        from dulwich.object_store import DiskObjectStore
        from dulwich.objects import Commit, ObjectID, Tree

        hashing = SHA256 if self._uses_sha256 else SHA1

        @functools.cache
        def committed(folder: bytes) -> dict[bytes, ObjectID]:
            above, _, name = folder.rpartition(b"/")
            found = committed(above).get(name) if folder else ObjectID(commit.encode())
            item = objects[found] if found else None
            item = objects[item.tree] if isinstance(item, Commit) else item
            return {each.path: each.sha for each in item.items()} if isinstance(item, Tree) else {}

        names = {os.fsencode(path): path for path in paths}
        staged = {}
        # A damaged or partial repository has many ways to fail, and none may stop an undo.
        with (
            contextlib.suppress(Exception),
            contextlib.closing(
                DiskObjectStore(self._common / "objects", object_format=hashing)
            ) as objects,
        ):
            entries = read_index(io.BytesIO(_bytes(self.folder / "index")), hashing)
            index = {e.name: b"" if e.stage().value else e.sha for e in entries if e.name in names}
            for name, path in names.items():
                folder, _, last = name.rpartition(b"/")
                if (held := index.get(name)) != committed(folder).get(last):
                    staged[path] = None if held is None else held.decode()
        return staged

    @functools.cached_property
    def _uses_sha256(self) -> bool:
        return bool(re.search(r"(?i)objectformat\s*=\s*sha256", _text(self._common / "config")))

    def names_for(self, data: bytes) -> set[str]:
        """What git may call these bytes, as it can be set to change line ends."""
        hashing = hashlib.sha256 if self._uses_sha256 else hashlib.sha1
        forms = {data, data.replace(b"\r\n", b"\n")}
        return {hashing(b"blob %d\0%s" % (len(form), form)).hexdigest() for form in forms}


def git_head(inside: Path) -> str:
    """Such as "main at 1a2b3c4d", or "" outside a repository."""
    position = Repository(find_root(inside)).position()
    return position.head if position else ""


class _Table(NamedTuple):
    """One file of the reftable format, in which git can keep refs and their logs."""

    refs: dict[str, str]  # "" for one that is deleted
    logs: dict[str, dict[bytes, _Logged | None]]  # by keys that sort the newest first


def _tables(folder: Path) -> list[_Table]:
    """Newest first."""
    names = _text(folder / "reftable" / "tables.list").split()
    return [_table(folder / "reftable" / name) for name in reversed(names)]


@functools.lru_cache(64)  # a table never changes
def _table(path: Path) -> _Table:
    table, data = _Table({}, {}), _bytes(path)
    with contextlib.suppress(IndexError, zlib.error):
        header = 24 if data[4] == 1 else 28
        width = 32 if data[24:header] == b"s256" else 20
        footer = data[-44 - header :]
        start, at = 0, header  # the first block's length counts the file's header
        while data[at] == ord("r"):
            end = start + int.from_bytes(data[at + 1 : at + 4])
            _read_refs(_Block(data[at + 4 : end]), width, table)
            start = at = max(end, at + 1)
            while not data[at]:  # padding
                start = at = at + 1
        at = int.from_bytes(footer[header + 24 : header + 32]) or header
        while data[at] == ord("g"):
            inflater = zlib.decompressobj()
            _read_logs(_Block(inflater.decompress(data[at + 4 :], 1 << 24)), width, table)
            at = len(data) - len(inflater.unused_data)
    return table


class _Block:
    def __init__(self, data: bytes) -> None:
        restarts = int.from_bytes(data[-2:])
        self._data, self._at = data[: -2 - 3 * restarts], 0

    def take(self, count: int) -> bytes:
        self._at += count
        return self._data[self._at - count : self._at]

    def number(self) -> int:
        value = -1
        while True:
            byte = self.take(1)[0]
            value = (value + 1) << 7 | byte & 0x7F
            if byte < 0x80:
                return value

    def text(self) -> str:
        return self.take(self.number()).decode(errors="replace")

    def records(self) -> Iterator[tuple[bytes, int]]:
        """Each record's key and type. The caller takes its value before asking for the next."""
        key = b""
        while self._at < len(self._data):
            shared = self.number()
            length, kind = divmod(self.number(), 8)
            key = key[:shared] + self.take(length)
            yield key, kind


def _read_refs(block: _Block, width: int, table: _Table) -> None:
    for key, kind in block.records():
        block.number()
        value = f"ref: {block.text()}" if kind == 3 else block.take(kind * width)[:width].hex()
        table.refs[key.decode(errors="replace")] = value


def _read_logs(block: _Block, width: int, table: _Table) -> None:
    for key, kind in block.records():
        entry = None
        if kind:
            old, new = block.take(width).hex(), block.take(width).hex()
            _name, _address = block.text(), block.text()
            seconds, _zone = block.number(), block.take(2)
            message = block.text().strip()
            if new.strip("0"):  # or it only says that the log exists
                entry = _Logged(old, new, seconds, message)
        table.logs.setdefault(key[:-9].decode(errors="replace"), {})[key[-8:]] = entry
