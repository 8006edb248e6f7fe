"""Changes to any number of files, shown one file at a time."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, ClassVar, overload

from textual.binding import BindingType
from textual.message import Message

from tui_agent.errors import TuiAgentError
from tui_agent.printable import printable
from tui_agent.text.versions import FileDiff
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.painter import EDGES, Look
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.canvas.viewport import Position
from tui_agent.ui.diff.lines import Remark
from tui_agent.ui.diff.outline import CONTEXT, DiffOutline, hunk_item
from tui_agent.ui.keys import DIFF_KEYS

if TYPE_CHECKING:
    from tui_agent.text.diff import Hunk
    from tui_agent.text.versions import FileDiff


class LazyDiffs(Sequence[FileDiff]):
    def __init__(self, make: Callable[[], Sequence[FileDiff]]) -> None:
        self._made = cache(make)

    def __len__(self) -> int:
        return len(self._made())

    @overload
    def __getitem__(self, index: int) -> FileDiff: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[FileDiff]: ...
    def __getitem__(self, index: int | slice) -> FileDiff | Sequence[FileDiff]:
        return self._made()[index]


@dataclass(frozen=True, eq=False)
class Request:
    title: str
    diffs: "Sequence[FileDiff]"
    index: int = 0
    from_end: bool = False
    terse: bool = False

    def load(self) -> tuple[DiffOutline | str, int]:
        """The file, or a message in its place, and how many files there are."""
        from tui_agent.ui.diff.changes import FileChanges

        total = 0
        try:
            if not (total := len(self.diffs)):
                return "No changes", total
            changes = FileChanges(self.diffs[self.index])
            return DiffOutline(changes, total - self.index - 1, headed=not self.terse), total
        except TuiAgentError as error:
            return f"Cannot show the changes: {error}", total

    def patch(self) -> str:
        from tui_agent.text.patch import git_patch

        try:
            return git_patch(self.diffs).decode()
        except UnicodeDecodeError:
            raise TuiAgentError(
                "This patch is not UTF-8, so the clipboard would damage it."
            ) from None


SIDE_BY_SIDE_WIDTH = 140
QUIET_LOAD_SECONDS = 0.1  # the old diff stays this long, so that quick loads do not flicker


class DiffView(LineView):
    BINDINGS: ClassVar[list[BindingType]] = list(DIFF_KEYS)

    @dataclass
    class RevertHunk(Message):
        diff: "FileDiff"
        hunk: "Hunk | None"  # None when the file has no hunks of text

    @dataclass
    class OpenInEditor(Message):
        path: str
        line: int

    def __init__(
        self,
        *,
        read_only: bool = False,
        terse: bool = False,
        id: str | None = None,
        classes: str | None = None,
    ) -> None:
        """A `terse` view does not name the file, for a dialog that already does."""
        super().__init__(title="diff", id=id, classes=classes)
        self.read_only = read_only
        self._terse = terse
        self._wanted: Request | None = None
        self._shown: Request | None = None
        self._loader_is_running = False
        self._outline: DiffOutline | None = None
        self._message = ""
        self._file_count = 0
        self._drawn_at = (0, 0)
        self._side_by_side: bool | None = None  # None leaves it to the width

    def show(self, title: str, diffs: "Sequence[FileDiff]") -> None:
        """Returns at once. `diffs` is touched only in a worker thread."""
        self._file_count = 0
        self._request(Request(title, diffs, terse=self._terse))

    def clear(self, message: str = "", title: str = "diff") -> None:
        self._wanted = self._shown = None
        self._file_count = 0
        self._display(message, title)

    @property
    def busy(self) -> bool:
        return self._wanted is not self._shown

    @property
    def diff(self) -> "FileDiff | None":
        """The file on screen, unless another is on its way."""
        return self._outline.changes.diff if self._outline and not self.busy else None

    def _request(self, request: Request) -> None:
        self._wanted = request
        if not self._loader_is_running:
            self._loader_is_running = True
            self.call_later(self.run_worker, self._load, description="Load a diff")

    async def _load(self) -> None:
        """One load at a time, and always of the latest request."""
        while (request := self._wanted) and self.busy:
            loading = asyncio.ensure_future(asyncio.to_thread(request.load))
            await asyncio.wait([loading], timeout=QUIET_LOAD_SECONDS)
            if not loading.done() and self._wanted:
                self._display("Loading…", self._wanted.title)
            content, file_count = await loading
            if request is self._wanted:
                self._shown, self._file_count = request, file_count
                self._display(content, request.title)
                if isinstance(content, DiffOutline):
                    await asyncio.to_thread(content.changes.scan_to_end)
        self._loader_is_running = False

    def _display(self, content: DiffOutline | str, title: str) -> None:
        self._outline, self._message = (
            (None, content) if isinstance(content, str) else (content, "")
        )
        self._choose_layout(self.viewport.width)
        self.viewport.top = Position(0)
        self.set_title(title)
        self.invalidate()
        if self._outline and (hunks := len(self._outline.changes.hunks)):
            from_end = self._shown is not None and self._shown.from_end
            self._go_to_hunk(hunks - 1 if from_end else 0)
        else:
            self.move_cursor(0 if self._outline else None)
        if self.has_focus:
            self.refresh_bindings()

    def _choose_layout(self, width: int) -> None:
        if outline := self._outline:
            has_two_sides = bool(outline.changes.old.text and outline.changes.new.text)
            suits = width >= SIDE_BY_SIDE_WIDTH and has_two_sides
            outline.side_by_side = suits if self._side_by_side is None else self._side_by_side

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        self._choose_layout(width - EDGES)
        lines = super().screenful(width, height)
        was, self._drawn_at = self._drawn_at, (width, height)
        hunk = self._hunk
        if (
            was == self._drawn_at
            or hunk is None
            or (self.cursor, self.cursor_part) != (self.marked, 0)
        ):
            return lines
        # The selected hunk was placed for another size, or before there was one.
        self.viewport.top = Position(0)
        self._go_to_hunk(hunk)
        return super().screenful(width, height)

    def item_count(self) -> int:
        return self._outline.item_count() if self._outline else 1

    def part_count(self, item: int) -> int:
        return self._outline.part_count(item) if self._outline else 1

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        if self._outline is None:
            return Remark(self._message).rows(width, self.palette)
        return self._outline.lay_out(item, part, width, self.palette)

    def cursor_parts(self, item: int, part: int) -> range:
        return range(max(0, part), part + 1)

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> list[int]:
        parts = self._outline.matching_parts(item, pattern) if self._outline else []
        if parts:
            self.invalidate(item)  # it may have unfolded
        return parts

    @property
    def _hunk(self) -> int | None:
        if self._outline is None or self.cursor is None:
            return None
        return self._outline.nearest_hunk(self.cursor, self.cursor_part)

    def cursor_moved(self) -> None:
        hunk = self._hunk
        self.marked = None if hunk is None else hunk_item(hunk)
        if self._outline and self._shown:
            changes = self._outline.changes
            notes = []
            if hunk is not None and not (self._terse and len(changes.hunks) == 1):
                notes.append(f"hunk {hunk + 1:,}/{len(changes.hunks):,}")
            if self._file_count > 1:
                notes.append(f"file {self._shown.index + 1:,}/{self._file_count:,}")
            title = f"{self._shown.title}: {changes.diff.path}  {changes.hashes}"
            self.set_title(self._shown.title if self._terse else title, " · ".join(notes))

    def _go_to_hunk(self, hunk: int) -> None:
        item = hunk_item(hunk)
        last = Position(item, self.part_count(item) - 1)
        placed = self.viewport.visible()
        if placed and not placed[0][0] <= Position(item) <= last < placed[-1][0]:
            self.viewport.place(Position(item), min(CONTEXT + 2, self.viewport.height // 3))
        self.move_cursor(item)

    def _turn_file(self, step: int, *, from_end: bool = False) -> None:
        if self._wanted and 0 <= (index := self._wanted.index + step) < self._file_count:
            self._request(replace(self._wanted, index=index, from_end=from_end))

    def _flow_on(self, direction: int) -> None:
        if not self.busy:
            self._turn_file(direction, from_end=direction < 0)

    def _step_hunk(self, step: int) -> None:
        hunk = self._hunk
        if hunk is not None and 0 < hunk_item(hunk + step) < self.item_count() - 1:
            self._go_to_hunk(hunk + step)
        else:
            self._flow_on(step)

    def scroll_rows(self, rows: int) -> None:
        direction = 1 if rows > 0 else -1
        if self.viewport.at_end if rows > 0 else self.viewport.at_start:
            self._flow_on(direction)
        super().scroll_rows(rows)
        if not self.cursor_is_visible():
            self.move_cursor_to_edge(-direction)  # `r` must not act on a hunk far out of sight

    def action_step(self, direction: int) -> None:
        before = (self.cursor, self.cursor_part, self.viewport.top)
        super().action_step(direction)
        if before == (self.cursor, self.cursor_part, self.viewport.top):
            self._flow_on(direction)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("revert", "edit"):
            return not self.read_only and self._outline is not None
        if action in ("next_file", "previous_file"):
            return self._file_count > 1
        if action == "next_hunk":
            return not self.searching
        return super().check_action(action, parameters)

    def action_next_hunk(self) -> None:
        self._step_hunk(1)

    def action_previous_hunk(self) -> None:
        self._step_hunk(-1)

    def action_next_file(self) -> None:
        self._turn_file(1)

    def action_previous_file(self) -> None:
        self._turn_file(-1)

    def _rearrange(self, change: Callable[[DiffOutline], object]) -> None:
        """Change which rows there are, keeping the selected hunk where it is on screen."""
        if self._outline is None or (hunk := self._hunk) is None:
            return
        item = hunk_item(hunk)
        y = next((y for y, (at, _) in enumerate(self.viewport.visible()) if at.item == item), 0)
        change(self._outline)
        self._choose_layout(self.viewport.width)
        self.invalidate()
        self.viewport.place(Position(item), y)
        self.move_cursor(item)

    def action_activate(self) -> None:
        outline, item = self._outline, self.cursor
        if outline is None or item is None:
            return
        if outline.is_gap(item) and outline.fold(item):
            outline.toggle(item)
            self.invalidate(item)
            self.cursor_moved()
        else:
            self._rearrange(lambda outline: outline.toggle(item))

    def action_toggle_context(self) -> None:
        self._rearrange(DiffOutline.toggle_all)

    def action_toggle_split(self) -> None:
        def switch(outline: DiffOutline) -> None:
            self._side_by_side = not outline.side_by_side

        self._rearrange(switch)

    def action_revert(self) -> None:
        if self._outline and self.diff:
            hunk = None if self._hunk is None else self._outline.changes.hunks[self._hunk]
            self.post_message(self.RevertHunk(self.diff, hunk))

    def action_edit(self) -> None:
        if self._outline and self.diff:
            line = self._outline.line_number(self.cursor or 0, self.cursor_part)
            self.post_message(self.OpenInEditor(self.diff.path, line))

    def action_copy_patch(self) -> None:
        if self._wanted:
            self.run_worker(self._copy_patch(self._wanted))

    async def _copy_patch(self, request: Request) -> None:
        try:
            patch = await asyncio.to_thread(request.patch)
        except TuiAgentError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
        else:
            self.app.copy_to_clipboard(patch)
            self.notify("Copied as a patch", timeout=2)
