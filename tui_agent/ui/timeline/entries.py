"""A turn as a tree of timeline entries. Made off the event loop, with all its sums."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from tui_agent.history import (
    Checkpoint,
    FileEffect,
    Operation,
    Origin,
    Reversibility,
    Standing,
    ToolCallRecord,
    Turn,
    shown_path,
)

_LONGEST_TEXT = 500


class Sort(Enum):
    TURN = auto()
    MESSAGE = auto()  # delivered while its turn ran
    CALL = auto()
    FILE = auto()
    UNCOVERED = auto()
    TAKE_BACK = auto()


Key = tuple[Sort, int, str]


@dataclass(slots=True, eq=False)
class Entry:
    sort: Sort
    key: Key = field(init=False)  # the same after a reload
    number: int  # of its record
    text: str
    turn: Turn
    effects: tuple[FileEffect, ...] = ()
    children: tuple["Entry", ...] = ()
    call: ToolCallRecord | None = None
    operation: Operation | None = None
    checkpoint: Checkpoint | None = None

    paths: frozenset[str] = field(init=False)
    standings: frozenset[Standing] = field(init=False)
    added: int = field(init=False)
    removed: int = field(init=False)
    unattributed: bool = field(init=False)
    uncovered: bool = field(init=False)

    def __post_init__(self) -> None:
        effects = self.effects
        self.key = self.sort, self.number, self.text
        self.paths = frozenset(effect.path for effect in effects)
        self.standings = frozenset(effect.standing for effect in effects)
        self.added = sum(effect.added for effect in effects)
        self.removed = sum(effect.removed for effect in effects)
        self.unattributed = any(effect.origin is Origin.UNATTRIBUTED for effect in effects)
        self.uncovered = self.sort is Sort.UNCOVERED or any(c.uncovered for c in self.children)

    @property
    def is_quiet(self) -> bool:
        """A call that cannot have changed anything, such as a read or a failed edit."""
        harmless = (Reversibility.READ_ONLY, Reversibility.FILE_SNAPSHOT)
        is_harmless = self.call is not None and self.call.reversibility in harmless
        return is_harmless and not self.children and not self.effects

    def files(self) -> Iterator["Entry"]:
        for child in self.children:
            yield from [child] if child.sort is Sort.FILE else child.files()


def one_line(text: str) -> str:
    return " ".join(text[:_LONGEST_TEXT].split())


def entries_of(turn: Turn) -> list[Entry]:
    """Newest first: the take-backs made after the turn, and then the turn."""
    take_backs = [_take_back(turn, operation) for operation in reversed(turn.take_backs)]
    children = tuple(_steps(turn))
    own = Entry(Sort.TURN, turn.id, one_line(turn.prompt), turn, turn.file_effects, children)
    return [*take_backs, own]


def _steps(turn: Turn) -> Iterator[Entry]:
    waiting = [
        Entry(
            Sort.MESSAGE, point.message_cursor or 0, one_line(point.prompt), turn, checkpoint=point
        )
        for point in turn.checkpoints[1:]
    ]
    made_by = defaultdict(list)
    for call in turn.calls:
        made_by[call.parent].append(call)
    for call in made_by[None]:
        entry = _call(turn, call, made_by)
        # The log orders messages against writes only, so each goes before the next write.
        written_at = entry.effects[0].operation if entry.effects else 0
        while waiting and (point := waiting[0].checkpoint) and point.effect_cursor < written_at:
            yield waiting.pop(0)
        yield entry
    yield from waiting


def _call(
    turn: Turn, call: ToolCallRecord, made_by: Mapping[int | None, list[ToolCallRecord]]
) -> Entry:
    children = [_file(turn, effect, call=call) for effect in call.file_effects]
    children += [
        Entry(Sort.UNCOVERED, call.id, str(gap), turn, call=call) for gap in call.uncovered
    ]
    if call.reversibility is Reversibility.FILE_SNAPSHOT and len(children) == 1:
        return children[0]  # the file says all there is to say of its call
    text = f"{call.tool} {one_line(call.summary)}"
    children += [_call(turn, each, made_by) for each in made_by.get(call.id, ())]
    effects = tuple(effect for child in children for effect in child.effects)
    return Entry(Sort.CALL, call.id, text, turn, effects, tuple(children), call)


def _take_back(turn: Turn, operation: Operation) -> Entry:
    effects = operation.file_effects
    children = tuple(_file(turn, effect, operation=operation) for effect in effects)
    return Entry(
        Sort.TAKE_BACK, operation.id, operation.title, turn, effects, children, None, operation
    )


def _file(
    turn: Turn,
    effect: FileEffect,
    *,
    call: ToolCallRecord | None = None,
    operation: Operation | None = None,
) -> Entry:
    text = shown_path(effect.path, effect.before.kind, effect.after.kind)
    return Entry(Sort.FILE, effect.id, text, turn, (effect,), (), call, operation)
