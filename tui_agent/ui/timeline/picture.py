"""The history as the timeline has it: each turn a tree of entries, with all its sums.

It is kept up to date by reading only what changed, and never on the event loop.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Literal, Protocol, TypeVar

from textual.widget import Widget

from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Checkpoint,
    Conversation,
    FileEffect,
    Operation,
    Origin,
    Outcome,
    Reversibility,
    Standing,
    ToolCallRecord,
    Turn,
    UndoManager,
    diffs,
    shown_path,
    timeline,
)
from tui_agent.session.session import Session
from tui_agent.session.take_back import Decider, TakeBack
from tui_agent.text.decoding import decode
from tui_agent.text.versions import FileState
from tui_agent.workspace.paths import Workspace, ancestors

_LONGEST_TEXT = 500
SETTLE_SECONDS = 0.05  # gathers a burst of news, and lets the agent go first
EVERYTHING = ""  # the root, as a path

Item = TypeVar("Item")


class Sort(Enum):
    TURN = auto()
    MESSAGE = auto()  # delivered while its turn ran
    CALL = auto()
    FILE = auto()
    UNCOVERED = auto()
    TAKE_BACK = auto()


Key = tuple[Sort, int, str]


@dataclass(slots=True, eq=False)
class TimelineEntry:
    sort: Sort
    key: Key = field(init=False)  # the same after a reload
    number: int  # of its record
    text: str
    turn: Turn
    effects: tuple[FileEffect, ...] = ()
    children: tuple["TimelineEntry", ...] = ()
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

    def files(self) -> Iterator["TimelineEntry"]:
        for child in self.children:
            yield from [child] if child.sort is Sort.FILE else child.files()


def one_line(text: str) -> str:
    return " ".join(text[:_LONGEST_TEXT].split())


def entries_of(turn: Turn) -> list[TimelineEntry]:
    """Newest first: the take-backs made after the turn, and then the turn."""
    take_backs = [_take_back(turn, operation) for operation in reversed(turn.take_backs)]
    children = tuple(_steps(turn))
    own = TimelineEntry(
        Sort.TURN, turn.id, one_line(turn.prompt), turn, turn.file_effects, children
    )
    return [*take_backs, own]


def _steps(turn: Turn) -> Iterator[TimelineEntry]:
    waiting = [
        TimelineEntry(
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
) -> TimelineEntry:
    children = [_file(turn, effect, call=call) for effect in call.file_effects]
    children += [
        TimelineEntry(Sort.UNCOVERED, call.id, str(gap), turn, call=call) for gap in call.uncovered
    ]
    if call.reversibility is Reversibility.FILE_SNAPSHOT and len(children) == 1:
        return children[0]  # the file says all there is to say of its call
    text = f"{call.tool} {one_line(call.summary)}"
    children += [_call(turn, each, made_by) for each in made_by.get(call.id, ())]
    effects = tuple(effect for child in children for effect in child.effects)
    return TimelineEntry(Sort.CALL, call.id, text, turn, effects, tuple(children), call)


def _take_back(turn: Turn, operation: Operation) -> TimelineEntry:
    effects = operation.file_effects
    children = tuple(_file(turn, effect, operation=operation) for effect in effects)
    return TimelineEntry(
        Sort.TAKE_BACK, operation.id, operation.title, turn, effects, children, None, operation
    )


def _file(
    turn: Turn,
    effect: FileEffect,
    *,
    call: ToolCallRecord | None = None,
    operation: Operation | None = None,
) -> TimelineEntry:
    text = shown_path(effect.path, effect.before.kind, effect.after.kind)
    return TimelineEntry(Sort.FILE, effect.id, text, turn, (effect,), (), call, operation)


class Host(Protocol):
    """What the timeline and the review need of the screen around them."""

    @property
    def session(self) -> Session: ...

    @property
    def undo(self) -> UndoManager:
        """Of the conversation on screen, which can change."""

    def take_back(self, wish: TakeBack, decider: Decider) -> Outcome:
        """Off the event loop. It interrupts a running turn."""

    def taken_back(self, outcome: Outcome, *, restore_prompt: bool) -> None:
        """Tell the user."""

    def say(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None: ...

    def focus_input(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Picture:
    """One conversation's history at one moment."""

    # By turn, oldest first.
    entries: Mapping[int, list[TimelineEntry]] = field(default_factory=dict)
    head: int | None = None
    branch: frozenset[int] = frozenset()
    changed: frozenset[str] = frozenset()  # no longer as the history left them

    def turn(self, number: int) -> Turn:
        return self.entries[number][-1].turn

    def line_to(self, number: int | None) -> frozenset[int]:
        """A turn and those that it followed."""
        line = set()
        while number is not None and number in self.entries:
            line.add(number)
            number = self.turn(number).parent
        return frozenset(line)

    def is_undone(self, turn: Turn) -> bool:
        """Whether its messages have left the conversation. A turn just begun has none yet."""
        has_messages = turn.end.message_cursor != turn.checkpoints[0].message_cursor
        return has_messages and turn.id not in self.branch

    def forks_from(self, turn: Turn) -> int | None:
        """The turn it followed, if that is not the one listed next to it."""
        between = range((turn.parent or turn.id) + 1, turn.id)
        return turn.parent if any(number in self.entries for number in between) else None


def read_picture(
    conversation: Conversation, known: Picture, numbers: Collection[int] | None = None
) -> Picture:
    """`known` with the turns of `numbers` read again, or else with all of them."""
    store, own = conversation.store, conversation.id
    if numbers is None:
        kept, turns = {}, timeline.turns(store, own)
    else:
        kept = dict(known.entries)
        turns = [turn for number in numbers for turn in timeline.turns(store, own, number, number)]
    entries = dict(sorted((kept | {turn.id: entries_of(turn) for turn in turns}).items()))
    picture = replace(known, entries=entries, head=conversation.head_turn)
    return replace(picture, branch=picture.line_to(picture.head))


class _Drift:
    """Hashes a file only when the watcher or the history has news of it."""

    def __init__(self) -> None:
        self._expected: dict[str, FileState] = {}
        self._folders = {EVERYTHING}
        self._due: set[str] = set()

    def expect(self, turns: list[Turn], *, only_these: bool) -> None:
        written = diffs.last_written(turns)
        news = {path for path, state in written.items() if self._expected.get(path) != state}
        self._due |= news
        self._folders.update(folder for path in news for folder in ancestors(path))
        if only_these:
            self._expected.clear()
        self._expected.update(written)

    def changed(
        self, workspace: Workspace, known: frozenset[str], batches: list[Collection[str]]
    ) -> frozenset[str]:
        touched = set[str]().union(*batches)
        due, self._due = self._due | (touched & self._expected.keys()), set()
        if folders := touched & self._folders:
            due |= {path for path in self._expected if folders & {EVERYTHING, *ancestors(path)}}
        still = {path for path in known - due if path in self._expected}
        return frozenset(still | diffs.changed_since(workspace, self._expected, due))


class PictureReader:
    """News may come from any thread, at any rate. Each new picture goes to `show`."""

    def __init__(self, host: Host, show: Callable[[Picture], None]) -> None:
        self._host, self._show = host, show
        self._picture = Picture()
        self._drift = _Drift()
        self._turns: deque[int | None] = deque([None])  # None stands for all of them
        self._touched: deque[Collection[str]] = deque()
        self._node: Widget | None = None
        self._awake = False
        self._failure = ""

    def turn_changed(self, turn: int | None) -> None:
        self._turns.append(turn)
        self._wake()

    def files_touched(self, paths: Collection[str]) -> None:
        self._touched.append(paths)
        self._wake()

    def start(self, node: Widget) -> None:
        self._node = node
        self._wake()

    def _wake(self) -> None:
        if self._node and not self._awake:
            self._node.call_later(self._begin, self._node)  # which is safe from any thread

    def _begin(self, node: Widget) -> None:
        if not self._awake:
            self._awake = True
            node.run_worker(self._run(), description="Read the history")

    async def _run(self) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        try:
            await self._catch_up()
        except (TuiAgentError, OSError) as error:
            if str(error) != self._failure:
                self._host.say(f"The timeline is out of date. {error}", "error")
            self._failure = str(error)
        self._awake = False
        if self._turns or self._touched:
            self._wake()

    async def _catch_up(self) -> None:
        conversation = self._host.undo.conversation
        turns, touched = set(_drained(self._turns)), _drained(self._touched)
        if self._failure:  # news was lost with it
            turns, touched = {None}, [[EVERYTHING]]
        if turns:
            self._publish(await asyncio.to_thread(self._read_turns, conversation, turns))
        known, workspace = self._picture.changed, conversation.store.workspace
        changed = await asyncio.to_thread(self._drift.changed, workspace, known, touched)
        if changed != known:
            self._publish(replace(self._picture, changed=changed))
        self._failure = ""

    def _read_turns(self, conversation: Conversation, wanted: set[int | None]) -> Picture:
        numbers = None if None in wanted else [number for number in wanted if number]
        picture = read_picture(conversation, self._picture, numbers)
        # A later turn may have written the same paths, and has the last word on them.
        first = min(numbers or [0])
        turns = [picture.turn(number) for number in picture.entries if number >= first]
        if any(turn.file_effects for turn in turns):
            decode(b" ")  # whose first use would cost the first diff most of its time
        self._drift.expect(turns, only_these=numbers is None)
        return picture

    def _publish(self, picture: Picture) -> None:
        self._picture = picture
        self._show(picture)


def _drained(queue: deque[Item]) -> list[Item]:
    return [queue.popleft() for _ in range(len(queue))]
