"""Changes to any number of files, in one scroll. A file is read as it comes into view."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from tui_agent.ui.canvas.viewport import Placed, Position
from tui_agent.ui.diff.lines import Remark
from tui_agent.ui.diff.outline import CONTEXT, DiffOutline
from tui_agent.ui.keys import DIFF_KEYS

if TYPE_CHECKING:
    from tui_agent.text.diff import Hunk

SIDE_BY_SIDE_WIDTH = 140
QUIET_LOAD_SECONDS = 0.1  # the old diff stays this long, so that quick loads do not flicker
_READ_AHEAD = 2  # files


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


class Document:
    """What a view shows. Its methods read the store, so they are for a worker thread."""

    def __init__(self, title: str, diffs: Sequence[FileDiff], *, terse: bool = False) -> None:
        self.title, self.diffs, self._terse = title, diffs, terse
        self.count = 0
        self.problem = "No changes"  # shown while there are no files
        self.files: dict[int, DiffOutline | Remark] = {}  # those that have been read

    def outline(self, index: int) -> DiffOutline:
        from tui_agent.ui.diff.changes import FileChanges

        return DiffOutline(FileChanges(self.diffs[index]), headed=not self._terse)

    def read(self, index: int) -> DiffOutline | Remark:
        try:
            return self.outline(index)
        except (TuiAgentError, OSError) as error:
            return Remark(f"Cannot show the changes: {error}", is_problem=True)

    def open(self, rows: int, first: int = 0) -> None:
        """Read enough files to fill a screen."""
        try:
            self.count = len(self.diffs)
        except TuiAgentError as error:
            self.problem = f"Cannot show the changes: {error}"
        for index in range(first, self.count):
            file = self.files[index] = self.files.get(index) or self.read(index)
            rows -= file.part_count if isinstance(file, DiffOutline) else 1
            if rows <= 0:
                break

    def patch(self) -> str:
        from tui_agent.text.patch import git_patch

        try:
            return git_patch(self.diffs).decode()
        except UnicodeDecodeError:
            raise TuiAgentError(
                "This patch is not UTF-8, so the clipboard would damage it."
            ) from None


class DiffView(LineView):
    """Each file is an item, and each of its lines a part."""

    BINDINGS: ClassVar[list[BindingType]] = list(DIFF_KEYS)

    @dataclass
    class RevertHunk(Message):
        diff: FileDiff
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
    ) -> None:
        """A `terse` view does not name the file, for a dialog that already does."""
        super().__init__(title="diff", id=id)
        self.read_only = read_only
        self._terse = terse
        self.document = Document("diff", ())
        self.document.problem = ""
        self._wanted = self.document
        self._loader_is_running = False
        self._unscanned: list[DiffOutline] = []
        self.on_arrival: Callable[[], None] | None = None  # of the file at the cursor
        self._drawn_at = (0, 0)
        self._side_by_side: bool | None = None  # None leaves it to the width

    def show(self, title: str, diffs: Sequence[FileDiff]) -> None:
        """Returns at once. `diffs` is touched only in a worker thread."""
        self._wanted = Document(title, diffs, terse=self._terse)
        self._wake_loader()

    def clear(self, message: str = "", title: str = "diff") -> None:
        self.display_document(_empty(title, message))

    def display_document(self, document: Document) -> None:
        """One that is open. The cursor goes to its first hunk."""
        self._wanted = document
        self._display(document)

    def _display(self, document: Document) -> None:
        self.document, self.on_arrival = document, None
        self._unscanned = [each for each in self._outlines() if not each.changes.is_scanned]
        self._choose_layout(self.viewport.width)
        self.viewport.top = Position(0)
        self.set_title(document.title)
        self.invalidate()
        if document.count:
            self.go_to_hunk(0, 0)
        else:
            self.move_cursor(None)
        if self.has_focus:
            self.refresh_bindings()

    def outline_of(self, item: int | None) -> DiffOutline | None:
        file = None if item is None else self.document.files.get(item)
        return file if isinstance(file, DiffOutline) else None

    def _outlines(self) -> Iterator[DiffOutline]:
        return (file for file in self.document.files.values() if isinstance(file, DiffOutline))

    @property
    def diff(self) -> FileDiff | None:
        """The file at the cursor, unless another document is on its way."""
        outline = self.outline_of(self.cursor)
        return outline.changes.diff if outline and self._wanted is self.document else None

    def _file_needed(self, ahead: int) -> int | None:
        """The unread file that is most likely to be looked at."""
        document, items = self.document, [at.item for at, _ in self.viewport.visible()]
        cursor = self.cursor or 0
        near = [cursor, *sorted(items, key=lambda item: (item < cursor, abs(item - cursor)))]
        near += [max(near) + step for step in range(1, ahead + 1)] + [min(near) - 1] * bool(ahead)
        return next((i for i in near if 0 <= i < document.count and i not in document.files), None)

    def _wake_loader(self) -> None:
        if not self._loader_is_running:
            self._loader_is_running = True
            self.call_later(self.run_worker, self._load, description="Load a diff")

    async def _load(self) -> None:
        """One thing at a time, and always the most urgent."""
        while True:
            document = self._wanted
            if document is not self.document:
                await self._open(document)
            elif (index := self._file_needed(_READ_AHEAD)) is not None:
                file = await asyncio.to_thread(document.read, index)
                if document is self.document:
                    self._arrived(index, file)
            elif self._unscanned:
                await asyncio.to_thread(self._unscanned.pop().changes.scan_to_end)
            else:
                break
        self._loader_is_running = False

    async def _open(self, document: Document) -> None:
        rows = self.viewport.height or self.app.size.height
        opening = asyncio.ensure_future(asyncio.to_thread(document.open, rows))
        await asyncio.wait([opening], timeout=QUIET_LOAD_SECONDS)
        if not opening.done() and self._wanted is not self.document:
            self._display(_empty(self._wanted.title, "Loading…"))
        await opening
        if document is self._wanted:
            self._display(document)

    def _arrived(self, index: int, file: DiffOutline | Remark) -> None:
        y = self.cursor_row
        self.document.files[index] = file
        if isinstance(file, DiffOutline):
            self._unscanned.append(file)
            self._choose_layout(self.viewport.width)
        self.invalidate(index)
        if y is not None and self.cursor is not None and index < self.cursor:
            self.viewport.place(Position(self.cursor, self.cursor_part), y)
        if index == self.cursor:
            (self.on_arrival or self.cursor_moved)()

    @property
    def cursor_row(self) -> int | None:
        cursor = self.cursor, self.cursor_part
        return next(
            (y for y, (at, _) in enumerate(self.viewport.visible()) if at[:2] == cursor), None
        )

    def _choose_layout(self, width: int) -> None:
        for index, outline in self.document.files.items():
            if not isinstance(outline, DiffOutline):
                continue
            has_two_sides = bool(outline.changes.added and outline.changes.removed)
            suits = width >= SIDE_BY_SIDE_WIDTH and has_two_sides
            wanted = suits if self._side_by_side is None else self._side_by_side
            if wanted != outline.side_by_side:
                old, new, _ = outline.shown(self.cursor_part)
                outline.set_side_by_side(wanted)
                if index == self.cursor and (old, new) != (None, None):
                    self.cursor_part = outline.part_of(
                        new or 0 if old is None else old, is_old=old is not None
                    )

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        was, self._drawn_at = self._drawn_at, (width, height)
        if was != self._drawn_at:
            self._choose_layout(width - EDGES)
        lines = super().screenful(width, height)
        item, hunk = self.cursor, self.hunk
        if (
            was != self._drawn_at
            and item is not None
            and self._barred[:1] == range(self.cursor_part, self.cursor_part + 1)
        ):
            # The selected hunk was placed for another size, or before there was one.
            self.viewport.top = Position(item)
            self.go_to_hunk(item, hunk or 0)
            lines = super().screenful(width, height)
        if not self._loader_is_running and (
            self._unscanned or self._file_needed(_READ_AHEAD) is not None
        ):
            self._wake_loader()
        return lines

    def item_count(self) -> int:
        return self.document.count or 1

    def part_count(self, item: int) -> int:
        outline = self.outline_of(item)
        return outline.part_count if outline else 1

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        file = self.document.files.get(item)
        if isinstance(file, DiffOutline):
            return file.lay_out(part, width, self.palette)
        waiting = Remark("…" if self.document.count else self.document.problem)
        return (file or waiting).rows(width, self.palette)

    def cursor_parts(self, item: int, part: int) -> range:
        return range(max(0, part), part + 1)

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> list[int]:
        outline = self.outline_of(item)
        return outline.matching_parts(pattern) if outline else []

    def _unfold_match(self, item: int, outline: DiffOutline) -> None:
        """A search that has come to a fold goes on to the line in it."""
        part, pattern = self.cursor_part, self.search_pattern
        if pattern and outline.is_fold(part) and part in self.matching_parts(item, pattern):
            outline.toggle(part)
            self.invalidate(item)
            self.cursor_part = next(at for at in self.matching_parts(item, pattern) if at >= part)
            self.call_next(self.move_cursor, item, self.cursor_part)

    @property
    def hunk(self) -> int | None:
        """The selected one, of the file at the cursor."""
        outline = self.outline_of(self.cursor)
        return outline.nearest_hunk(self.cursor_part) if outline else None

    @property
    def _barred(self) -> range:
        outline, hunk = self.outline_of(self.cursor), self.hunk
        return outline.hunk_parts(hunk) if outline and hunk is not None else range(0)

    def barred_parts(self) -> range:
        """What a key would act on, in the file at the cursor."""
        return self._barred

    def looks(self, placed: Sequence[Placed]) -> list[Look | None]:
        looks, barred = super().looks(placed), self.barred_parts()
        for y, (at, _) in enumerate(placed):
            look = looks[y] or Look()
            if at[:2] == (self.cursor, self.cursor_part) and barred:
                looks[y] = look._replace(left=("▶", look.left[1]))
            elif at.item == self.cursor and at.part in barred:
                looks[y] = look._replace(left=("┃", self.palette.accent))
        return looks

    def cursor_moved(self) -> None:
        self.on_arrival = None
        document, item = self.document, self.cursor or 0
        if outline := self.outline_of(self.cursor):
            self._unfold_match(item, outline)
            changes, hunk, notes = outline.changes, self.hunk, []
            if hunk is not None and not (self._terse and len(changes.hunks) == 1):
                notes.append(f"hunk {hunk + 1:,}/{len(changes.hunks):,}")
            if document.count > 1:
                notes.append(f"file {item + 1:,}/{document.count:,}")
            self.set_title(self.title_for(outline), " · ".join(notes))

    def title_for(self, outline: DiffOutline) -> str:
        title, changes = self.document.title, outline.changes
        return title if self._terse else f"{title}: {changes.diff.path}  {changes.hashes}"

    def once_read(self, item: int, then: Callable[[], None]) -> bool:
        """Whether a file is still to be read. If so, the cursor waits on it to do `then`."""
        if item in self.document.files:
            return False
        self.move_cursor(item)
        self.on_arrival = then
        return True

    def go_to_hunk(self, item: int, hunk: int) -> None:
        """-1 is the file's last. Without one to show, the cursor goes to its heading."""
        if self.once_read(item, lambda: self.go_to_hunk(item, hunk)):
            return
        outline, parts = self.outline_of(item), range(1)
        if outline and outline.changes.hunks and self.part_count(item) > 1:
            parts = outline.hunk_parts(hunk % len(outline.changes.hunks))
        first, last = Position(item, parts.start), Position(item, parts[-1])
        placed = self.viewport.visible()
        if placed and not placed[0][0] <= first <= last < placed[-1][0]:
            self.viewport.place(first, min(CONTEXT + 2, self.viewport.height // 3, parts.start))
        self.move_cursor(item, parts.start)

    def go_to_file(self, item: int) -> None:
        if 0 <= item < self.document.count:
            self.viewport.place(Position(item), 0)
            self.go_to_hunk(item, 0)

    def _step_hunk(self, step: int) -> None:
        item, outline = self.cursor or 0, self.outline_of(self.cursor)
        if outline and (hunk := self.hunk) is not None and self.part_count(item) > 1:
            parts = outline.hunk_parts(hunk)
            is_short_of_it = (
                self.cursor_part < parts.start if step > 0 else self.cursor_part >= parts.stop
            )
            if 0 <= (hunk := hunk + step * (not is_short_of_it)) < len(outline.changes.hunks):
                self.go_to_hunk(item, hunk)
                return
        if 0 <= item + step < self.document.count:
            self.go_to_hunk(item + step, min(0, step))

    def scroll_rows(self, rows: int) -> None:
        super().scroll_rows(rows)
        if not self.cursor_is_visible():
            self.move_cursor_to_edge(-1 if rows > 0 else 1)  # no key may act far out of sight

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("revert", "edit"):
            return not self.read_only and bool(self.document.count)
        if action in ("next_file", "previous_file"):
            return self.document.count > 1
        if action == "next_hunk":
            return not self.searching
        return super().check_action(action, parameters)

    def action_next_hunk(self) -> None:
        self._step_hunk(1)

    def action_previous_hunk(self) -> None:
        self._step_hunk(-1)

    def action_next_file(self) -> None:
        self.go_to_file((self.cursor or 0) + 1)

    def action_previous_file(self) -> None:
        self.go_to_file((self.cursor or 0) - 1)

    def _rearrange(self, change: Callable[[DiffOutline], object]) -> None:
        """Change which rows there are, keeping the selected hunk where it is on screen."""
        item, outline, hunk = self.cursor, self.outline_of(self.cursor), self.hunk
        if item is None or outline is None or hunk is None or self.part_count(item) == 1:
            return
        first = Position(item, outline.hunk_parts(hunk).start)
        y = next((y for y, (at, _) in enumerate(self.viewport.visible()) if at == first), 0)
        change(outline)
        self._choose_layout(self.viewport.width)
        self.invalidate()
        self.viewport.place(Position(item, outline.hunk_parts(hunk).start), y)
        self.move_cursor(item, outline.hunk_parts(hunk).start)

    def action_activate(self) -> None:
        outline, part = self.outline_of(self.cursor), self.cursor_part
        if outline and outline.is_fold(part):
            outline.toggle(part)
            self.invalidate(self.cursor)
            self.cursor_moved()
        else:
            self._rearrange(lambda outline: outline.toggle(part))

    def action_toggle_context(self) -> None:
        self._rearrange(DiffOutline.toggle_all)

    def action_toggle_split(self) -> None:
        def switch(outline: DiffOutline) -> None:
            self._side_by_side = not outline.side_by_side

        self._rearrange(switch)

    def action_revert(self) -> None:
        if (outline := self.outline_of(self.cursor)) and self.diff:
            hunk = None if self.hunk is None else outline.changes.hunks[self.hunk]
            self.post_message(self.RevertHunk(self.diff, hunk))

    def action_edit(self) -> None:
        if (outline := self.outline_of(self.cursor)) and self.diff:
            line = outline.line_number(self.cursor_part)
            self.post_message(self.OpenInEditor(self.diff.path, line))

    def action_copy_patch(self) -> None:
        self.run_worker(self._copy_patch(self._wanted))

    async def _copy_patch(self, document: Document) -> None:
        try:
            self.app.copy_to_clipboard(await asyncio.to_thread(document.patch))
        except TuiAgentError as error:
            self.notify(printable(str(error)), severity="error", markup=False)


def _empty(title: str, message: str) -> Document:
    document = Document(title, ())
    document.problem = message
    return document
