"""The facts that history holds."""

from dataclasses import dataclass
from enum import StrEnum

from tui_agent.text.versions import FileState, Kind


class Status(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNDONE = "undone"
    REDONE = "redone"


class Reversibility(StrEnum):
    READ_ONLY = "read_only"
    FILE_SNAPSHOT = "file_snapshot"  # its file effects are all it did
    PARTIAL = "partial"  # files in the workspace are recorded; nothing else can be
    IRREVERSIBLE = "irreversible"  # nothing was recorded


class Origin(StrEnum):
    TOOL = "tool"
    WITNESSED = "witnessed"  # a command's, as the kernel told
    OBSERVED = "observed"  # seen during a command; a save from an editor looks the same
    UNATTRIBUTED = "unattributed"  # seen after a crash, or while commands overlapped
    TAKE_BACK = "take_back"  # written by an undo, redo, revert or rewind
    # These belong to no turn, and are never taken back.
    USER = "user"
    UNCOVERED = "uncovered"  # it came from, or went to, where we do not look
    RECOVERY = "recovery"  # not a change: it holds the versions that a rollback's report names


class Standing(StrEnum):
    APPLIED = "applied"
    REDONE = "redone"
    PARTIAL = "partial"  # some hunks were reverted
    KEPT = "kept"  # an undo passed it by: still on disk, still revertible
    UNDONE = "undone"


class OperationKind(StrEnum):
    WRITE = "write"
    COMMAND = "command"
    UNDO = "undo"
    REDO = "redo"
    REVERT = "revert"
    REWIND = "rewind"
    RECOVERY = "recovery"
    OUTSIDE = "outside"  # changes that no turn can take back; each checkpoint has one, often empty
    PRUNED = "pruned"  # what earlier trees still need of a turn that is gone


def action_between(before: FileState, after: FileState) -> str:
    if before.kind is Kind.ABSENT:
        return "create"
    return "delete" if after.kind is Kind.ABSENT else "modify"


@dataclass(frozen=True, slots=True)
class FileEffect:
    id: int
    operation: int
    path: str
    before: FileState
    after: FileState
    origin: Origin
    standing: Standing
    added: int  # lines; not counted for a take-back
    removed: int

    @property
    def action(self) -> str:
        return action_between(self.before, self.after)

    @property
    def before_hash(self) -> str | None:
        return self.before.hash

    @property
    def after_hash(self) -> str | None:
        return self.after.hash

    @property
    def expected_current_hash(self) -> str | None:
        """What the file holds if nothing has touched it since."""
        return self.before_hash if self.standing is Standing.UNDONE else self.after_hash

    @property
    def awaits_undo(self) -> bool:
        settled = self.standing in (Standing.UNDONE, Standing.KEPT)
        return not settled and self.origin is not Origin.UNATTRIBUTED


@dataclass(frozen=True, slots=True)
class Uncovered:
    """Something that a call changed and that no undo can take back."""

    path: str  # "" when it is not about one path
    reason: str
    # Set if the call consumed it: the path that may hold its only copy, or "" for all it wrote.
    became: str | None = None

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


@dataclass(frozen=True, slots=True)
class ToolCallRecord:
    id: int
    turn_id: int
    tool: str
    arguments: str  # JSON, as the model wrote it
    summary: str
    status: Status
    reversibility: Reversibility
    file_effects: tuple[FileEffect, ...]
    uncovered: tuple[Uncovered, ...]
    parent: int | None = None  # the call that made this one
    started: float | None = None  # format 1 has no times
    ended: float | None = None
    effect_cursor: int = 0  # the point just after it


@dataclass(frozen=True, slots=True)
class AuthoredEffect:
    """An effect, with the turn and call that made it. A take-back has the turn that it followed."""

    effect: FileEffect
    kind: OperationKind
    turn: int | None
    call: int | None


@dataclass(frozen=True, slots=True)
class UsageTotal:
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # of the requests that had one


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A point to return to: the conversation's head then, and the last operation before it."""

    turn_id: int
    prompt: str
    message_cursor: int | None
    effect_cursor: int


@dataclass(frozen=True, slots=True)
class Mark:
    effect: int
    path: str
    previous: Standing
    standing: Standing


@dataclass(frozen=True, slots=True)
class Operation:
    id: int
    kind: OperationKind
    title: str
    call: int | None
    inverts: int | None
    head_before: int | None  # equal to head_after when the conversation stayed as it was
    head_after: int | None
    files_left_of: int | None
    file_effects: tuple[FileEffect, ...]


@dataclass(frozen=True, slots=True)
class Turn:
    id: int
    conversation: int
    started: float
    parent: int | None  # the turn it followed in the conversation
    checkpoints: tuple[Checkpoint, ...]  # its start, then each message delivered during it
    end: Checkpoint
    calls: tuple[ToolCallRecord, ...]
    take_backs: tuple[Operation, ...]  # made after it and before the next turn
    ended: float | None = None

    @property
    def prompt(self) -> str:
        return self.checkpoints[0].prompt

    @property
    def file_effects(self) -> tuple[FileEffect, ...]:
        return tuple(effect for call in self.calls for effect in call.file_effects)
