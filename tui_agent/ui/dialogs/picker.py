"""The small dialogs' frame, and a list to choose from, narrowed by typing."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from tui_agent.printable import printable
from tui_agent.ui.canvas.key_hints import KeyHints
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.rows import PLAIN, Row
from tui_agent.ui.keys import ACCEPT_LINE, CLOSE, PICKER_KEYS

Result = TypeVar("Result")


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


class PickerItem(NamedTuple):
    value: str
    label: str
    detail: str = ""


class _Field(Input):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "submit"  # Enter is the dialog's, so that its hint shows


class _Choices(LineView, can_focus=False):
    shown: Sequence[PickerItem] = ()

    @property
    def cursor_is_live(self) -> bool:
        return True  # the field has the focus, and passes the arrow keys on

    def item_count(self) -> int:
        return len(self.shown)

    def lay_out(self, item: int, part: int, width: int) -> list[Row]:
        choice = self.shown[item]
        if not choice.detail:
            return [Row([(choice.label, PLAIN)])]
        column = min(width * 3 // 5, max(len(each.label) for each in self.shown))
        label = choice.label if len(choice.label) <= column else choice.label[: column - 1] + "…"
        return [Row([(label.ljust(column + 2), PLAIN), (choice.detail, self.palette.muted)])]

    def action_activate(self) -> None:
        if self.cursor is not None:
            self.query_ancestor(Picker).answer(self.shown[self.cursor].value)


class Picker(Popup[str]):
    """Gives the chosen value. With `free_text`, what is typed can be chosen too."""

    BINDINGS: ClassVar[list[BindingType]] = list(PICKER_KEYS)

    def __init__(
        self,
        title: str,
        choices: Sequence[PickerItem],
        explanation: str = "",
        problem: str = "",
        *,
        free_text: bool = False,
    ) -> None:
        super().__init__(title, explanation, problem)
        self._choices, self._free_text = choices, free_text
        self._list = _Choices()

    def body(self) -> Iterable[Widget]:
        yield _Field(placeholder="Type to search", compact=True)
        self._list.styles.height = max(
            1, min(len(self._choices) + self._free_text, self.app.size.height - 11)
        )
        yield self._list
        self._narrow("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow(event.value.strip())

    def _narrow(self, query: str) -> None:
        words = query.lower().split()
        shown = [
            c for c in self._choices if all(w in f"{c.label} {c.detail}".lower() for w in words)
        ]
        shown.sort(key=lambda each: (each.value != query, query.lower() not in each.label.lower()))
        if self._free_text and query and all(each.value != query for each in shown):
            shown.append(PickerItem(query, query, "as typed"))
        self._list.shown = shown
        self._list.invalidate()
        self._list.move_cursor(0)

    def action_step(self, direction: int) -> None:
        if self._list.cursor is not None:
            self._list.move_cursor((self._list.cursor + direction) % len(self._list.shown))

    def action_choose(self) -> None:
        self._list.action_activate()


class LinePrompt(Popup[str]):
    """One line to type. A secret is hidden, unless it is the name of a $VARIABLE."""

    BINDINGS: ClassVar[list[BindingType]] = [ACCEPT_LINE]

    def __init__(
        self,
        title: str,
        explanation: str,
        value: str = "",
        problem: str = "",
        *,
        secret: bool = False,
    ) -> None:
        super().__init__(title, explanation, problem)
        self._value, self._secret = value, secret

    def body(self) -> Iterable[Widget]:
        yield _Field(self._value, password=self._hides(self._value), compact=True)

    def _hides(self, value: str) -> bool:
        return self._secret and not value.startswith("$")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.input.password = self._hides(event.value)

    def action_accept(self) -> None:
        self.answer(self.query_one(Input).value.strip())
