"""An approval question. It appears above the input and leaves the focus where it is."""

import asyncio
from collections.abc import Mapping
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.events import Click
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Input, Static

from tui_agent.agent.policy import Answer, Question, rule_covers
from tui_agent.printable import counted, printable_line
from tui_agent.ui.canvas.key_hints import key_label
from tui_agent.ui.canvas.line_view import PlainView
from tui_agent.ui.diff.view import DiffView
from tui_agent.ui.keys import BACK_TO_QUESTION, QUESTION_KEYS
from tui_agent.ui.panes import Panes

Decision = Literal["once", "always", "deny"]
_ASKING = {
    "read": "Read",
    "write": "Change",
    "command": "Run",
    "fetch": "Fetch from",
    "tool": "Call",
}
_LABELS = {"once": "allow once", "always": "always", "deny": "deny"}
_COVERED = "The agent is waiting on a question behind this dialog."
_UNTIL_CLEARED = 10**6  # seconds


class QuestionPanel(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [BACK_TO_QUESTION]

    def __init__(self, question: Question, remapped: Mapping[str, str]) -> None:
        super().__init__()
        self.question = question
        self.answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._typing: Decision | None = None
        self._choices = Content("   ").join(
            Content.styled(
                f"{key_label(remapped.get(str(each.id), each.key).split(',')[0])} {label}",
                Style.from_meta({"choice": choice}),
            )
            for each, (choice, label) in zip(QUESTION_KEYS, _LABELS.items(), strict=True)
            if choice in self.offered
        )
        self._more = ""
        self._caption = Static(self._choices, markup=False, classes="choices")
        self._warning = Static(markup=False, classes="warning")
        self._field = Input(compact=True, select_on_focus=False)
        self._view: DiffView | PlainView | None = None

    @property
    def offered(self) -> list[str]:
        """While a field is open, the other keys are off screen and so must not act."""
        if self._typing:
            return [self._typing]
        return [choice for choice in _LABELS if choice != "always" or self.question.rule]

    def compose(self) -> ComposeResult:
        action = self.question.action
        subject = "this command" if action.kind == "command" else printable_line(action.subject)
        risk = f" Careful: {action.risk}." if action.risk else ""
        where = " outside the sandbox" if action.outside else ""
        yield Static(
            f"? {_ASKING[action.kind]} {subject}{where}?{risk}", markup=False, classes="asking"
        )
        if action.diff:
            self._view = DiffView(read_only=True)
            yield self._view
            self._view.show("diff", [action.diff])
        elif text := action.subject if action.kind == "command" else action.details:
            self._view = PlainView(text)
            yield self._view
        # Ours first: the reason is the model's word, and is cut off where rows are short.
        reason = f" The model says: {action.outside[:300]}" if action.outside else ""
        self._warning.update(printable_line(self.question.warning + reason))
        self._warning.display = bool(self.question.warning or reason)
        yield self._warning
        yield self._caption
        yield self._field

    def on_mount(self) -> None:
        self._fit()
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self._fit())
        self.app.screen_change_signal.subscribe(self, lambda _: self._call_from_behind())
        self._call_from_behind()

    def on_unmount(self) -> None:
        self.app.clear_notifications()

    def _call_from_behind(self) -> None:
        self.app.clear_notifications()
        if self.app.screen is not self.screen:
            self.notify(_COVERED, severity="warning", timeout=_UNTIL_CLEARED)

    def _fit(self) -> None:
        """The input stays on screen, and what does not fit is never hidden without saying so."""
        width, height = self.app.size
        self._warning.styles.max_height = max(1, height // 8)
        if (view := self._view) is None:
            return
        others: list[Widget] = [*self.siblings, *view.siblings]
        taken = sum(w.outer_size.height for w in others if w.display and not isinstance(w, Panes))
        rows = max(1, min(height // 3, height - taken - 1))
        if isinstance(view, DiffView):
            rows, more = max(2, rows), "   (Tab, then scroll)"  # the first row is its title
        else:
            hidden = view.rows_needed(width) - rows
            rows += min(0, hidden)
            more = f"   ({counted(hidden, 'more row')}: Tab, then scroll)" if hidden > 0 else ""
        view.styles.height = rows
        if more != self._more:
            self._more = more
            if not self._typing:
                self._caption.update(self._choices + more)

    def on_click(self, event: Click) -> None:
        if (choice := event.style.meta.get("choice")) in self.offered:
            self.choose(choice)

    def choose(self, choice: Decision) -> None:
        action, rule = self.question.action, self.question.rule
        if choice == "once":
            self._settle(Answer(allow=True))
        elif choice == "deny" and self._typing == "deny":
            self._settle(Answer(allow=False, reason=self._field.value.strip()))
        elif choice == "deny":
            self._type(choice, "Tell the model why, if you like. Enter denies.", "")
        elif rule:  # a second key, as the first also searches earlier prompts and may be a habit
            what = ", with no sandbox, what starts with" if action.kind == "command" else ""
            self._type(choice, f"Enter always allows{what}:", rule)

    def _type(self, choice: Decision, caption: str, value: str) -> None:
        self._typing = choice
        self._caption.update(caption)
        self._field.value = value
        self._field.cursor_position = len(value)
        self._field.display = True
        self.screen.set_focus(self._field)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if self._typing == "deny":
            self.choose("deny")
        elif rule_covers(event.value, self.question.action):
            self._settle(Answer(allow=True, always=event.value.strip()))
        elif self.question.action.kind == "command":
            self._caption.update("That must be the first words of this command:")
        else:
            self._type("always", "Only this can be allowed:", self.question.rule or "")

    def action_back(self) -> None:
        self._typing = None
        self._field.display = False
        self._caption.update(self._choices + self._more)
        self.screen.focus_next("Composer")

    def _settle(self, answer: Answer) -> None:
        if not self.answered.done():
            self.answered.set_result(answer)
