"""Some text, wrapped, to scroll and search."""

from tui_agent.ui.views.line_view import LineView
from tui_agent.ui.views.painter import EDGES
from tui_agent.ui.views.rows import PLAIN, Row, wrapped_rows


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
