"""The demo's narrator: one line above the input that says what to try next."""

from textual.widgets import Static

from tui_agent.agent import events
from tui_agent.history import OperationKind, Outcome
from tui_agent.session.demo import CLIENT, check_command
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
    ("Enter opens the review of everything that has changed.", "/diff"),
    ("Each line has its turn. j moves, i shows the prompt, c comments. Esc comes back.", ""),
    (
        "One of those edits broke check.py. Enter finds which, without touching your files.",
        f"/bisect {check_command()}",
    ),
    ("F2 reverts just that edit. Then Enter undoes the whole turn.", "/undo"),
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
_ASK, _QUEUE, _OPEN, _REVIEW, _BISECT, _UNDO, _REDO, _MERGE, _END = range(len(_STEPS))
_HAND_EDIT = b"\n\n# My own note, written by hand.\n"


class DemoGuide:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._line = Static(markup=False, id="demo-guide")
        self._step = _ASK

    def begin(self) -> None:
        screen = self._driver.screen
        screen.mount(self._line, before=screen.status)
        self._driver.session.subscribe(Frames(self._follow).put)
        self._driver.on_taken_back = self._taken_back
        self._driver.browser.bisect_panel.on_found = self._found
        screen.watch(screen, "focused", self._focus_moved, init=False)
        self._show(_ASK)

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
            if self._step == _ASK and isinstance(event, events.TurnStarted):
                self._show(_QUEUE)
            elif self._step == _QUEUE and isinstance(event, events.TurnEnded):
                self._show(_OPEN if event.outcome == "done" else _ASK)

    def _focus_moved(self) -> None:
        is_reviewing = self._driver.screen.panes.covered
        if self._step == (_OPEN if is_reviewing else _REVIEW):
            self._show(self._step + 1)

    def _found(self) -> None:
        if self._step in (_OPEN, _REVIEW, _BISECT):
            self._show(_UNDO)

    def _taken_back(self, outcome: Outcome) -> None:
        if outcome.plan.kind is OperationKind.UNDO and _OPEN <= self._step != _REDO:
            self._show(_REDO if self._step < _REDO else _END)
        elif outcome.plan.kind is OperationKind.REDO and self._step == _REDO:
            with (self._driver.session.workspace.root / CLIENT).open("ab") as file:
                file.write(_HAND_EDIT)
            self._show(_MERGE)
