"""Turns, calls and files as a tree, newest first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import BindingType
from textual.message import Message

from tui_agent.ui.review.entries import Entry, Sort
from tui_agent.ui.review.entry_rows import details, entry_rows
from tui_agent.ui.review.feed import Picture
from tui_agent.ui.review.outline import Line, Outline
from tui_agent.ui.review.timeline_keys import TIMELINE_KEYS
from tui_agent.ui.views.diff_rows import Remark
from tui_agent.ui.views.line_view import LineView
from tui_agent.ui.views.rows import Row
from tui_agent.ui.views.viewport import Position


class TimelineView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = list(TIMELINE_KEYS)

    class Selected(Message):
        """The entry at the cursor, or the mark, may have changed."""

    @dataclass
    class Asked(Message):
        intent: str  # the last word of its binding's id
        entry: Entry | None

    @dataclass
    class Refused(Message):
        reason: str

    def __init__(self) -> None:
        super().__init__(title="timeline")
        self.picture = Picture()
        self.marked_turn: int | None = None
        self._outline = Outline()
        self._lines: list[Line] = []
        self._follows_head = False

    @property
    def entry(self) -> Entry | None:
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
        self._outline.path = self.marked_turn = None
        self._outline.unfolded.clear()
        self.action_close_search()
        self.move_cursor(None)
        self.viewport.top = Position(0)

    def _keep_unfolded(self) -> None:
        """A turn that stops being the latest must not fold under the cursor."""
        for line in self._lines:
            if line.entry.sort is Sort.TURN and not line.folded and not self.searching:
                self._outline.unfolded[line.entry.key] = True

    def _list(self) -> None:
        """Work the lines out again, keeping the cursor on its entry, or else on its turn."""
        was, follows, shows_cursor = self.entry, self._follows_head, self.cursor_is_visible()
        self._lines = self._outline.lines(self.picture, self.search_pattern)
        self.invalidate()
        if was:
            same = (at for at, line in enumerate(self._lines) if line.entry.key == was.key)
            near = (at for at, line in enumerate(self._lines) if line.entry.turn.id <= was.turn.id)
            place = next(same, None)
            self.move_cursor(next(near, 0) if place is None else place, scroll=shows_cursor)
        self._follows_head = follows
        self.marked = self._place_of_turn(self.marked_turn)
        path, marked = self._outline.path, self.marked_turn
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
        names_turn = self._outline.path is not None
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
            self._outline.path = None
        self._list()
        if pattern := self.search_pattern:
            found = (at for at, line in enumerate(self._lines) if pattern.search(line.entry.text))
            self.viewport.top = Position(0)
            self.move_cursor(next(found, 0))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "reset":
            return bool(self.searching or self._outline.path or self.marked_turn)
        return action != "previous_match"

    def action_ask(self, intent: str) -> None:
        self.post_message(self.Asked(intent, self.entry))

    def action_step_turn(self, direction: int) -> None:
        at = (self.cursor or 0) + direction
        while 0 <= at < len(self._lines):
            if self._lines[at].entry.sort is Sort.TURN or self._outline.path:
                self.move_cursor(at)
                return
            at += direction

    def action_activate(self) -> None:
        if (entry := self.entry) and entry.children:
            if not self._outline.children(entry):
                self._outline.lists_quiet_calls = True  # or unfolding would show nothing
            self._outline.unfolded[entry.key] = self._lines[self.cursor or 0].folded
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
        self._outline.lists_quiet_calls = not self._outline.lists_quiet_calls
        self._list()

    def action_file_history(self) -> None:
        paths = self.entry.paths if self.entry else frozenset()
        if self._outline.path is None and len(paths) != 1:
            self.post_message(self.Refused("Move to one file to list its history."))
            return
        self._outline.path = None if self._outline.path else min(paths)
        self.action_close_search()

    def action_mark(self) -> None:
        if entry := self.entry:
            self.marked_turn = None if self.marked_turn == entry.turn.id else entry.turn.id
            self._list()
            self.refresh_bindings()

    def action_reset(self) -> None:
        if not self.searching:
            self._outline.path = self.marked_turn = None
        self.action_close_search()
