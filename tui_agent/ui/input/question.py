"""An approval question. It appears above the input and leaves the focus where it is."""

import asyncio
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.widgets import Input, Static

from tui_agent.agent.approvals import Answer, Question, rule_covers
from tui_agent.printable import counted, printable_line
from tui_agent.ui.views.diff_view import DiffView
from tui_agent.ui.views.keys import key
from tui_agent.ui.views.plain_view import PlainView

Choice = Literal["once", "always", "deny"]
_ASKING = {"read": "Read", "write": "Change", "command": "Run", "tool": "Call"}


class QuestionPanel(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("escape", "question.back", "Back", "Return to the question.", show=True)
    ]

    def __init__(self, question: Question, key_names: dict[str, str]) -> None:
        super().__init__()
        self.question = question
        self.answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._choices = "   ".join(
            f"{key_names[choice]} {label}"
            for choice, label in (("once", "allow once"), ("always", "always"), ("deny", "deny"))
            if choice != "always" or question.rule
        )
        self._caption = Static(self._choices, markup=False, classes="choices")
        self._field = Input(compact=True, select_on_focus=False)
        self._typing: Choice | None = None

    def compose(self) -> ComposeResult:
        action = self.question.action
        subject = "this command" if action.kind == "command" else printable_line(action.subject)
        risk = f" Careful: {action.risk}." if action.risk else ""
        yield Static(f"? {_ASKING[action.kind]} {subject}?{risk}", markup=False, classes="asking")
        if action.diff:
            yield (view := DiffView(read_only=True))
            view.show("diff", [action.diff])
        elif text := action.subject if action.kind == "command" else action.details:
            yield (plain := PlainView(text))
            self._fit(plain)
        yield self._caption
        yield self._field

    def _fit(self, view: PlainView) -> None:
        """What does not fit is never hidden without saying so."""
        rows, most = view.rows_needed(self.app.size.width), max(3, self.app.size.height // 3)
        view.styles.height = min(rows, most)
        if rows > most:
            self._choices += f"   ({counted(rows - most, 'more row')}: Tab, then scroll)"
            self._caption.update(self._choices)

    def choose(self, choice: Choice) -> None:
        action, rule = self.question.action, self.question.rule
        if choice == "once":
            self._settle(Answer(allow=True))
        elif choice == "deny" and self._typing == "deny":
            self._settle(Answer(allow=False, reason=self._field.value.strip()))
        elif choice == "deny":
            self._type(choice, "Tell the model why, if you like. Enter denies.", "")
        elif rule and action.kind == "command":
            self._type(choice, "Always allow, here, simple commands that start with:", rule)
        elif rule:
            self._settle(Answer(allow=True, always=rule))

    def _type(self, choice: Choice, caption: str, value: str) -> None:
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
        else:
            self._caption.update("That must be the first words of this command:")

    def action_back(self) -> None:
        self._typing = None
        self._field.display = False
        self._caption.update(self._choices)
        self.screen.focus_next("Composer")

    def _settle(self, answer: Answer) -> None:
        if not self.answered.done():
            self.answered.set_result(answer)
