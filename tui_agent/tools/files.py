"""What the file tools share: finding the target, the optimistic lock, and the write itself."""

import contextlib
import errno
import functools
import os
import stat
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tui_agent.history.log import journal
from tui_agent.history.log.records import OperationKind, Origin, Reversibility
from tui_agent.history.write.transaction import ConflictError, Mismatch, exclusive, transact
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.tools.base import Tool
from tui_agent.tools.call import Action, CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.memory import Sighting
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Disk, Reading
from tui_agent.workspace.paths import ancestors, is_git_data
from tui_agent.workspace.replace import Change, fit_to_tree
from tui_agent.workspace.sensitive import is_secret, runs_unasked
from tui_agent.workspace.system import NEW_FILE_MODE

_SECRET = "it may hold secrets"
_TOO_LARGE = f"the limit of {MAX_FILE_BYTES // MEGABYTE} MB"


@dataclass(frozen=True, slots=True)
class Target:
    given: str
    path: str  # as recorded
    secret: bool

    @property
    def reading(self) -> Action | None:
        return Action("read", self.path, _SECRET) if self.secret else None


def mtime_ms(status: os.stat_result | None) -> int:
    return status.st_mtime_ns // 1_000_000 if status else 0


def _fail(error: Exception, context: CallContext) -> ToolResponse:
    raise error


class FileTool(Tool):
    reversibility = Reversibility.READ_ONLY

    def summary(self, arguments: Mapping[str, Any]) -> str:
        path = str(arguments.get("path", ""))
        return path.removeprefix(os.path.join(self.workspace.working_dir, ""))

    def target(self, given: str) -> Target:
        try:
            path = self.workspace.resolve(given)
            Disk(self.workspace.root).status(path)
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            raise ToolError(
                ErrorCode.INVALID_PARAM, f"{given[:200]!r} is not a usable path."
            ) from error
        return Target(given, path, is_secret(path) or is_secret(given))

    def require_regular(self, target: Target, reading: Reading) -> None:
        """Raise the reason why a path cannot be taken as a file's bytes."""
        if reading.status is None:
            raise ToolError(ErrorCode.NOT_FOUND, f"{target.given} does not exist. Try glob.")
        if reading.state.kind is Kind.FOLDER:
            raise ToolError(ErrorCode.IS_DIRECTORY, f"{target.given} is a folder. Name a file.")
        if not stat.S_ISREG(reading.status.st_mode):
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is not a regular file.")
        if reading.state.is_unread and reading.status.st_size > MAX_FILE_BYTES:
            raise ToolError(ErrorCode.INVALID_PARAM, f"{target.given} is over {_TOO_LARGE}.")
        if reading.state.is_unread:
            raise ToolError(ErrorCode.PERMISSION_DENIED, f"{target.given} is not readable.")

    def remember(
        self, context: CallContext, path: str, found: Reading, *, whole: bool, lines_seen: int = 0
    ) -> None:
        assert found.state.hash is not None
        facts = (found.state.hash, mtime_ms(found.status), len(found.data))
        self.memory(context).remember(Sighting(os.fsencode(path), *facts, whole, lines_seen))


class ChangingTool(FileTool):
    reversibility = Reversibility.FILE_SNAPSHOT
    replaces_whole_file = False

    @abstractmethod
    def new_content(self, arguments: Any, target: Target, found: Reading) -> bytes: ...

    @abstractmethod
    def respond(self, arguments: Any, found: Reading, content: bytes) -> ToolResponse: ...

    def prepare(self, arguments: Any, context: CallContext) -> Step:
        target = self.target(arguments.path)
        if is_git_data(target.path):
            raise ToolError(ErrorCode.ACCESS_DENIED, "The file tools never write inside .git.")
        found = Disk(self.workspace.root).read(target.path)
        seen = self.memory(context).sighting(target.path)
        try:
            self._check_lock(target, found, seen, arguments.file_mtime_ms)
            content = self.new_content(arguments, target, found)
        except Exception as error:
            # Even a refusal tells something of the contents.
            return Step(target.reading, functools.partial(_fail, error))
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(ErrorCode.INVALID_PARAM, f"The result would be over {_TOO_LARGE}.")
        like = found.state if found.status else FileState(Kind.FILE, None, NEW_FILE_MODE)
        change = Change(target.path, found.state, replace(like, hash=digest(content)))
        diff = FileDiff(target.path, change.before, change.after, found.data, content)

        def write(context: CallContext) -> ToolResponse:
            written = self._write(change, found.data, content, context)
            whole = self.replaces_whole_file or bool(seen and seen.whole)
            self.remember(context, target.path, written, whole=whole)
            return self.respond(arguments, found, content)

        return Step(Action("write", target.path, self._risk(target), diff=diff), write)

    def _check_lock(
        self, target: Target, found: Reading, seen: Sighting | None, given_mtime: int | None
    ) -> None:
        if found.status is not None:
            self.require_regular(target, found)
            if not os.access(self.workspace.root / target.path, os.W_OK):
                raise ToolError(ErrorCode.PERMISSION_DENIED, f"{target.given} is read-only.")
        if seen and seen.hash != found.state.hash:
            raise ConflictError([Mismatch(target.path, seen.hash, found.state.hash)])
        if given_mtime not in (None, mtime_ms(found.status)):
            message = f"{target.given} was modified after file_mtime_ms. Read it again, then retry."
            raise ToolError(ErrorCode.CONFLICT, message)
        if self.replaces_whole_file and found.data and not (seen and seen.whole):
            message = (
                f"{target.given} exists and has not been read whole. Read it all, or use edit."
            )
            raise ToolError(ErrorCode.INVALID_PARAM, message)

    def _risk(self, target: Target) -> str | None:
        if target.secret:
            return _SECRET
        root = self.workspace.root
        in_environment = any((root / at / "pyvenv.cfg").exists() for at in ancestors(target.path))
        if in_environment or runs_unasked(target.path):
            return "something may later run it without asking"
        return None

    def _write(self, change: Change, old: bytes, new: bytes, context: CallContext) -> Reading:
        store, call = self.memory(context).store, context.call
        assert change.after.hash is not None
        contents = {None: b"", change.before.hash: old, change.after.hash: new}

        def record(real: Sequence[Change]) -> None:
            if real:
                kind, content = OperationKind.WRITE, contents.__getitem__
                journal.append_operation(store, kind, real, Origin.TOOL, content=content, call=call)

        with exclusive(store):
            disk = Disk(self.workspace.root)
            changes, left = fit_to_tree(disk, [change])
            if left:
                message = f"Cannot write {change.path}: {left[change.path]}."
                raise ToolError(ErrorCode.INVALID_PARAM, message)
            transact(store, changes or [change], {change.after.hash: new}, record)
            with contextlib.suppress(OSError):  # the write is done, and must be reported so
                return Reading(change.after, new, os.lstat(disk.absolute(change.path)))
            return Reading(change.after, new)
