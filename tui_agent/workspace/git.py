"""Where a git repository stands, read from its files.

Git is never run: it may be missing, and a repository's settings can make it start any program.
"""

import contextlib
import functools
import hashlib
import heapq
import io
import os
import re
import stat
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from tui_agent.workspace.disk import MAX_FILE_BYTES, signature
from tui_agent.workspace.paths import ancestors

if TYPE_CHECKING:
    from dulwich.index import SerializedIndexEntry
    from dulwich.object_format import ObjectFormat
    from dulwich.object_store import DiskObjectStore

_MOST_COMMITS_WALKED = 2000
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
    branches: dict[str, str] = {}  # tips of only those that a call changed; "" where there is none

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


@functools.lru_cache(maxsize=4096)  # the same lines are read around every call
def _logged(line: bytes) -> _Logged | None:
    pattern = r"([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t]* (\d{1,20}) \S+\t?(.*)"
    found = re.match(pattern, line.decode(errors="replace"))
    return _Logged(found[1], found[2], int(found[3]), found[4]) if found else None


def _bytes(folder: Path, *names: str) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path := os.path.join(folder, *names))
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
            with open(path, "rb", buffering=0) as file:
                return file.read()
    return b""


def _text(folder: Path, *names: str) -> str:
    return _bytes(folder, *names).decode(errors="replace").strip()


def _files(top: Path, folder: str) -> Iterator[str]:
    for at, _, names in os.walk(top / folder):
        yield from (Path(at, name).relative_to(top).as_posix() for name in names)


def _hash(text: str) -> str:
    """A ref can name any file, so keep nothing of one that does not hold a hash."""
    return text if _HASH.fullmatch(text) else ""


class Repository:
    """`top` is the folder that holds `.git`."""

    def __init__(self, top: Path) -> None:
        self.top = top
        pointer = _text(top, ".git")
        self.pointer = pointer if re.fullmatch("gitdir: [^\0\n]{1,4096}", pointer) else ""
        self.folder = top / (self.pointer.removeprefix("gitdir: ") or ".git")
        self._common = self.folder / _text(self.folder, "commondir")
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

    def branches(self) -> dict[str, str]:
        """Each with its tip."""
        refs: dict[str, str] = {}
        if self._has_tables:
            for table in reversed(_tables(self._common)):
                refs |= table.refs
        else:
            packed = re.findall(r"(?m)^(\w+) (refs/heads/.+)", _text(self._common, "packed-refs"))
            refs = {name: tip for tip, name in packed}
            refs |= {at: _text(self._common, at) for at in _files(self._common, "refs/heads")}
        return {
            os.fsencode(name).decode(errors="replace").removeprefix("refs/heads/"): tip
            for name, tip in refs.items()
            if name.startswith("refs/heads/") and _hash(tip)
        }

    def rebased_branch(self) -> str:
        """The one that an unfinished rebase returns to."""
        names = (_text(self.folder, at, "head-name") for at in ("rebase-merge", "rebase-apply"))
        return "".join(at.removeprefix("refs/heads/") for at in names if at.startswith("refs/"))

    def pushed(self) -> set[str]:
        """The commit that was last pushed to each remote branch."""
        logged = set(_files(self._common / "logs", "refs/remotes"))
        logged.update(name for table in _tables(self._common) for name in table.logs)
        return {
            next((each.new for each in self._log(name) if each.message == "update by push"), "")
            for name in logged
            if name.startswith("refs/remotes/")
        } - {""}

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
        if loose := _text(home, name):
            return loose
        before, found, _ = _bytes(home, "packed-refs").partition(f" {name}\n".encode())
        return before.rpartition(b"\n")[2].decode(errors="replace") if found else ""

    def _log(self, ref: str) -> Iterator[_Logged]:
        """Newest first."""
        if self._has_tables:
            entries: dict[bytes, _Logged | None] = {}
            for table in reversed(_tables(self._home_of(ref))):
                entries |= table.logs.get(ref, {})
            yield from filter(None, map(entries.get, sorted(entries)))
            return
        lines = _bytes(self._home_of(ref), "logs", ref).splitlines()
        yield from filter(None, map(_logged, reversed(lines)))

    def moving_command(self) -> list[str]:
        """What moves it, given that git may have been told where it is."""
        setting = re.search(r"worktree = (.+)", _text(self.folder, "config"))
        if self.pointer and setting and (self.folder / setting[1]).resolve() == self.top:
            return ["git", "mv"]
        return ["git", "worktree", "move"] if self.is_linked_work_tree else ["mv"]

    @property
    def is_linked_work_tree(self) -> bool:
        registered = (self.folder / _text(self.folder, "gitdir")).resolve()
        return bool(self.pointer) and registered == self.top / ".git"

    def staged(self, commit: str, paths: Collection[str] | None = None) -> dict[str, str | None]:
        """Those of `paths`, or of all, that the index has otherwise than `commit`.

        Each has its object: None for a path that the index lacks, and "" for one in conflict.
        """
        if (entries := self.index) is None:
            return {}
        index = {os.fsdecode(e.name): "" if e.stage().value else e.sha.decode() for e in entries}
        committed = self.committed(commit, paths)
        paths = index.keys() | committed.keys() if paths is None else paths
        return {path: index.get(path) for path in paths if index.get(path) != committed.get(path)}

    def touched(self) -> set[str]:
        """The tracked files that may differ from the index, as their size or time does."""
        found, written = set(), 0
        with contextlib.suppress(OSError):
            written = os.stat(self.folder / "index").st_mtime_ns
        for entry in self.index or ():
            found.add(path := os.fsdecode(entry.name))
            with contextlib.suppress(OSError):
                now = os.lstat(self.top / path)
                times = divmod(now.st_mtime_ns, 10**9), divmod(now.st_ctime_ns, 10**9)
                is_same = (now.st_size, *times) == (entry.size, entry.mtime, entry.ctime)
                if is_same and now.st_mtime_ns < written:  # or a save in that tick would hide
                    found.remove(path)
        return found

    @functools.cached_property
    def index(self) -> "list[SerializedIndexEntry] | None":
        """None if it cannot be read."""
        from dulwich.index import read_index

        with contextlib.suppress(Exception):
            return list(read_index(io.BytesIO(_bytes(self.folder, "index")), self._hashing))
        return None

    def committed(self, commit: str, paths: Collection[str] | None = None) -> dict[str, str]:
        """The object of each file and submodule in `commit`, or at least of those in `paths`."""
        from dulwich.objects import Commit, ObjectID, Tree

        folders = {above for path in paths or () for above in ancestors(path)}
        found = {}
        with contextlib.suppress(Exception), self._objects() as objects:
            waiting = [("", ObjectID(commit.encode()))]
            for prefix, name in waiting:
                item = objects[name]
                item = objects[item.tree] if isinstance(item, Commit) else item
                for each in item.items() if isinstance(item, Tree) else ():
                    path = prefix + os.fsdecode(each.path)
                    if not stat.S_ISDIR(each.mode):
                        found[path] = each.sha.decode()
                    elif paths is None or path in folders:
                        waiting.append((f"{path}/", each.sha))
        return found

    def descends(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is `commit`, or in its recent history."""
        from dulwich.objects import Commit, ObjectID

        waiting, seen = [(0, commit)], {commit}
        with contextlib.suppress(Exception), self._objects() as objects:
            while ancestor not in seen and waiting and len(seen) < _MOST_COMMITS_WALKED:
                item = objects[ObjectID(heapq.heappop(waiting)[1].encode())]
                if isinstance(item, Commit):
                    for parent in {each.decode() for each in item.parents} - seen:
                        seen.add(parent)
                        heapq.heappush(waiting, (-item.commit_time, parent))
        return bool(ancestor) and ancestor in seen

    def _objects(self) -> "contextlib.closing[DiskObjectStore]":
        """A damaged or partial repository has many ways to fail, and none may stop an undo."""
        from dulwich.object_store import DiskObjectStore

        folder = self._common / "objects"
        return contextlib.closing(DiskObjectStore(folder, object_format=self._hashing))

    @property
    def _hashing(self) -> "ObjectFormat":
        from dulwich.object_format import SHA1, SHA256

        return SHA256 if self._uses_sha256 else SHA1

    @functools.cached_property
    def _uses_sha256(self) -> bool:
        return bool(re.search(r"(?i)objectformat\s*=\s*sha256", _text(self._common, "config")))

    def names_for(self, data: bytes) -> set[str]:
        """What git may call these bytes, as it can be set to change line ends."""
        hashing = hashlib.sha256 if self._uses_sha256 else hashlib.sha1
        forms = {data, data.replace(b"\r\n", b"\n")}
        return {hashing(b"blob %d\0%s" % (len(form), form)).hexdigest() for form in forms}


class _Table(NamedTuple):
    """One file of the reftable format, in which git can keep refs and their logs."""

    refs: dict[str, str]  # "" for one that is deleted
    logs: dict[str, dict[bytes, _Logged | None]]  # by keys that sort the newest first


def _tables(folder: Path) -> list[_Table]:
    """Newest first."""
    names = _text(folder, "reftable", "tables.list").split()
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
