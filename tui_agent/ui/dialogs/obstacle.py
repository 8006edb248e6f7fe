"""What stands in a take-back's way before any file is looked at: git, or whose history it is."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll

from tui_agent.history import Plan
from tui_agent.printable import printable_line
from tui_agent.ui.dialogs.frame import CANCEL, Dialog, Words
from tui_agent.ui.keys import key

# Neither is Enter, so that a second press after `/undo` decides nothing.
OBSTACLE_KEYS = (
    key("r", "obstacle.run", "Run it", "Run the command as your own, then go on.", show=True),
    key("g", "obstacle.go_on", "Go on regardless", "Take the files back all the same.", show=True),
    CANCEL,
)


class ObstacleDialog(Dialog[bool]):
    """Answers whether to run the command first."""

    BINDINGS: ClassVar[list[BindingType]] = list(OBSTACLE_KEYS)
    AUTO_FOCUS = "VerticalScroll"
    DEFAULT_CSS = """
    ObstacleDialog {
        & > .frame { height: auto; max-width: 80; }
        VerticalScroll { height: auto; max-height: 16; margin-bottom: 1; }
        .command { color: $primary; text-style: bold; margin-top: 1; }
    }
    """

    def __init__(self, plan: Plan, reasons: list[str], command: str = "") -> None:
        super().__init__(plan.title)
        self._reasons, self._command = reasons, command

    def compose_body(self) -> ComposeResult:
        with VerticalScroll():
            yield from (Words(reason, classes="warning") for reason in self._reasons)
            yield Words(self._command and f"$ {printable_line(self._command)}", classes="command")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "run" or bool(self._command)

    def action_run(self) -> None:
        self.answer(True)

    def action_go_on(self) -> None:
        self.answer(False)
