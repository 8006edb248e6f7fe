"""What joins a session to the screen. Imported only after the first paint."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable
from typing import Literal

from tui_agent.agent import events
from tui_agent.agent.policy import Answer, Question
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.conversation import adopt_unsent, recent_prompts, save_unsent
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Outcome
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import Model
from tui_agent.session.project import Project
from tui_agent.session.replay import replay
from tui_agent.session.session import Busy, QueueReturned, Reloaded, Session
from tui_agent.session.take_back import Decider, TakeBack
from tui_agent.ui.commands import SlashCommands
from tui_agent.ui.feed import Feed, Shown
from tui_agent.ui.frames import Frames, wait_on
from tui_agent.ui.input.completions import MOST_SHOWN, Suggestion
from tui_agent.ui.main_screen import MainScreen
from tui_agent.ui.opening import Opening
from tui_agent.ui.timeline.browser import Browser
from tui_agent.ui.transcript.builder import blocks_of
from tui_agent.ui.transcript.view import warm_up
from tui_agent.workspace.listing import FileFinder

_MOST_REMARKS = 12
_TOUCH_SECONDS = 0.2


class Driver:
    """Made on a worker thread; `attach` then joins it to the screen."""

    def __init__(self, screen: MainScreen, opening: Opening, model: Model | None = None) -> None:
        self.screen = screen
        self.on_taken_back: Callable[[Outcome], None] = lambda outcome: None
        self._is_demo = opening.demo
        self._finder = FileFinder(opening.workspace)
        self._saver = concurrent.futures.ThreadPoolExecutor(1)  # one thread keeps saves in order
        self._last_take_back: int | None = None
        self._is_looking_outside = False
        with contextlib.ExitStack() as opened:
            project = opened.enter_context(Project(opening.workspace, opening.settings))
            self.session = Session(project, model=model, approver=self._approve, queue=screen.queue)
            opened.callback(self.session.close)
            if opening.latest or opening.resume:
                self.session.resume(opening.resume)
            self._saved = adopt_unsent(project.store)
            self._earlier_prompts = recent_prompts(project.store)
            self._opened = opened.pop_all()

    async def attach(self) -> None:
        screen, session = self.screen, self.session
        self._loop = asyncio.get_running_loop()
        self.browser = Browser(screen.panes, self)
        self._feed = Feed(screen, session, self.browser)
        self._frames = Frames(self._draw)
        self._commands = SlashCommands(screen, session, self.browser, self.say, self._is_demo)
        session.subscribe(self._report)
        session.project.on_touch = Frames(self._files_touched, _TOUCH_SECONDS).put
        screen.completions.source = self._suggest
        screen.composer.earlier_prompts[:0] = self._earlier_prompts
        if self._saved:
            screen.composer.fill(self._saved)
        await self.browser.mount()
        await asyncio.to_thread(session.start)
        self._frames.flush()

    def warm_up(self) -> None:
        """On a worker thread."""
        self.session.warm_up()
        warm_up()

    def close(self, unsent: str) -> None:
        """After the screen has gone. It blocks until commands and jobs have ended."""
        with self._opened:
            self.session.close()
            self._saver.shutdown()
            with contextlib.suppress(TuiAgentError):
                save_unsent(self.session.store, self.session.secrecy.clean(unsent))

    def keep_unsent(self, text: str) -> None:
        if text != self._saved:
            self._saved = text
            self._saver.submit(save_unsent, self.session.store, self.session.secrecy.clean(text))

    @property
    def busy(self) -> bool:
        return self.session.busy

    def interrupt(self) -> None:
        self.session.interrupt()

    def close_browser(self) -> bool:
        """False if it was not open."""
        if was_open := self.browser.is_open:
            self.browser.close()
        return was_open

    async def run_command(self, line: str) -> None:
        await self._commands.run(line)

    def _report(self, event: events.Event) -> None:
        urgent = isinstance(event, QueueReturned) or (isinstance(event, Busy) and not event.busy)
        if isinstance(event, Reloaded):
            event = Shown(blocks_of(self.session.store, replay(self.session.branch)))
        self._frames.put(event, urgent=urgent or isinstance(event, Shown))

    def _draw(self, batch: list[events.Event]) -> None:
        if self.screen.is_running:
            self._feed.draw(batch)

    def _files_touched(self, paths: list[str]) -> None:
        self.browser.files_touched(paths)
        self.look_for_outside_undo()

    def look_for_outside_undo(self) -> None:
        """Nothing polls: changed files or a return to the terminal prompt this look."""
        if self.screen.is_running and not (self.busy or self._is_looking_outside):
            self._is_looking_outside = True
            self.screen.run_worker(self._look_outside())

    async def _look_outside(self) -> None:
        take_back = await asyncio.to_thread(self.session.look_for_outside_undo)
        self._is_looking_outside = False
        if take_back not in (None, self._last_take_back):
            self._last_take_back = take_back
            self.browser.reload()

    def _suggest(self, word: str) -> list[Suggestion]:
        if word.startswith("/"):
            return self._commands.suggest(word)
        try:
            paths = self._finder.find(word[1:], MOST_SHOWN)
        except OSError:
            return []
        return [
            Suggestion(f'@"{path}"' if " " in path else f"@{path}")
            for path in paths
            if path.isprintable()
        ]

    def _approve(self, question: Question, interrupt: Interrupt) -> Answer:
        """On the agent's thread."""

        async def ask() -> Answer:
            self._frames.flush()
            return await self.screen.ask(question, ring=self.session.settings.bell)

        return wait_on(self._loop, ask(), interrupt)

    @property
    def undo(self) -> UndoManager:
        return self.session.undo

    def take_back(self, wish: TakeBack, decider: Decider) -> Outcome:
        return self.session.take_back(wish, decider)

    def taken_back(self, outcome: Outcome, *, restore_prompt: bool) -> None:
        remarks = outcome.remarks
        if len(remarks) > _MOST_REMARKS:
            remarks[_MOST_REMARKS:] = [f"And {len(remarks) - _MOST_REMARKS:,} more."]
        level: Literal["info", "warning"] = "info" if outcome.did_something else "warning"
        self.say("\n".join([outcome.summary, *remarks]), level)
        if restore_prompt:
            self.screen.composer.fill(outcome.plan.prompt)
        elif outcome.plan.prompt:
            self.screen.composer.offer_on_up(outcome.plan.prompt)
        self.on_taken_back(outcome)

    def say(self, text: str, level: Literal["info", "warning", "error"] = "info") -> None:
        self._frames.flush()
        self.screen.say(self.session.secrecy.clean(text), level)

    def focus_input(self) -> None:
        self.screen.composer.focus()
