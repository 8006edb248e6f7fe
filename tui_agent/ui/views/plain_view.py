"""Some text, wrapped, to scroll and search."""

from tui_agent.ui.views.line_view import LineView
from tui_agent.ui.views.painter import EDGES
from tui_agent.ui.views.rows import PLAIN, Row, wrapped_rows


class PlainView(LineView):
    CURSOR_NEEDS_FOCUS = True

    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = text.split("\n")

    def item_count(self) -> int:
        return len(self._lines)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        return wrapped_rows([(self._lines[item], PLAIN)], width, [("  ", PLAIN)])

    def rows_needed(self, width: int) -> int:
        return sum(len(self.lay_out(item, 0, width - EDGES)) for item in range(len(self._lines)))
