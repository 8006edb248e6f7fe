"""The demo's narrator: one line above the input that says what to try next."""

from textual.widgets import Static

from tui_agent.agent import events
from tui_agent.history.log.records import OperationKind
from tui_agent.history.undo.plan import Outcome
from tui_agent.session.demo import CLIENT
from tui_agent.ui.driver import Driver
from tui_agent.ui.frames import Frames

# What to say, and what to put in the input if it is empty.
_STEPS = (
    (
        "The model is scripted; the tools and undo are real, in a scratch project. Press Enter.",
        "Raise the timeout and add a test",
    ),
    (
        "You can type while the agent works: Enter queues a message for its next gap.",
        "Also note it in the changelog",
    ),
    (
        "Ctrl+T shows each change as a diff, and Esc comes back. Then Enter undoes the turn.",
        "/undo",
    ),
    (
        "Every file is back, byte for byte, with no git and no model. An undo can be undone too.",
        "/redo",
    ),
    (
        f"The demo has edited {CLIENT}, as you might by hand. Undo again, and merge.",
        "/undo",
    ),
    (
        "Your edit stayed, and nothing was lost. Now /quit, and run tui-agent in a project.",
        "",
    ),
)
_HAND_EDIT = b"\n\n# My own note, written by hand.\n"


class DemoGuide:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._line = Static(markup=False, id="demo-guide")
        self._step = 0

    def begin(self) -> None:
        screen = self._driver.screen
        screen.mount(self._line, before=screen.status)
        self._driver.session.subscribe(Frames(self._follow).put)
        self._driver.on_taken_back = self._taken_back
        self._show(0)

    def _show(self, step: int) -> None:
        self._step = step
        text, suggestion = _STEPS[step]
        self._line.update(f"Demo {step + 1}/{len(_STEPS)}: {text}")
        composer = self._driver.screen.composer
        if composer.text in (each for _, each in _STEPS):
            composer.clear()
        if not composer.text:
            composer.fill(suggestion)

    def _follow(self, batch: list[events.Event]) -> None:
        for event in batch:
            if self._step == 0 and isinstance(event, events.TurnStarted):
                self._show(1)
            elif self._step == 1 and isinstance(event, events.TurnEnded):
                self._show(2 if event.outcome == "done" else 0)

    def _taken_back(self, outcome: Outcome) -> None:
        if self._step in (2, 4) and outcome.plan.kind is OperationKind.UNDO:
            self._show(self._step + 1)
        elif self._step == 3 and outcome.plan.kind is OperationKind.REDO:
            with (self._driver.session.workspace.root / CLIENT).open("ab") as file:
                file.write(_HAND_EDIT)
            self._show(4)
