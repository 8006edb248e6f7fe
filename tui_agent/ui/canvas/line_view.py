"""The base of every long list on the screen. Items are laid out only as they scroll into view."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from tui_agent.ui.canvas.painter import EDGES, SPACE, Look, title_line
from tui_agent.ui.canvas.palette import Palette
from tui_agent.ui.canvas.row_canvas import RowCanvas
from tui_agent.ui.canvas.rows import GAP, PLAIN, Row, Span, wrapped_rows
from tui_agent.ui.canvas.viewport import Placed, Position, Selection, Viewport
from tui_agent.ui.keys import VIEW_KEYS

WHEEL_ROWS = 3
LONGEST_QUERY = 200


@dataclass
class Search:
    query: str = ""
    typing: bool = True
    found: bool = True
    origin: tuple[int, int] | None = None  # of the cursor, when the typing began

    @property
    def pattern(self) -> re.Pattern[str] | None:
        """Literal text, in any case unless the query has a capital."""
        flags = re.IGNORECASE if self.query == self.query.lower() else 0
        return re.compile(re.escape(self.query), flags) if self.query else None

    def insert(self, text: str) -> None:
        self.query = (self.query + text.partition("\n")[0].rstrip("\r"))[:LONGEST_QUERY]

    def edit(self, key: events.Key) -> bool:
        """Whether the key belongs to the prompt."""
        if key.key == "enter":
            self.typing = False
        elif key.key == "backspace":
            self.query = self.query[:-1]
        elif key.key == "ctrl+u":
            self.query = ""
        elif key.is_printable and key.character:
            self.insert(key.character)
        else:
            return False
        return True

    def row(self, palette: Palette) -> Row:
        caret: list[Span] = [("▏", palette.accent)] if self.typing else []
        return Row(
            [(self.query, palette.text), *caret],
            gutter=[("/ ", palette.heading)],
            right=[] if self.found else [("no match ", palette.warning)],
            fill=palette.code_background,
        )


def next_match(
    matching_parts: Callable[[int], Iterable[int]], count: int, after: tuple[int, int], step: int
) -> tuple[int, int] | None:
    """The nearest matching item and part beyond `after`, going round at either end."""
    for distance in range(count + 1 if count else 0):
        item = (after[0] + distance * step) % count
        for part in list(matching_parts(item))[::step]:
            if distance or (part - after[1]) * step > 0:
                return item, part
    return None


class LineView(RowCanvas, can_focus=True):
    """A list of items with a cursor and a search prompt, that costs one screenful at any length.

    A subclass defines `item_count()` and `lay_out(item, part, width)`, which builds `Row`s from
    `self.palette`, and calls `invalidate()` or `invalidate(item)` when its items change. It reads
    `cursor`, which is None until `move_cursor(item)` or a key sets it. It may also define:

    - `cursor_moved()`, and `action_activate()` for a double click and its own Enter binding;
    - `search_changed(query)`, to filter its items rather than jump to a match;
    - `part_count(item)`, to lay a tall item out in parts (otherwise `part` is always 0), with
      `cursor_parts` and `matching_parts`.
    """

    BINDINGS: ClassVar[list[BindingType]] = list(VIEW_KEYS)
    CURSOR_NEEDS_FOCUS: ClassVar[bool] = False
    FOLLOWS_END: ClassVar[bool] = False

    cursor_part = 0
    marked: int | None = None  # an item with a bar beside it, such as the selected hunk
    _cursor: int | None = None
    _cursor_unplaced = False
    _search: Search | None = None

    def __init__(
        self, *, title: str | None = None, id: str | None = None, classes: str | None = None
    ) -> None:
        super().__init__(id=id, classes=classes)
        self.viewport = Viewport(self, follows=self.FOLLOWS_END)
        self._title = title
        self._title_note = ""
        self._laid_out_in: Palette | None = None
        self._placed: list[Placed] = []
        self._pressed: Selection | None = None
        self._selection: Selection | None = None

    def item_count(self) -> int:
        raise NotImplementedError

    def part_count(self, item: int) -> int:
        return 1

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        raise NotImplementedError

    def cursor_moved(self) -> None:
        """Called after each move of the cursor."""

    def action_activate(self) -> None:
        """Act on the item at the cursor."""

    def cursor_parts(self, item: int, part: int) -> range:
        """The parts that the cursor covers together with `part`."""
        return range(self.part_count(item))

    def matching_parts(self, item: int, pattern: re.Pattern[str]) -> Iterable[int]:
        for part in range(self.part_count(item)):
            if any(pattern.search(row.text) for _, row in self.viewport.rows(item, part)):
                yield part

    def search_changed(self, query: str) -> None:
        """Called as the user types, and with an empty query when the prompt closes."""
        item, part = self._search_origin()
        self._find((item, part - 1), 1)
        search = self._search
        # Or the next key would act on wherever the first few letters had led.
        if search and not search.found and search.origin and search.origin[0] < self.item_count():
            item, part = search.origin
            self.move_cursor(item, min(part, self.part_count(item) - 1))

    @property
    def title(self) -> str | None:
        return self._title

    @title.setter
    def title(self, title: str | None) -> None:
        self.set_title(title)

    def set_title(self, title: str | None, note: str = "") -> None:
        """`note` goes at the right end of the rule."""
        self._title, self._title_note = title, note
        self.redraw()

    def invalidate(self, item: int | None = None, from_part: int = 0) -> None:
        self.viewport.forget(item, from_part)
        if item is None:
            self.viewport.reuse(self._placed)
            self._pressed = self._selection = None
        self.redraw()

    def scroll_rows(self, rows: int) -> None:
        self.viewport.scroll(rows)
        self.redraw()

    def scroll_pages(self, pages: int) -> None:
        self.scroll_rows(pages * max(1, self.viewport.height - 1))

    def scroll_to_end(self) -> None:
        self.viewport.place(Position(self.item_count()), 0)
        self.redraw()

    @property
    def cursor(self) -> int | None:
        count = self.item_count()
        return None if self._cursor is None or not count else min(self._cursor, count - 1)

    def move_cursor(self, item: int | None, part: int = 0, *, scroll: bool = True) -> None:
        self._cursor, self.cursor_part = item if item is None else max(0, item), part
        # Before the first paint there is no height to scroll within.
        self._cursor_unplaced = scroll and not self.viewport.height
        if scroll and self.viewport.height:
            self._show_cursor()
        self.redraw()
        self.cursor_moved()

    def _covered(self) -> tuple[int, range] | None:
        if (item := self.cursor) is None:
            return None
        return item, self.cursor_parts(item, min(self.cursor_part, self.part_count(item) - 1))

    def _show_cursor(self) -> None:
        if (covered := self._covered()) and covered[1]:
            item, parts = covered
            last_row = len(self.viewport.rows(item, parts[-1])) - 1
            last = Position(item, parts[-1], max(0, last_row))
            self.viewport.bring_into_view(Position(item, parts[0]), last)

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        viewport, palette = self.viewport, self.palette
        if (viewport.width, self._laid_out_in) != (width - EDGES, palette):
            viewport.width, self._laid_out_in = width - EDGES, palette
            viewport.forget()
            self._pressed = self._selection = None
        foot = self.foot()
        viewport.height = max(0, height - (self._title is not None) - (foot is not None))
        if self._cursor_unplaced:
            self._cursor_unplaced = False
            self._show_cursor()
        placed = self._placed = viewport.visible()
        looks = self.looks(placed)
        for y in viewport.thumb(placed):
            looks[y] = (looks[y] or Look())._replace(right=("▐", palette.rule))
        if self._selection:
            for y, (position, row) in enumerate(placed):
                if selected := self._selection.characters(position, row):
                    looks[y] = (looks[y] or Look())._replace(selected=selected)
        lines = [(row, look) for (_, row), look in zip(placed, looks, strict=True)]
        lines += [(GAP, None)] * (viewport.height - len(lines))
        if self._title is not None:
            focused = self.has_focus
            lines.insert(0, title_line(self._title, self._title_note, width, focused, palette))
        if foot:
            lines.append((foot, Look(SPACE, SPACE, foot.fill)))
        return lines[:height]

    @property
    def cursor_is_live(self) -> bool:
        return self.has_focus

    def looks(self, placed: Sequence[Placed]) -> list[Look | None]:
        """How to mark each row on screen."""
        pattern = self.search_pattern
        looks = [Look(pattern=pattern) if pattern else None] * len(placed)
        covered = None if self.CURSOR_NEEDS_FOCUS and not self.has_focus else self._covered()
        if covered is None:
            return looks
        palette = self.palette
        item, parts = covered
        glyph = "▌" if self.marked is None else "▶"
        cursor = Look((glyph, palette.muted), SPACE, PLAIN, pattern)
        if self.cursor_is_live:
            cursor = Look((glyph, palette.accent), SPACE, palette.cursor, pattern)
        for y, (position, row) in enumerate(placed):
            if position.item == item and position.part in parts:
                if row is not GAP or position > (item, parts[0], 0):
                    looks[y] = cursor
            elif position.item == self.marked:
                looks[y] = Look(("┃", palette.accent), pattern=pattern)
        return looks

    def on_focus(self) -> None:
        self.redraw()

    def on_blur(self) -> None:
        self.redraw()

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.scroll_rows(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.scroll_rows(WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = self._pointer(event)
        self._selection = None
        if event.button == 1 and 0 <= y < len(self._placed):
            self._pressed = Selection.begin(self._placed[y], x, self.viewport.width)
            self.capture_mouse()
        self.redraw()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if not self._pressed:
            return
        x, y = self._pointer(event)
        if not 0 <= y < self.viewport.height:
            self.viewport.scroll(-1 if y < 0 else 1)
        if placed := self.viewport.visible():
            self._pressed.extend(placed[max(0, min(y, len(placed) - 1))], x, self.viewport.width)
        if self._pressed.head != self._pressed.anchor:
            self._selection = self._pressed
        self.redraw()

    def on_mouse_up(self) -> None:
        if self.app.mouse_captured is self:
            self.release_mouse()
        if self._pressed and self._selection and (text := self._selection.text(self.viewport)):
            self.app.copy_to_clipboard(text)
        self._pressed = None

    def on_click(self, event: events.Click) -> None:
        _, y = self._pointer(event)
        if not self._selection and 0 <= y < len(self._placed):
            self.clicked(self._placed[y][0], event.chain)

    def _pointer(self, event: events.MouseEvent) -> tuple[int, int]:
        x, y = event.screen_offset - self.content_region.offset
        return x - 1, y - (self._title is not None)

    def clicked(self, position: Position, times: int) -> None:
        """A row was clicked, not dragged over."""
        self.move_cursor(position.item, position.part, scroll=False)
        if times == 2:
            self.action_activate()

    def cursor_is_visible(self) -> bool:
        covered = self._covered()
        return covered is not None and any(
            position.item == covered[0] and position.part in covered[1]
            for position, _ in self.viewport.visible()
        )

    def move_cursor_to_edge(self, direction: int) -> None:
        if placed := self.viewport.visible():
            position = placed[0 if direction < 0 else -1][0]
            self.move_cursor(position.item, position.part, scroll=False)

    def action_step(self, direction: int) -> None:
        covered = self._covered()
        if covered is None or not self.cursor_is_visible():
            self.move_cursor_to_edge(-direction)
            return
        item, parts = covered
        if direction > 0:
            beyond = self.viewport.rows_from(Position(item, parts.stop))
            edge = self.viewport.visible()[-1][0]
            hidden = self.viewport.rows_from(edge._replace(row=edge.row + 1))
        else:
            beyond = self.viewport.rows_before(Position(item, parts.start))
            hidden = self.viewport.rows_before(self.viewport.top)
        next_row = next(hidden, None)
        if next_row and next_row[0].item == item and next_row[0].part in parts:
            self.scroll_rows(direction * max(1, self.viewport.height // 4))  # the rest of it first
        elif target := next(beyond, None):
            self.move_cursor(target[0].item, target[0].part)
            self.viewport.bring_into_view(target[0], target[0])

    def _page(self, direction: int) -> None:
        at_limit = self.viewport.at_end if direction > 0 else self.viewport.at_start
        self.scroll_pages(direction)
        if at_limit or not self.cursor_is_visible():
            self.move_cursor_to_edge(direction if at_limit else -direction)

    def action_page_up(self) -> None:
        self._page(-1)

    def action_page_down(self) -> None:
        self._page(1)

    def action_first(self) -> None:
        self.viewport.place(Position(0), 0)
        self.move_cursor_to_edge(-1)

    def action_last(self) -> None:
        self.scroll_to_end()
        self.move_cursor_to_edge(1)

    @property
    def searching(self) -> bool:
        return self._search is not None

    @property
    def search_pattern(self) -> re.Pattern[str] | None:
        return self._search.pattern if self._search else None

    def foot(self) -> Row | None:
        return self._search.row(self.palette) if self._search else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("next_match", "previous_match", "close_search"):
            return self.searching
        return True

    def check_consume_key(self, key: str, character: str | None) -> bool:
        typing = self._search is not None and self._search.typing
        return typing and character is not None and character.isprintable()

    def action_search(self) -> None:
        self._search = self._search or Search()
        self._search.typing = True
        self._search.origin = None if self.cursor is None else self._search_origin()
        self.refresh_bindings()
        self.redraw()

    def action_close_search(self) -> None:
        self._search = None
        self.search_changed("")
        self.refresh_bindings()
        self.redraw()

    def on_key(self, event: events.Key) -> None:
        if not (self._search and self._search.typing):
            active = self.screen.active_bindings.get(event.key)
            if active and active.node is self and active.binding.action == "search":
                # Left to bubble, it would open the prompt after the letters behind it had acted.
                event.stop()
                self.action_search()
            return
        query = self._search.query
        if not self._search.edit(event):
            return
        event.stop()
        event.prevent_default()
        self.redraw()
        if self._search.query != query:
            self.search_changed(self._search.query)
        elif not query:
            self.action_close_search()
        else:
            self.refresh_bindings()

    def on_paste(self, event: events.Paste) -> None:
        if self._search and self._search.typing:
            event.stop()
            self._search.insert(event.text)
            self.search_changed(self._search.query)
            self.redraw()

    def action_next_match(self) -> None:
        self._find(self._search_origin(), 1)

    def action_previous_match(self) -> None:
        self._find(self._search_origin(), -1)

    def _search_origin(self) -> tuple[int, int]:
        return self.viewport.top[:2] if self.cursor is None else (self.cursor, self.cursor_part)

    def _find(self, after: tuple[int, int], step: int) -> None:
        if self._search is None:
            return
        pattern = self._search.pattern
        match = pattern and next_match(
            lambda item: self.matching_parts(item, pattern), self.item_count(), after, step
        )
        self._search.found = pattern is None or match is not None
        self.redraw()
        if not (pattern and match):
            return
        self.move_cursor(*match, scroll=False)
        rows = self.viewport.rows(*match)
        found = next((at for at, row in rows if pattern.search(row.text)), Position(*match))
        if all(at != found for at, _ in self.viewport.visible()):
            self.viewport.place(found, self.viewport.height // 3)


class PlainView(LineView):
    CURSOR_NEEDS_FOCUS = True

    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = text.split("\n")
        self._rows_by_width: dict[int, int] = {}

    def item_count(self) -> int:
        return len(self._lines)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        return wrapped_rows([(self._lines[item], PLAIN)], width, [("  ", PLAIN)])

    def rows_needed(self, width: int) -> int:
        if width not in self._rows_by_width:
            laid_out = (self.lay_out(item, 0, width - EDGES) for item in range(len(self._lines)))
            self._rows_by_width[width] = sum(map(len, laid_out))
        return self._rows_by_width[width]
