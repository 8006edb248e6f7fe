"""What the large dialogs share: a frame with key hints, wrapped words, and a list."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Static

from tui_agent.printable import printable, printable_line
from tui_agent.ui.canvas.key_hints import KeyHints, key_label
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import Row
from tui_agent.ui.canvas.viewport import Position
from tui_agent.ui.keys import SEARCH, key

_Answer = TypeVar("_Answer")

NEXT_PANE = key(
    "tab",
    "dialog.next_pane",
    "Pane",
    "Go to the next pane, to scroll or search it.",
    action="app.focus_next",
    show=True,
)
CANCEL = key(
    "escape", "dialog.cancel", "Cancel", "Close this dialog and change nothing.", show=True
)


class Dialog(ModalScreen[_Answer | None]):
    """Answers None when it is cancelled."""

    AUTO_FOCUS = "RowList"
    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: $background 70%;
        & > .frame {
            width: 100%;
            height: 100%;
            max-width: 170;
            max-height: 54;
            background: $background;
            border: round $primary;
            border-title-style: bold;
        }
        Words { padding: 0 1; }
        Words.warning { color: $warning; }
        &.-tall > .frame { padding: 1 1 0 1; }
        &.-tall RowList { margin: 1 0; }
        KeyHints { background: $panel; }
    }
    """

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading
        self.VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="frame") as frame:
            frame.border_title = Text(printable_line(self._heading))
            yield from self.compose_body()
            yield KeyHints()

    def key_for(self, binding_id: str) -> str:
        """The key that a binding of this dialog has now, or nothing."""
        bindings = (active.binding for active in self.active_bindings.values())
        return next((key_label(each.key) for each in bindings if each.id == binding_id), "")

    def answer(self, answer: _Answer | None) -> None:
        if self.is_current:  # a second quick key must not close the screen below
            self.dismiss(answer)

    def action_cancel(self) -> None:
        self.answer(None)


class Words(Static):
    """Wrapped text that is never markup, and takes no room while there is none."""

    def __init__(self, text: str = "", *, classes: str | None = None) -> None:
        super().__init__(printable(text), markup=False, classes=classes)
        self.display = bool(text)

    def say(self, text: str) -> None:
        self.update(printable(text))
        self.display = bool(text)


class RowList(LineView):
    """One row an item, drawn by its dialog, which also holds the keys that act on it."""

    BINDINGS: ClassVar[list[BindingType]] = [replace(SEARCH, show=False)]

    def __init__(
        self,
        row: Callable[[int, int], Row],
        *,
        moved: Callable[[], object] = lambda: None,
        activated: Callable[[], object] = lambda: None,
        tallest: int,
        id: str | None = None,
    ) -> None:
        """`row` takes an item and a width. `activated` is for a double click."""
        super().__init__(id=id)
        self._row, self._moved, self._activated = row, moved, activated
        self._tallest = tallest
        self._count = 0

    @property
    def item(self) -> int:
        return self.cursor or 0

    def fill(self, count: int, item: int = 0) -> None:
        self._count = count
        self.styles.height = min(count, self._tallest)
        self.viewport.top = Position(0)
        self.invalidate()
        self.move_cursor(item)

    def item_count(self) -> int:
        return self._count

    def lay_out(self, item: int, part: int, width: int) -> Sequence[Row]:
        return [self._row(item, width)]

    def cursor_moved(self) -> None:
        self._moved()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "search":
            return self._count > self._tallest
        return super().check_action(action, parameters)

    def action_activate(self) -> None:
        self._activated()
