"""The one main screen: it composes the parts and routes their messages."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Static

from tui_agent.agent.queue import MessageQueue, packed
from tui_agent.agent.settings import Settings
from tui_agent.errors import TuiAgentError
from tui_agent.printable import printable
from tui_agent.ui.canvas.direct import DirectPainter
from tui_agent.ui.canvas.key_hints import KeyHints
from tui_agent.ui.frames import Frames
from tui_agent.ui.input.completions import Completions
from tui_agent.ui.input.composer import Composer
from tui_agent.ui.input.queue_view import QueueView
from tui_agent.ui.input.submission import Submissions
from tui_agent.ui.keys import FINDING_KEYS, MAIN_KEYS, QUESTION_KEYS
from tui_agent.ui.opening import Opening
from tui_agent.ui.panes import Panes
from tui_agent.ui.status import StatusLine
from tui_agent.ui.transcript.blocks import FactsBlock, NoticeBlock
from tui_agent.ui.transcript.view import Transcript
from tui_agent.ui.window import Window

if TYPE_CHECKING:
    from tui_agent.agent.policy import Answer, Question
    from tui_agent.ui.input.question import Decision, QuestionPanel
    from tui_agent.ui.review.bisect import BisectPanel

_DOUBLE_PRESS_SECONDS = 1.0
_QUEUE_SECONDS = 0.05  # a message that is delivered at once never flashes up as queued
NO_MODEL = (
    "No model is set yet.\n"
    "  /setup  connects one: OpenAI, OpenRouter, Ollama, or any server like them\n"
    "  /demo   is a two-minute tour with a scripted model, and needs no key\n"
    "Or start with TUI_AGENT_MODEL, OPENAI_API_KEY and OPENAI_BASE_URL set."
)


class Engine(Protocol):
    """What is behind the screen, once that has loaded."""

    @property
    def busy(self) -> bool: ...

    def interrupt(self) -> None: ...

    def accept_plan(self) -> None: ...

    def close_browser(self) -> bool: ...

    def keep_unsent(self, text: str) -> None: ...

    async def run_command(self, line: str) -> None: ...


class _Box(Widget):
    BLANK = True  # as for `Panes`: Textual would style it again for every key


class MainScreen(Screen[None]):
    BLANK = True  # as for `Panes`
    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [*QUESTION_KEYS, *FINDING_KEYS, *MAIN_KEYS]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (16, "-tall")]  # noqa: RUF012

    def __init__(self, opening: Opening, window: Window, write: Callable[[str], None]) -> None:
        super().__init__()
        self.window = window
        self.direct_painter = None if self.app.is_headless else DirectPainter(self, write)
        self.welcome = FactsBlock()  # filled in behind the first paint
        self.queue = MessageQueue()
        self.transcript = Transcript()
        self.panes = Panes(self.transcript)
        self.completions = Completions()
        self._submissions = Submissions(self._send, self._run_command, self.run_worker)
        self.composer = Composer(self.completions, self._submissions.submit)
        self.status = StatusLine()
        self.engine: Engine | None = None
        self.remapped: dict[str, str] = {}  # keys by binding id
        self._finding_actions: Mapping[str, Callable[[], object]] = {}  # what a bisect offers now
        self._opening = opening
        self._queue_view = QueueView()
        self._question: QuestionPanel | None = None
        self._has_plan = False
        self._has_engine = asyncio.Event()
        self._last_escape = -_DOUBLE_PRESS_SECONDS

    def compose(self) -> ComposeResult:
        yield self.panes
        yield self._queue_view
        yield self.completions
        with _Box(id="bottom"):
            yield self.status
            yield _Box(Static("›", id="prompt-mark"), self.composer, id="input")
            yield KeyHints()

    def on_mount(self) -> None:
        if self.direct_painter:
            self.direct_painter.start()
        settings = self._opening.settings
        self.show_settings(settings)
        self.status.set(folder=self._opening.workspace.working_dir.name or "/")
        self.transcript.add(self.welcome)
        queue_changes: Frames[None] = Frames(lambda _: self._show_queue(), _QUEUE_SECONDS)
        self.queue.subscribe(lambda: queue_changes.put(None))
        if not settings.model:
            self.say(NO_MODEL)

    @property
    def focus_chain(self) -> list[Widget]:
        """From the input, Tab reaches a question and the queue before the panes."""
        return sorted(
            super().focus_chain,
            key=lambda each: (self.panes not in each.ancestors, each is not self.composer),
        )

    def join(self, engine: Engine) -> None:
        self.engine = engine
        self._has_engine.set()
        self._show_queue()

    def show_settings(self, settings: Settings) -> None:
        self.status.set(
            model=settings.model, effort=settings.effort or "", approve=settings.approve
        )
        self.offer_plan(self._has_plan)

    def show_place(self, branch: str, name: str) -> None:
        self.status.set(branch=branch, name=name)
        self.window.set_name(name or self.status.status.folder)

    def offer_plan(self, is_proposed: bool) -> None:
        """Only in plan mode is a reply a plan."""
        has_plan = is_proposed and self.status.status.approve == "plan"
        if has_plan != self._has_plan:
            self._has_plan = has_plan
            self.refresh_bindings()

    def action_accept_plan(self) -> None:
        assert self.engine is not None
        self.offer_plan(False)
        self.engine.accept_plan()
        self.transcript.scroll_to_end()

    def offer_as_text(self, line: str) -> None:
        self.composer.fill(line)
        self._submissions.offer_as_text(line)

    def say(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self.transcript.add(NoticeBlock(text, level))
        self.transcript.scroll_to_end()
        if self.panes.covered:
            severity: SeverityLevel = "information" if level == "info" else level
            self.app.clear_notifications()
            self.notify(printable(text), severity=severity, markup=False)

    def unsent(self, *, with_draft: bool = True) -> str:
        texts = [*(each.as_typed for each in self.queue.waiting), *self._submissions.unsent]
        texts += [self.composer.message] if with_draft else []
        return packed([*self.composer.aside, *texts])

    def _show_queue(self) -> None:
        if not self.is_running:
            return
        waiting, aside = self.queue.waiting, self.composer.aside
        self.composer.has_queued = bool(waiting or aside)
        if not self.composer.has_queued and self._queue_view.has_focus:
            self.composer.focus()
        self._queue_view.show(waiting, aside)
        if self.engine:
            # A draft saved now would be stale by the next key, and come back cut short.
            self.engine.keep_unsent(self.unsent(with_draft=self.composer.holds_returned_text))

    def return_queue_to_input(self) -> None:
        if waiting := self.queue.clear():
            self.composer.give_back([each.as_typed for each in waiting])

    def _send(self, text: str, held: bool) -> None:
        is_command = text.startswith("!")
        if text.rstrip() == "!":
            self.say("Put a shell command after the !, as in: !git status", "warning")
            return
        if not (is_command or self.status.status.model):
            self.composer.give_back([text])
            self.say(NO_MODEL, "warning")
            return
        try:
            message = text.strip()[1:].strip() if is_command else text
            self.queue.put(message, held=held, is_command=is_command)
        except TuiAgentError as error:
            self.composer.give_back([text])
            self.say(str(error), "error")
        self.transcript.scroll_to_end()

    async def _run_command(self, line: str) -> None:
        await self._has_engine.wait()
        assert self.engine is not None
        await self.engine.run_command(line)

    def action_command(self, line: str) -> None:
        self.run_worker(self._run_command(line))

    def action_expand(self) -> None:
        self.transcript.toggle_expanded()

    def action_leave_pane(self) -> None:
        self.composer.focus()

    def on_composer_search_wanted(self) -> None:
        self.action_command("/prompts")

    def on_composer_paged(self, event: Composer.Paged) -> None:
        self.transcript.scroll_pages(event.pages)

    def on_composer_escaped(self) -> None:
        now = time.monotonic()
        if (self.engine and self.engine.close_browser()) or self.interrupt():
            return
        if now - self._last_escape < _DOUBLE_PRESS_SECONDS:
            self._last_escape = -_DOUBLE_PRESS_SECONDS
            self.action_command("/rewind")
        else:
            self._last_escape = now

    def interrupt(self) -> bool:
        """False if there was nothing to interrupt."""
        busy = bool(len(self.queue) or (self.engine and self.engine.busy))
        self.return_queue_to_input()  # first, so that none is delivered behind the interrupt
        if self.engine:
            self.engine.interrupt()
        return busy

    def on_composer_aside_changed(self) -> None:
        self._show_queue()

    def on_composer_queue_wanted(self) -> None:
        for message in self.composer.aside[:1] or self.queue.waiting[-1:]:
            self.post_message(QueueView.Chosen("edit", message))

    def on_queue_view_chosen(self, event: QueueView.Chosen) -> None:
        message = event.message
        if isinstance(message, str):
            if event.intent != "hold" and message in self.composer.aside:
                self.composer.aside.remove(message)
                self._edit_or_drop(event.intent, message)
                self._show_queue()
        elif event.intent == "hold":
            self.queue.edit(message.id, held=not message.held)
        elif self.queue.drop(message.id):
            self._edit_or_drop(event.intent, message.as_typed)
        else:
            self.say("That message has already been delivered.")

    def _edit_or_drop(self, intent: str, typed: str) -> None:
        if intent == "edit":
            self.composer.fill(typed)
            self.composer.focus()
        else:
            self.composer.offer_on_up(typed)
            self.say(f"Dropped from the queue: {typed[:80]}")

    async def ask(self, question: "Question") -> "Answer":
        from tui_agent.ui.input.question import QuestionPanel

        panel = QuestionPanel(question, self.remapped)
        try:
            await self.mount(panel, after=self.panes)
            self._question = panel
            self.status.set(activity="waiting for your answer")
            self.refresh_bindings()
            self.window.asks()
            return await panel.answered
        finally:
            self._question = None
            if self.is_running:
                if panel.has_focus_within:
                    self.set_focus(self.composer)
                panel.remove()
                activity = "working" if self.status.status.activity else ""
                self.status.set(activity=activity)
                self.window.set_state(activity)
                self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "answer":
            return bool(self._question and parameters[0] in self._question.offered)
        if action == "finding":
            return parameters[0] in self._finding_actions
        if action == "accept_plan":
            return self._has_plan
        return not self.composer.has_focus if action == "leave_pane" else True

    def on_bisect_panel_offered(self, event: "BisectPanel.Offered") -> None:
        self._finding_actions = event.actions
        self.refresh_bindings()

    def action_finding(self, name: str) -> None:
        self._finding_actions[name]()

    def action_answer(self, choice: "Decision") -> None:
        if self._question:
            self._question.choose(choice)
