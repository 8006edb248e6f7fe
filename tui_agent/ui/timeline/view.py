"""Turns, calls and files as a tree, newest first. Each state is a word or a glyph, and a colour."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from textual.binding import BindingType
from textual.message import Message

from tui_agent.history import (
    OperationKind,
    Reversibility,
    Standing,
    Status,
    ToolCallRecord,
)
from tui_agent.printable import counted
from tui_agent.text.versions import short
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.rows import PLAIN, Row, Span, cells, width_of, without_middle, wrapped_rows
from tui_agent.ui.canvas.viewport import Position
from tui_agent.ui.diff.lines import Remark, count_spans, letter_of, letter_span, line_counts_text
from tui_agent.ui.keys import TIMELINE_KEYS
from tui_agent.ui.timeline.picture import Key, Picture, Sort, TimelineEntry, one_line

_MOST_FILES_UNFOLDED = 12
_ENOUGH_TEXT = 28  # cells that an entry's own text keeps before its marks move to a second row
_REVERSIBILITY = {
    Reversibility.READ_ONLY: "read only",
    Reversibility.FILE_SNAPSHOT: "exact undo",
    Reversibility.PARTIAL: "undo covers its files only",
    Reversibility.IRREVERSIBLE: "cannot be undone",
}


class TreeLine(NamedTuple):
    entry: TimelineEntry
    stem: str = ""  # the tree's lines to its left; none at the top level
    folded: bool = False


class _TreeLayout:
    def __init__(self) -> None:
        self.path: str | None = None  # the one file whose history is listed
        self.lists_quiet_calls = False
        self.unfolded: dict[Key, bool] = {}  # the user's choices

    def lines(self, picture: Picture, pattern: re.Pattern[str] | None) -> list[TreeLine]:
        tops = [entry for entries in reversed([*picture.entries.values()]) for entry in entries]
        if self.path is not None:
            return [TreeLine(entry) for entry in self._history(tops, self.path)]
        lines: list[TreeLine] = []
        for entry in tops:
            if pattern is None or self._matches(entry, pattern):
                self._add(lines, entry, "", picture.head, pattern)
        return lines

    def _history(self, tops: Sequence[TimelineEntry], path: str) -> Iterator[TimelineEntry]:
        for top in tops:
            if path in top.paths:
                yield from reversed([file for file in top.files() if path in file.paths])

    def children(self, entry: TimelineEntry) -> list[TimelineEntry]:
        return [each for each in entry.children if self.lists_quiet_calls or not each.is_quiet]

    def _matches(self, entry: TimelineEntry, pattern: re.Pattern[str]) -> bool:
        if pattern.search(entry.text):
            return True
        return any(self._matches(child, pattern) for child in self.children(entry))

    def _add(
        self,
        lines: list[TreeLine],
        entry: TimelineEntry,
        stem: str,
        head: int | None,
        pattern: re.Pattern[str] | None,
    ) -> None:
        children: list[TimelineEntry] = []
        if pattern:
            children = [child for child in self.children(entry) if self._matches(child, pattern)]
        if not children and entry.children:
            pattern = None
            if self.unfolded.get(entry.key, _starts_unfolded(entry, head)):
                children = self.children(entry)
        lines.append(TreeLine(entry, stem, bool(entry.children) and not children))
        trunk = trunk_below(stem)
        for child in children:
            self._add(
                lines, child, trunk + ("└ " if child is children[-1] else "├ "), head, pattern
            )


def trunk_below(stem: str) -> str:
    """The tree's lines that carry on under an entry."""
    return stem.replace("├", "│").replace("└", " ") or "  "


def _starts_unfolded(entry: TimelineEntry, head: int | None) -> bool:
    if entry.sort is Sort.TURN:
        return entry.number == head
    return entry.sort is Sort.CALL and len(entry.children) <= _MOST_FILES_UNFOLDED


def entry_rows(
    line: TreeLine, picture: Picture, width: int, palette: Palette, *, names_turn: bool = False
) -> list[Row]:
    """`names_turn` is for one file's history, where the path goes without saying."""
    entry = line.entry
    gutter = [(line.stem, palette.rule), *_glyph(entry, picture, palette)]
    to_children = "│" * bool(entry.children and not line.folded)
    trunk = [((trunk_below(line.stem) + to_children).ljust(width_of(gutter)), palette.rule)]
    if entry.sort is Sort.UNCOVERED:
        said = [("not covered: ", palette.warning), (entry.text, palette.muted)]
        return wrapped_rows(said, width, gutter, trunk)

    text = _origin(entry) if names_turn else entry.text
    right = count_spans(_figures(line), palette)
    marks = _joined(list(_marks(line, picture, palette)), palette)
    room = width - width_of(gutter) - width_of(right) - 1
    below = []
    if marks and room - width_of(marks) - 2 < min(cells(text), _ENOUGH_TEXT):
        below = wrapped_rows(marks, width, trunk, trunk)
    elif marks:
        right = [*marks, ("  " * bool(right), PLAIN), *right]
        room -= width_of(marks) + 2
    if entry.sort is Sort.FILE and not names_turn:
        text = without_middle(text, max(room, 8))
    faded = entry.is_quiet or entry.standings == {Standing.UNDONE} or _is_undone(entry, picture)
    return [Row([(text, palette.muted if faded else palette.text)], gutter, right), *below]


def _origin(entry: TimelineEntry) -> str:
    if entry.operation:
        return entry.operation.title
    return f"{entry.turn.id} {one_line(entry.turn.prompt)}"


def _is_undone(entry: TimelineEntry, picture: Picture) -> bool:
    return entry.sort is Sort.TURN and picture.is_undone(entry.turn)


def _glyph(entry: TimelineEntry, picture: Picture, palette: Palette) -> list[Span]:
    if entry.sort is Sort.TURN:
        if picture.is_undone(entry.turn):
            return [(f"○ {entry.number} ", palette.muted)]
        return [("● ", palette.accent), (f"{entry.number} ", palette.strong)]
    if entry.sort is Sort.FILE:
        return [letter_span(letter_of(entry.effects[0].before, entry.effects[0].after), palette)]
    if entry.sort is Sort.UNCOVERED:
        return [("! ", palette.warning)]
    if entry.operation:
        return [("↷ " if entry.operation.kind is OperationKind.REDO else "↶ ", palette.warning)]
    if entry.call is None:
        return [("› ", palette.accent)]
    glyphs = {Status.RUNNING: ("… ", palette.accent), Status.FAILED: ("✗ ", palette.error)}
    return [glyphs.get(entry.call.status, ("✓ ", palette.success))]


def _figures(line: TreeLine) -> str:
    entry, counts = line.entry, line_counts_text(line.entry.added, line.entry.removed)
    if line.folded and entry.effects and (line.stem or not counts):
        return f"{counted(len(entry.paths), 'file')}  {counts}".rstrip()
    return counts


def _marks(line: TreeLine, picture: Picture, palette: Palette) -> Iterator[Span]:
    entry = line.entry
    # What an unfolded entry's children say is not said twice.
    sums_up = line.folded or not entry.children
    if (sums_up or entry.sort is Sort.TURN) and (standing := _standing(entry, picture)):
        yield standing, palette.muted
    if entry.sort is Sort.TURN and (parent := picture.forks_from(entry.turn)):
        yield f"branch from {parent}", palette.muted
    if entry.call and entry.call.reversibility is Reversibility.IRREVERSIBLE:
        yield _REVERSIBILITY[Reversibility.IRREVERSIBLE], palette.warning
    if sums_up:
        in_effect = entry.standings != {Standing.UNDONE}
        if in_effect and not picture.changed.isdisjoint(entry.paths):
            yield "changed since", palette.warning
        if entry.uncovered:
            yield "not covered", palette.warning
        if entry.unattributed:
            yield "unattributed", palette.warning


def _standing(entry: TimelineEntry, picture: Picture) -> str:
    standings = entry.standings
    if _is_undone(entry, picture):
        if standings <= {Standing.UNDONE}:
            return "undone"
        return "undone, some kept" if Standing.UNDONE in standings else "undone, files kept"
    if standings == {Standing.UNDONE}:
        return "files undone" if entry.sort is Sort.TURN else "undone"
    if standings & {Standing.UNDONE, Standing.PARTIAL}:
        return "partly undone"
    return "kept" if Standing.KEPT in standings else "redone" * (Standing.REDONE in standings)


def _joined(marks: list[Span], palette: Palette) -> list[Span]:
    return [span for mark in marks for span in ((" · ", palette.muted), mark)][1:]


def details(entry: TimelineEntry) -> str:
    """What there is no room for beside an entry."""
    hashes = ""
    if entry.sort is Sort.FILE and (entry.effects[0].before_hash or entry.effects[0].after_hash):
        hashes = f" · {short(entry.effects[0].before_hash)} → {short(entry.effects[0].after_hash)}"
    if entry.call:
        return _call_details(entry.call) + hashes
    if entry.operation:
        return "Revert it to get back what it replaced"
    if entry.checkpoint:
        return "Sent while the turn ran"
    counts = counted(len(entry.turn.calls), "call"), counted(len(entry.paths), "file")
    return " · ".join([_age(time.time() - entry.turn.started), *counts])


def _call_details(call: ToolCallRecord) -> str:
    return f"{call.tool} · {call.status} · {_REVERSIBILITY[call.reversibility]}"


def _age(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


class TimelineView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = list(TIMELINE_KEYS)

    class Selected(Message):
        """The entry at the cursor, or the mark, may have changed."""

    @dataclass
    class Asked(Message):
        intent: str  # the last word of its binding's id
        entry: TimelineEntry | None

    @dataclass
    class Refused(Message):
        reason: str

    def __init__(self) -> None:
        super().__init__(title="timeline")
        self.picture = Picture()
        self.marked_turn: int | None = None
        self._tree = _TreeLayout()
        self._lines: list[TreeLine] = []
        self._follows_head = False

    @property
    def entry(self) -> TimelineEntry | None:
        return self._lines[self.cursor].entry if self._lines and self.cursor is not None else None

    def show(self, picture: Picture) -> None:
        if picture.head != self.picture.head and self.entry and not self._follows_head:
            self._keep_unfolded()
        self.picture = picture
        if self.marked_turn not in picture.entries:
            self.marked_turn = None
        self._list()
        if self._follows_head:
            self.go_to_head()

    def go_to_head(self) -> None:
        """To the latest turn, and on to each newer one until the user moves."""
        self.move_cursor(self._place_of_turn(self.picture.head) or 0)
        self._follows_head = True

    def rest(self) -> None:
        """Back to the plain list with no cursor, as it is while nobody reviews."""
        self._tree.path = self.marked_turn = None
        self._tree.unfolded.clear()
        self.action_close_search()
        self.move_cursor(None)
        self.viewport.top = Position(0)

    def _keep_unfolded(self) -> None:
        """A turn that stops being the latest must not fold under the cursor."""
        for line in self._lines:
            if line.entry.sort is Sort.TURN and not line.folded and not self.searching:
                self._tree.unfolded[line.entry.key] = True

    def _list(self) -> None:
        """Work the lines out again, keeping the cursor on its entry, or else on its turn."""
        was, follows, shows_cursor = self.entry, self._follows_head, self.cursor_is_visible()
        self._lines = self._tree.lines(self.picture, self.search_pattern)
        self.invalidate()
        if was:
            same = (at for at, line in enumerate(self._lines) if line.entry.key == was.key)
            near = (at for at, line in enumerate(self._lines) if line.entry.turn.id <= was.turn.id)
            place = next(same, None)
            self.move_cursor(next(near, 0) if place is None else place, scroll=shows_cursor)
        self._follows_head = follows
        self.marked = self._place_of_turn(self.marked_turn)
        path, marked = self._tree.path, self.marked_turn
        self.set_title(
            f"history of {path}" if path else "timeline", f"from turn {marked}" if marked else ""
        )

    def _place_of_turn(self, number: int | None) -> int | None:
        places = (
            at
            for at, (entry, _, _) in enumerate(self._lines)
            if entry.sort is Sort.TURN and entry.number == number
        )
        return None if number is None else next(places, None)

    def item_count(self) -> int:
        return len(self._lines) or 1

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        if not self._lines:
            empty = "Nothing matches." if self.picture.entries else "No turns yet."
            return Remark(empty).rows(width, self.palette)
        names_turn = self._tree.path is not None
        return entry_rows(
            self._lines[item], self.picture, width, self.palette, names_turn=names_turn
        )

    def foot(self) -> Row | None:
        if self.searching or self.entry is None:
            return super().foot()
        return Row([(details(self.entry), self.palette.muted)], fill=self.palette.code_background)

    def cursor_moved(self) -> None:
        self._follows_head = False
        self.post_message(self.Selected())

    def on_blur(self) -> None:
        self._follows_head = False

    def search_changed(self, query: str) -> None:
        self._follows_head = False
        if query:
            self._tree.path = None
        self._list()
        if pattern := self.search_pattern:
            found = (at for at, line in enumerate(self._lines) if pattern.search(line.entry.text))
            self.viewport.top = Position(0)
            self.move_cursor(next(found, 0))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "reset":
            return bool(self.searching or self._tree.path or self.marked_turn)
        return action != "previous_match"

    def action_ask(self, intent: str) -> None:
        self.post_message(self.Asked(intent, self.entry))

    def action_step_turn(self, direction: int) -> None:
        at = (self.cursor or 0) + direction
        while 0 <= at < len(self._lines):
            if self._lines[at].entry.sort is Sort.TURN or self._tree.path:
                self.move_cursor(at)
                return
            at += direction

    def action_activate(self) -> None:
        if (entry := self.entry) and entry.children:
            if not self._tree.children(entry):
                self._tree.lists_quiet_calls = True  # or unfolding would show nothing
            self._tree.unfolded[entry.key] = self._lines[self.cursor or 0].folded
            self._list()

    def action_out(self) -> None:
        if self.entry is None:
            return
        at = self.cursor or 0
        entry, stem, folded = self._lines[at]
        if entry.children and not folded:
            self.action_activate()
        elif stem:
            self.move_cursor(
                next(up for up in range(at, -1, -1) if len(self._lines[up].stem) < len(stem))
            )

    def action_all_calls(self) -> None:
        self._tree.lists_quiet_calls = not self._tree.lists_quiet_calls
        self._list()

    def action_file_history(self) -> None:
        paths = self.entry.paths if self.entry else frozenset()
        if self._tree.path is None and len(paths) != 1:
            self.post_message(self.Refused("Move to one file to list its history."))
            return
        self._tree.path = None if self._tree.path else min(paths)
        self.action_close_search()

    def action_mark(self) -> None:
        if entry := self.entry:
            self.marked_turn = None if self.marked_turn == entry.turn.id else entry.turn.id
            self._list()
            self.refresh_bindings()

    def action_reset(self) -> None:
        if not self.searching:
            self._tree.path = self.marked_turn = None
        self.action_close_search()
