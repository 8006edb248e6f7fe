"""The frame that every small dialog shares."""

from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from tui_agent.printable import printable
from tui_agent.ui.views.key_hints import KeyHints
from tui_agent.ui.views.keys import key

Result = TypeVar("Result")
CLOSE = key("escape", "popup.close", "Close", "Close the dialog.", show=True)


class Popup(ModalScreen[Result | None]):
    """Closing it gives None."""

    BINDINGS: ClassVar[list[BindingType]] = [CLOSE]
    DEFAULT_CSS = """
    Popup {
        align: center middle;
        & > Vertical { width: 90%; max-width: 110; height: auto; border: round $border; }
        & > Vertical, Input { background: $surface; }
        Static { padding: 0 1; }
        .title { color: $primary; text-style: bold; }
        .problem { color: $error; }
        Input { margin: 1; background: $panel; }
    }
    """

    def __init__(self, title: str, explanation: str = "", problem: str = "") -> None:
        super().__init__()
        self._lines = {
            "title": title,
            "explanation": explanation,
            "problem": problem and f"✗ {problem}",
        }

    def body(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        with Vertical():
            for role, text in self._lines.items():
                if text:
                    yield Static(printable(text), markup=False, classes=role)
            yield from self.body()
            yield KeyHints()

    def answer(self, result: Result | None) -> None:
        if self.is_active:  # a second quick key must not close the screen below
            self.dismiss(result)

    def action_close(self) -> None:
        self.answer(None)
