"""What an undo, redo, revert or rewind would do, before anything is written."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from tui_agent.errors import TuiAgentError
from tui_agent.history.log.diffs import Diffs
from tui_agent.history.log.records import Mark, OperationKind, Origin
from tui_agent.history.store import blobs
from tui_agent.history.store.database import Store
from tui_agent.history.write.transaction import ConflictError
from tui_agent.printable import counted, printable_line
from tui_agent.text.merge import Merge
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.workspace.disk import Disk
from tui_agent.workspace.replace import Change

_MOST_LEFT_NAMED = 20


class NothingToDo(TuiAgentError):
    pass


class Stopped(ConflictError):
    """Git, or doubt about whose history this is, stands in the way. Nothing was changed."""

    def __init__(self, reasons: Iterable[object]) -> None:
        super().__init__(())
        self.reasons = tuple(map(str, reasons))
        self.args = (" ".join(self.reasons),)


class Choice(StrEnum):
    MERGE = "merge"  # take the agent's change out and keep the rest; only when that is clean
    KEEP = "keep"
    OVERWRITE = "overwrite"


# Bytes are the file's whole new content, as settled hunk by hunk or in an editor.
Resolution = Choice | bytes


@dataclass(frozen=True, slots=True)
class Conflict:
    expected: FileState
    agent_change: FileDiff  # what is being taken back
    other_change: FileDiff  # what has happened to the file since
    by_user: bool  # False when it is this conversation's own later work
    merge: Merge | None  # None for binary files, deletions and changes of kind
    merged_mode: int

    @property
    def merges_cleanly(self) -> bool:
        return self.merge is not None and self.merge.clean


@dataclass(frozen=True, slots=True)
class GitConcern:
    """Something that git would be left with. If it `stops`, work is at stake, or git misled."""

    reason: str
    command: str | None = None  # sets it right, from the working folder and before the take-back
    stops: bool = True
    afterwards: str | None = None  # what to say once a stop was passed, if not the reason
    discards: tuple[str, ...] = ()  # paths with uncommitted work that the command would destroy
    # Whoever runs it puts these back afterwards, so that they change only by the take-back.
    rewrites: frozenset[str] = frozenset()
    merged: frozenset[str] = frozenset()  # what an aborted merge wrote, which goes even if edited

    def __str__(self) -> str:
        return self.reason + (f" To set it right: {self.command}" if self.command else "")

    @property
    def remark(self) -> str:
        """For after the take-back, when it is too late for the command of a stop."""
        if not self.stops:
            return str(self)
        return self.reason if self.afterwards is None else self.afterwards


@dataclass(frozen=True, slots=True)
class PlannedFile:
    path: str
    current: FileState
    wanted: FileState  # in a conflict, what overwriting would give
    origin: Origin
    conflict: Conflict | None = None
    caution: str = ""  # why it stays unless it is picked
    is_built: bool = False  # so that it comes back with its old time

    @property
    def selected_by_default(self) -> bool:
        return not self.caution


@dataclass(frozen=True, slots=True)
class Plan:
    kind: OperationKind
    title: str  # such as "Undo turn 7"
    head_before: int | None
    head_after: int | None
    log_cursor: tuple[int | None, int]  # a plan holds only while the conversation has not moved
    files: tuple[PlannedFile, ...] = ()  # only those that would change
    marks: tuple[Mark, ...] = ()
    contents: Mapping[str, bytes] = field(default_factory=dict)  # wanted, and not stored yet
    not_covered: tuple[str, ...] = ()  # what it cannot take back, in words
    prompt: str = ""  # of the turn that leaves the conversation
    inverts: int | None = None
    files_left_of: int | None = None
    git: tuple[GitConcern, ...] = ()
    missing: frozenset[int] = frozenset()  # effects that are not in their files now, and stay
    notes: tuple[str, ...] = ()  # anything else to say afterwards
    whose: str = ""  # a sentence, if the turn is another conversation's
    doubt: str | None = None  # why this may be another project's history

    @property
    def git_stops(self) -> tuple[GitConcern, ...]:
        return tuple(concern for concern in self.git if concern.stops)

    @property
    def moves_conversation(self) -> bool:
        return self.head_before != self.head_after

    @property
    def conflicts(self) -> tuple[PlannedFile, ...]:
        return tuple(file for file in self.files if file.conflict)

    @property
    def default_selection(self) -> frozenset[str]:
        return frozenset(file.path for file in self.files if file.selected_by_default)

    @property
    def needs_preview(self) -> bool:
        """Whether the user should see it first, as it may not be what they expect."""
        return self.kind in (OperationKind.REVERT, OperationKind.REWIND) or self.is_uncertain

    @property
    def is_uncertain(self) -> bool:
        """Whether only the user can tell which of its files should go back."""
        return any(file.caution or file.origin is Origin.OBSERVED for file in self.files)

    @property
    def git_safeguard(self) -> str:
        """What becomes of the work that `git_command` discards, if we are the ones to run it."""
        work = {path for concern in self.git for path in concern.discards}
        merged = {path for concern in self.git for path in concern.merged}
        going = {f.path for f in self.conflicts if f.conflict and not f.conflict.merges_cleanly}
        going &= work & merged
        told = [f"If it is run from here, your work in {listed(work - going)} is put back."]
        told *= bool(work - going)
        if going:
            told.append(f"Your version of {listed(going)} is stored, and redo brings it back.")
        return " ".join(told)

    @property
    def git_command(self) -> str:
        """All that sets git right, as one line for the shell."""
        return " && ".join(concern.command for concern in self.git if concern.command)


@dataclass(frozen=True, slots=True)
class Outcome:
    plan: Plan
    changes: tuple[Change, ...]
    left: Mapping[str, str]  # planned paths that stayed as they were, and why

    @property
    def did_something(self) -> bool:
        return bool(self.changes) or self.plan.moves_conversation

    @property
    def summary(self) -> str:
        if not self.did_something:
            return f"{self.plan.title}: nothing was changed."
        files = (
            f"{counted(len(self.changes), 'path')} changed" if self.changes else "no files changed"
        )
        moved = ", and the conversation moved" if self.plan.moves_conversation else ""
        return f"{self.plan.title}: {files}{moved}."

    @property
    def remarks(self) -> list[str]:
        by_reason = defaultdict(list)
        for path, reason in self.left.items():
            by_reason[reason].append(path)
        left = []
        for reason, paths in by_reason.items():
            left += [f"Left {path}: {reason}." for path in paths[:_MOST_LEFT_NAMED]]
            if paths[_MOST_LEFT_NAMED:]:
                left.append(f"Left {len(paths) - _MOST_LEFT_NAMED:,} more for the same reason.")
        gaps = [f"Not taken back: {each}." for each in self.plan.not_covered]
        git = [each.remark for each in self.plan.git]
        return list(filter(None, [self.plan.whose, *left, *gaps, *self.plan.notes, *git]))


def listed(paths: Iterable[str]) -> str:
    *names, last = sorted(map(printable_line, paths)) or [""]
    if len(names) > _MOST_LEFT_NAMED:
        names, last = names[:_MOST_LEFT_NAMED], f"{len(names) + 1 - _MOST_LEFT_NAMED:,} more"
    return f"{', '.join(names)} and {last}" if names else last


def diffs_of_plan(store: Store, plan: Plan, paths: Iterable[str] | None = None) -> Diffs:
    """From each file as it is to what the plan would make it, merged where that is clean."""
    chosen = None if paths is None else set(paths)
    contents = dict(plan.contents)

    def content(path: str, state: FileState) -> bytes:
        if state.hash in contents:
            return contents[state.hash]
        found = Disk(store.workspace.root).read(path)
        if found.state.hash == state.hash:
            return found.data
        try:
            return blobs.get(store, state.hash)
        except blobs.BlobError:
            if any(file.path == path and file.current == state for file in plan.files):
                raise blobs.BlobError("It has changed again since this plan was made.") from None
            raise

    changes = []
    for file in plan.files:
        if chosen is None or file.path in chosen:
            wanted = file.wanted
            if file.conflict and file.conflict.merge and file.conflict.merge.clean:
                merged = file.conflict.merge.result()
                wanted = FileState(Kind.FILE, digest(merged), file.conflict.merged_mode)
                contents[digest(merged)] = merged
            changes.append(Change(file.path, file.current, wanted))
    return Diffs(changes, content)
