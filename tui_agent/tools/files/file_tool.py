"""What the file tools share: finding the target, the optimistic lock, and the write itself."""

import contextlib
import errno
import functools
import os
import stat
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tui_agent.history import (
    ConflictError,
    Mismatch,
    OperationKind,
    Origin,
    Reversibility,
    Store,
    blobs,
    exclusive,
    journal,
    spare_other_names,
    transact,
)
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.tools.base import Tool
from tui_agent.tools.call import Action, CallContext, ErrorCode, Step, ToolError, ToolResponse
from tui_agent.tools.memory import Sighting
from tui_agent.workspace.disk import MAX_FILE_BYTES, MEGABYTE, Disk, Reading
from tui_agent.workspace.listing import is_withheld
from tui_agent.workspace.paths import OutOfBounds, ancestors, is_git_data
from tui_agent.workspace.replace import Change, fit_to_tree
from tui_agent.workspace.sensitive import is_secret, runs_unasked
from tui_agent.workspace.system import NEW_FILE_MODE

_SECRET = "it may hold secrets"
_TOO_LARGE = f"the limit of {MAX_FILE_BYTES // MEGABYTE} MB"


@dataclass(frozen=True, slots=True)
class Target:
    given: str
    path: str  # as recorded, or absolute if it is outside the workspace
    secret: bool

    @property
    def reading(self) -> Action | None:
        return Action("read", self.path, _SECRET) if self.secret else None


def mtime_ms(status: os.stat_result | None) -> int:
    return status.st_mtime_ns // 1_000_000 if status else 0


def read_on(line: int, column: int = 0) -> str:
    return f"offset={line}, column={column}" if column else f"offset={line}"


def risk_of_writing(root: Path, path: str) -> str | None:
    if is_secret(path):
        return _SECRET
    if runs_unasked(path) or any((root / at / "pyvenv.cfg").exists() for at in ancestors(path)):
        return "something may later run it without asking"
    return None


def _fail(error: Exception, context: CallContext) -> ToolResponse:
    raise error


class FileTool(Tool):
    reversibility = Reversibility.READ_ONLY
    # With this it may look outside the workspace: where a file is that commands know by a path.
    real_path: Callable[[Path], Path] | None = None

    def summary(self, arguments: Mapping[str, Any]) -> str:
        path = str(arguments.get("path", ""))
        return path.removeprefix(os.path.join(self.workspace.working_dir, ""))

    def target(self, given: str) -> Target:
        try:
            path = self._resolve(given)
            disk, name = self._disk_of(path)
            disk.status(name)
        except (ValueError, OSError) as error:
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            raise ToolError(
                ErrorCode.INVALID_PARAM, f"{given[:200]!r} is not a usable path."
            ) from error
        # Credentials in the home folder are often links into a folder of dotfiles.
        named = Path(os.path.abspath(self.workspace.working_dir / os.path.expanduser(given)))
        by_name = not named.is_relative_to(self.workspace.root) and os.path.isabs(path)
        secret = (
            is_withheld(path) or is_secret(given) or (by_name and is_withheld(named.as_posix()))
        )
        return Target(given, path, secret)

    def _resolve(self, given: str) -> str:
        try:
            path = self.workspace.resolve(given)
            return Disk(self.workspace.root).spelled(path)
        except OutOfBounds as error:
            if self.real_path is None or self.reversibility is not Reversibility.READ_ONLY:
                raise OutOfBounds(f"{error} {self.name} cannot go there in any mode.") from None
        # Every link is followed first, those in /proc too, and the read itself follows none.
        real = Path(os.path.realpath(self.workspace.working_dir / os.path.expanduser(given)))
        if self.workspace.is_own(real):
            raise OutOfBounds(f"{given} holds tui-agent's own settings or history, always closed.")
        if real.is_relative_to("/proc") or real.is_relative_to("/dev"):
            raise OutOfBounds(f"{self.name} does not open processes or devices. Use shell.")
        return self.real_path(real).as_posix()

    def _disk_of(self, path: str) -> tuple[Disk, str]:
        if not os.path.isabs(path):
            return Disk(self.workspace.root), path
        top, *parts = Path(path).parts
        return Disk(Path(top)), "/".join(parts)

    def look_at(self, target: Target) -> Reading:
        disk, name = self._disk_of(target.path)
        return disk.read(name)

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
        self,
        context: CallContext,
        path: str,
        found: Reading,
        *,
        whole: bool,
        seen_to: tuple[int, int] = (0, 0),
    ) -> None:
        assert found.state.hash is not None
        facts = (found.state.hash, mtime_ms(found.status), len(found.data))
        if not os.path.isabs(path):  # the memory guards writes, and none goes outside
            self.memory(context).remember(Sighting(os.fsencode(path), *facts, whole, *seen_to))


class ChangingTool(FileTool):
    reversibility = Reversibility.FILE_SNAPSHOT
    replaces_whole_file = False

    @abstractmethod
    def draft(self, arguments: Any, target: Target, found: Reading) -> tuple[bytes, ToolResponse]:
        """The file's new content, and the answer to give once that is written."""

    def prepare(self, arguments: Any, context: CallContext) -> Step:
        target = self.target(arguments.path)
        if is_git_data(target.path):
            raise ToolError(ErrorCode.ACCESS_DENIED, "The file tools never write inside .git.")
        found = self.look_at(target)
        seen = self.memory(context).sighting(target.path)
        try:
            self._check_lock(target, found, seen, arguments.file_mtime_ms)
            content, response = self.draft(arguments, target, found)
        except Exception as error:
            # Even a refusal tells something of the contents.
            return Step(target.reading, functools.partial(_fail, error))
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(ErrorCode.INVALID_PARAM, f"The result would be over {_TOO_LARGE}.")
        like = found.state if found.status else FileState(Kind.FILE, None, NEW_FILE_MODE)
        change = Change(target.path, found.state, replace(like, hash=digest(content)))
        diff = FileDiff(target.path, change.before, change.after, found.data, content)

        def write(context: CallContext) -> ToolResponse:
            written = self._write(change, content, context)
            whole = self.replaces_whole_file or bool(seen and seen.whole)
            self.remember(context, target.path, written, whole=whole)
            return response

        risk = _SECRET if target.secret else risk_of_writing(self.workspace.root, target.path)
        return Step(Action("write", target.path, risk, diff=diff), write)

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
            rest = read_on(seen.lines_seen, seen.columns_seen) if seen else "offset=0"
            raise ToolError(
                ErrorCode.INVALID_PARAM,
                f"{target.given} exists and has not been read whole. "
                f"Use edit, or read it from {rest}.",
            )

    def _write(self, change: Change, content: bytes, context: CallContext) -> Reading:
        assert change.after.hash is not None
        store = self.memory(context).store
        with exclusive(store):
            if left := write_changes(store, context.call, [change], {change.after.hash: content}):
                message = f"Cannot write {change.path}: {left[change.path]}."
                raise ToolError(ErrorCode.INVALID_PARAM, message)
            with contextlib.suppress(OSError):  # the write is done, and must be reported so
                return Reading(change.after, content, os.lstat(self.workspace.root / change.path))
            return Reading(change.after, content)


def write_changes(
    store: Store,
    call: int | None,
    wanted: Sequence[Change],
    contents: Mapping[str, bytes],
    observed: Collection[str] = (),
) -> Mapping[str, str]:
    """As one recorded write. Returns the paths that the tree has no room for, and why."""

    def content(content_hash: str | None) -> bytes:
        return contents.get(content_hash or "") or blobs.get(store, content_hash)

    def record(real: Sequence[Change]) -> None:
        if real:
            kind = OperationKind.WRITE
            journal.append_operation(store, kind, real, Origin.TOOL, content=content, call=call)

    with exclusive(store):
        disk = Disk(store.workspace.root)
        changes, left = fit_to_tree(disk, wanted)
        if observed:
            changes = spare_other_names(store, disk, changes, observed)
        changes += [each for each in wanted if each.before == each.after]  # only checked
        needed = {each.after.hash for each in changes}
        transact(store, changes, {k: v for k, v in contents.items() if k in needed}, record)
    return left
