"""The three panes of a merge tool: the two changes side by side, above the result."""

from collections.abc import Callable, Sequence

from textual.app import ComposeResult
from textual.widget import Widget

from tui_agent.history.file_diff import FileDiff
from tui_agent.ui.review.lazy_diffs import LazyDiffs
from tui_agent.ui.review.settling import Sides
from tui_agent.ui.views.diff_view import DiffView
from tui_agent.ui.views.palette import Palette
from tui_agent.ui.views.rows import Row

_RESULT = "Result"


class Comparison(Widget):
    DEFAULT_CSS = """
    Comparison {
        height: 1fr;
        layout: grid;
        grid-size: 2 2;
        & > #result { column-span: 2; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._taken_back = DiffView(read_only=True, terse=True)
        self._since = DiffView(read_only=True, terse=True)
        self._result = DiffView(read_only=True, terse=True, id="result")

    def compose(self) -> ComposeResult:
        yield from (self._taken_back, self._since, self._result)

    def show_changes(self, sides: Sides, taken_back: FileDiff, since: FileDiff) -> None:
        self._taken_back.show(sides.taken_back_title, [taken_back])
        self._since.show(sides.since_title, [since])

    def show_result(self, choice: str, load: Callable[[], Sequence[FileDiff]]) -> None:
        self._result.show(f"{_RESULT}: {choice.lower()}", LazyDiffs(load))

    def describe_result(self, choice: str, words: str) -> None:
        self._result.clear(words, f"{_RESULT}: {choice.lower()}")


def choice_row(shortcut: str, name: str, meaning: str, palette: Palette) -> Row:
    gutter = [(f"  {shortcut:<2}", palette.heading), (f"{name:<14}", palette.strong)]
    return Row([(meaning, palette.muted)], gutter)
