"""Items laid out only as they scroll into view, with a title, the wheel and drag to copy."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events

from tui_agent.ui.views.painter import EDGES, SPACE, Look
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.row_canvas import RowCanvas
from tui_agent.ui.views.rows import GAP, Row
from tui_agent.ui.views.selection import Selection
from tui_agent.ui.views.title import title_line
from tui_agent.ui.views.viewport import Placed, Position, Viewport

WHEEL_ROWS = 3


class ScrollingView(RowCanvas):
    """The half of `LineView` that needs no keyboard. Its docstring covers both."""

    FOLLOWS_END: ClassVar[bool] = False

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

    def looks(self, placed: Sequence[Placed]) -> list[Look | None]:
        """How to mark each row on screen."""
        return [None] * len(placed)

    def foot(self) -> Row | None:
        return None

    def clicked(self, position: Position, times: int) -> None:
        """A row was clicked, not dragged over."""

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

    def screenful(self, width: int, height: int) -> list[tuple[Row, Look | None]]:
        viewport, palette = self.viewport, self.palette
        if (viewport.width, self._laid_out_in) != (width - EDGES, palette):
            viewport.width, self._laid_out_in = width - EDGES, palette
            viewport.forget()
            self._pressed = self._selection = None
        foot = self.foot()
        viewport.height = max(0, height - (self._title is not None) - (foot is not None))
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
