"""What joins a session to the screen. Imported only after the first paint."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable
from typing import Literal

from tui_agent.agent import events
from tui_agent.agent.policy import Answer, Question
from tui_agent.agent.queue import unpacked
from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Outcome,
    UndoManager,
    UsageTotal,
    adopt_unsent,
    recent_prompts,
    save_unsent,
)
from tui_agent.interrupt import Interrupt, wait_on
from tui_agent.model.types import Model
from tui_agent.session.project import Project
from tui_agent.session.replay import replay
from tui_agent.session.session import Busy, QueueReturned, Reloaded, Session, SettingsChanged
from tui_agent.session.take_back import Decider, TakeBack
from tui_agent.ui.browser import Browser
from tui_agent.ui.commands import SlashCommands
from tui_agent.ui.feed import Feed, Replayed, Spent
from tui_agent.ui.frames import Frames
from tui_agent.ui.input.completions import MOST_SHOWN, Suggestion
from tui_agent.ui.main_screen import MainScreen
from tui_agent.ui.opening import Opening
from tui_agent.ui.transcript.builder import Asking, blocks_of
from tui_agent.ui.transcript.view import warm_up
from tui_agent.ui.welcome import branch_of, facts_of
from tui_agent.workspace.listing import FileFinder

_GO_AHEAD = "Go ahead with the plan."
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
        self._orienting = asyncio.Lock()  # so that older facts never replace newer ones
        self.resumable: int | None = None  # once closed: the conversation, if it has a turn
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
        self._context = contextvars.copy_context()  # without which a widget's timer finds no app
        self.browser = Browser(screen.panes, self)
        self._feed = Feed(screen, session, self.browser)
        self._frames = Frames(self._draw)
        self._commands = SlashCommands(screen, session, self.browser, self.say, self._is_demo)
        session.subscribe(self._report)
        session.project.on_touch = Frames(self._files_touched, _TOUCH_SECONDS).put
        screen.completions.source = self._suggest
        screen.composer.earlier_prompts[:0] = self._earlier_prompts
        if self._saved:
            screen.composer.give_back(unpacked(self._saved))
        await self.browser.mount()
        await asyncio.to_thread(session.start)
        self._frames.flush()
        self._follow_place()

    def warm_up(self) -> None:
        """On a worker thread."""
        self.session.warm_up()
        warm_up()

    async def orient(self) -> None:
        """Fill in the welcome, unless the conversation has taken its place."""
        screen, sandbox = self.screen, self.session.policy.sandbox
        async with self._orienting:
            with contextlib.suppress(TuiAgentError, OSError):
                screen.status.set(has_sandbox=await asyncio.to_thread(lambda: not sandbox.problem))
                if screen.welcome in screen.transcript.blocks[:1]:
                    screen.welcome.facts = await asyncio.to_thread(facts_of, self.session)
                    screen.transcript.changed(screen.welcome)

    def _follow_place(self) -> None:
        def look() -> tuple[str, str]:
            return branch_of(self.session.workspace), self.session.conversation.name or ""

        async def follow() -> None:
            with contextlib.suppress(TuiAgentError, OSError):
                self.screen.show_place(*await asyncio.to_thread(look))

        self.screen.run_worker(follow, group="place", exclusive=True)  # type: ignore[arg-type]

    def close(self, unsent: str) -> None:
        """After the screen has gone. It blocks until commands and jobs have ended."""
        with self._opened:
            self.session.close()
            self._saver.shutdown()
            with contextlib.suppress(TuiAgentError):
                save_unsent(self.session.store, self.session.secrecy.clean(unsent))
                if self.session.conversation.newest_turn:
                    self.resumable = self.session.conversation.id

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
        self._follow_place()

    def accept_plan(self) -> None:
        self.session.set_mode(self.session.policy.before_plan)
        self.session.queue.put(_GO_AHEAD)

    def _report(self, event: events.Event) -> None:
        urgent = isinstance(event, QueueReturned) or (isinstance(event, Busy) and not event.busy)
        if isinstance(event, Reloaded | events.UsageCounted):
            usage = self.session.conversation.usage
            in_turn = usage(event.turn) if isinstance(event, events.UsageCounted) else UsageTotal()
            self._frames.put(Spent(usage(), in_turn))
        if isinstance(event, Reloaded):
            event = Replayed(blocks_of(self.session.store, replay(self.session.branch)))
        self._frames.put(event, urgent=urgent or isinstance(event, Replayed))

    def _draw(self, batch: list[events.Event]) -> None:
        if not self.screen.is_running:
            return
        self._feed.draw(batch)
        kinds = set(map(type, batch))
        if kinds & {Replayed, SettingsChanged}:
            self.screen.run_worker(self.orient)  # type: ignore[arg-type]
        if events.CallFinished in kinds:  # a command may have switched the branch
            self._follow_place()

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
        self._follow_place()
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
            return await self.screen.ask(question)

        self._frames.put(Asking(question.call, waits=True))
        try:
            return self._context.copy().run(wait_on, self._loop, ask(), interrupt)
        finally:
            self._frames.put(Asking(question.call, waits=False))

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
