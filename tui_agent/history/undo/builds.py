"""Telling what a build made from what it is made of, as builds go by timestamps.

A source that comes back must be dated now, or what was built from its other version would pass
for current. An output must get its old time, or it would hide every edit made since then.
The old time is also right for a source, as long as all that was built from it goes back with it.
"""

import contextlib
import fnmatch
import functools
import os
import re
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tui_agent.history.log import timeline
from tui_agent.history.log.records import FileEffect, Origin
from tui_agent.history.observe.consumed import command_of
from tui_agent.history.store.database import Store
from tui_agent.text.versions import FileState
from tui_agent.workspace.coverage import Survey
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.listing import Listing

_SUFFIXES = (".o", ".obj", ".a", ".lib", ".so", ".dll", ".exe", ".class", ".jar", ".tsbuildinfo")
_FOLDERS = frozenset({"build", "_build", "dist", "out", "obj", "target"})
_MACHINE_CODE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_BUILD = re.compile(
    r"([({] ?|\w+=\S* |time |timeout \S+ |npx |(ba)?sh )*"
    r"(g?make|ninja|cmake --build|meson compile|latexmk|tsc"
    r"|(npm|pnpm|yarn) (run )?build|\S*build\.sh)\b"
)
_WRITES_NO_SOURCE = re.compile(r"(cd|echo|cat|ls|head|tail|grep|true|sleep|\./[^\s.]+)(\s|$)")
_WRITES_WHAT_IT_NAMES = re.compile(r"(sed|perl|echo|printf|cat|tee|touch|mkdir)\s[^$`]*$")
_REWRITES_SOURCES = re.compile(r"(fmt|\b(format|lint|fix|style|tidy|sed|perl|patch|git))\b|>>")


@dataclass(frozen=True, slots=True)
class _Command:
    builds: bool
    only_builds: bool  # apart from what it does to the files in `edited`
    rewrites: bool  # sources, perhaps
    edited: re.Pattern[str]  # the names and patterns that it gave to an editing program
    outputs_go: bool  # it wrote what is plainly a build's, and all of that goes back
    ended_ns: int


def _is_in_output_folder(path: str) -> bool:
    folders = path.split("/")[:-1]
    return not _FOLDERS.isdisjoint(folders[:1] + folders[-1:])


def _may_be_output(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_program = "." not in name and name.islower()  # and not a Makefile or a LICENSE
    return is_program or name.endswith(_SUFFIXES) or _is_in_output_folder(path)


class Builds:
    """`going` has each path that goes back, as the log last had it."""

    def __init__(
        self, store: Store, conversations: Sequence[int], going: Mapping[str, FileState]
    ) -> None:
        self._store, self._conversations, self._going = store, conversations, going
        self._command = functools.cache(self._command_of_operation)
        self._command_of_call = functools.cache(self._read_command)  # a call has many operations
        self._listing = Listing(store.workspace, store.workspace.root)

    def made(self, path: str, effects: Sequence[FileEffect], content: bytes) -> bool:
        """`effects` are those that go, and `content` is what is there."""
        if not self._made_by_all(effects, path, content):  # which spares most files a query
            return False
        history = timeline.effects_on(self._store, path, self._conversations)
        is_written = any(effect.origin is not Origin.TAKE_BACK for effect in history)
        return is_written and self._made_by_all(history, path, content)

    def _made_by_all(self, effects: Sequence[FileEffect], path: str, content: bytes) -> bool:
        writes = [effect for effect in effects if effect.origin is not Origin.TAKE_BACK]
        if any(effect.origin is Origin.TOOL for effect in writes):
            return False
        if path.endswith(_SUFFIXES) or content.startswith(_MACHINE_CODE):
            return True
        return all(self._made_by(self._command(each.operation), path, content) for each in writes)

    def _made_by(self, command: _Command, path: str, content: bytes) -> bool:
        if not command.rewrites and _is_in_output_folder(path):
            return True
        if not (command.builds or command.outputs_go):
            return False
        if command.edited.match(path.rpartition("/")[2]):
            return False
        if command.only_builds:
            return True
        if command.outputs_go and self._last_built_ns <= command.ended_ns:
            return True
        return bool(content) and self._listing.is_ignored(path)

    @functools.cached_property
    def _last_built_ns(self) -> float:
        """The time of the newest output that stays."""
        times: list[float] = [0]
        for path, status, skipped in Survey(self._store.workspace).walk(""):
            if skipped and path.rpartition("/")[2] in _FOLDERS:
                return float("inf")  # outputs that we do not see
            if stat.S_ISREG(status.st_mode) and (status.st_mode & 0o100 or _may_be_output(path)):
                known = self._going.get(path)
                if not known or known.modified_ns != status.st_mtime_ns:
                    times.append(status.st_mtime_ns)
        return max(times)

    def _is_output(self, path: str, is_from_a_build: bool) -> bool:
        """Compiled code shows that there was a build, whatever script started it."""
        if path.endswith(_SUFFIXES) or (is_from_a_build and _may_be_output(path)):
            return True
        if "." in path.rpartition("/")[2]:
            return False
        with contextlib.suppress(OSError):
            return Disk(self._store.workspace.root).read(path).data.startswith(_MACHINE_CODE)
        return False

    def _command_of_operation(self, operation: int) -> _Command:
        sql = "SELECT call FROM operations WHERE id = ?"
        return self._command_of_call(self._store.value(sql, operation))

    def _read_command(self, call: int | None) -> _Command:
        sql = "SELECT turn, arguments, ended FROM calls WHERE id = ?"
        turn, arguments, ended = (self._store.rows(sql, call) or [(0, "", 0)])[0]
        text = command_of(arguments)
        parts = [part.strip() for part in re.split(r"&&|\|\|?|[;\n]", text) if part.strip()]
        others = [part for part in parts if not _BUILD.match(part)]
        builds = len(others) < len(parts)
        writing = [
            at for at in others if not _WRITES_NO_SOURCE.match(at) or ">" in at.replace(">&", "")
        ]
        edits = [part for part in writing if _WRITES_WHAT_IT_NAMES.match(part)]
        rest = [part for part in parts if part not in edits]
        only_builds = builds and edits == writing and not _REWRITES_SOURCES.search(" ".join(rest))
        editors = edits + [part for part in writing if _REWRITES_SOURCES.search(part)]
        words = {at.rpartition("/")[2] for at in re.findall(r"[^\s'\"<>]+", " ".join(editors))}
        edited = re.compile("|".join(map(fnmatch.translate, words)) or "$")
        sql = """SELECT path FROM operations o JOIN effects ON operation = o.id
            WHERE o.turn = ? AND o.call = ? AND after_kind = 'file'"""
        written = (os.fsdecode(path) for (path,) in self._store.rows(sql, turn, call))
        outputs = [path for path in written if self._is_output(path, builds)]
        outputs_go = bool(outputs) and all(path in self._going for path in outputs)
        rewrites = bool(_REWRITES_SOURCES.search(text))
        return _Command(builds, only_builds, rewrites, edited, outputs_go, int((ended or 0) * 1e9))
