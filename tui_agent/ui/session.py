"""The agent as the screen sees it. Imported only after the first paint."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Literal

from tui_agent.agent import events
from tui_agent.agent.policy import Answer, Question
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.conversation import adopt_unsent, recent_prompts, save_unsent
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.undo.plan import Outcome
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Model, ModelError
from tui_agent.session.replay import replay
from tui_agent.session.runner import Runner
from tui_agent.session.session import Agent
from tui_agent.ui import feed
from tui_agent.ui.commands.registry import suggest_commands
from tui_agent.ui.feed import Busy, Feed
from tui_agent.ui.frames import Frames
from tui_agent.ui.input.completions import MOST_SHOWN, Suggestion
from tui_agent.ui.opening import Opening
from tui_agent.ui.timeline.browser import Review
from tui_agent.ui.transcript.blocks import Block
from tui_agent.ui.transcript.builder import blocks_of
from tui_agent.ui.transcript.view import warm_up
from tui_agent.workspace.listing import FileFinder

if TYPE_CHECKING:
    from tui_agent.ui.main_screen import MainScreen

_MOST_REMARKS = 12
_TOUCH_SECONDS = 0.2


class Session:
    """Made on a worker thread; `attach` then joins it to the screen."""

    def __init__(self, screen: "MainScreen", opening: Opening, model: Model | None = None) -> None:
        self.screen = screen
        self.is_demo = opening.demo
        self.agent = Agent(
            opening.workspace,
            settings=opening.settings,
            model=model,
            approver=self._approve,
            queue=screen.queue,
        )
        self.on_taken_back: Callable[[Outcome], None] = lambda outcome: None
        self._finder = FileFinder(opening.workspace)
        self._saver = concurrent.futures.ThreadPoolExecutor(1)  # one thread keeps saves in order
        self._runner: Runner | None = None
        self._last_take_back: int | None = None
        self._pauses = 0
        self._is_looking_outside = False
        try:
            if opening.latest or opening.resume:
                self.agent.resume(opening.resume)
            self._saved = adopt_unsent(self.agent.store)
            self._earlier_prompts = recent_prompts(self.agent.store)
        except BaseException:
            self.agent.close()
            raise

    async def attach(self) -> None:
        screen, agent = self.screen, self.agent
        self._loop = asyncio.get_running_loop()
        self.review = Review(screen.panes, self)
        self._feed = Feed(screen, agent, self.review)
        self._frames = Frames(self._draw)
        agent.subscribe(self._report)
        agent.on_touch = Frames(self._files_touched, _TOUCH_SECONDS).put
        screen.completions.source = self._suggest
        screen.composer.earlier_prompts[:0] = self._earlier_prompts
        if self._saved:
            screen.composer.fill(self._saved)
        await self.review.mount()
        if agent.branch.entries:
            await self.show_conversation()
        self._runner = Runner(
            agent.queue,
            lambda stop: agent.run(interrupt=stop),
            lambda busy: self._report(Busy(busy)),
            self._report_failure,
        )

    def warm_up(self) -> None:
        """On a worker thread: what a first turn needs, most urgent first."""
        if isinstance(self.agent.model, RemoteModel):
            self.agent.model.warm_up()
        self.agent.start_background_work()
        warm_up()

    def close(self, unsent: str) -> None:
        """After the screen has gone. It blocks until commands and jobs have ended."""
        if self._runner:
            self._runner.close()
        self._saver.shutdown()
        with contextlib.suppress(TuiAgentError):
            save_unsent(self.agent.store, self.agent.secrecy.clean(unsent))
        self.agent.close()

    def keep_unsent(self, text: str) -> None:
        if text != self._saved:
            self._saved = text
            self._saver.submit(save_unsent, self.agent.store, self.agent.secrecy.clean(text))

    @property
    def runner(self) -> Runner:
        assert self._runner is not None
        return self._runner

    @property
    def busy(self) -> bool:
        return self.runner.busy

    def _report(self, event: events.Event) -> None:
        if isinstance(event, events.ConversationMoved):
            event = feed.moved(self.agent)
        self._frames.put(event, urgent=isinstance(event, Busy) and not event.busy)

    def _report_failure(self, error: Exception) -> None:
        text = str(error) if isinstance(error, TuiAgentError | OSError) else repr(error)
        kept = (
            " Your message is kept: /retry sends it again." if isinstance(error, ModelError) else ""
        )
        self._report(events.Notice(self.agent.secrecy.clean(text) + kept, "error"))

    def _draw(self, batch: list[events.Event]) -> None:
        if self.screen.is_running:
            self._feed.draw(batch)

    def _files_touched(self, paths: list[str]) -> None:
        self.review.files_touched(paths)
        self.look_for_outside_undo()

    def look_for_outside_undo(self) -> None:
        """Nothing polls: changed files or a return to the terminal prompt this look."""
        if self._is_at_rest and not self._is_looking_outside:
            self._is_looking_outside = True
            self.screen.run_worker(self._look_outside())

    @property
    def _is_at_rest(self) -> bool:
        return bool(self._runner and self.screen.is_running and not (self.busy or self._pauses))

    async def _look_outside(self) -> None:
        has_moved, take_back = await asyncio.to_thread(feed.look, self.agent)
        self._is_looking_outside = False
        if take_back not in (None, self._last_take_back):
            self._last_take_back = take_back
            self.review.reload()
        if has_moved and self._is_at_rest:
            self.runner.do(self._follow_head)

    def _follow_head(self, _: Interrupt) -> None:
        if self.agent.follow_head():
            self._report(events.ConversationMoved())
            self.agent.measure_context()

    def _suggest(self, word: str) -> list[Suggestion]:
        if word.startswith("/"):
            return suggest_commands(word)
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
            return await self.screen.ask(question, ring=self.agent.settings.bell)

        future = asyncio.run_coroutine_threadsafe(ask(), self._loop)
        try:
            with interrupt.waking(future.cancel):
                return future.result()
        except concurrent.futures.CancelledError:
            raise Interrupted from None

    async def show_conversation(self) -> None:
        """Call while the agent is idle."""

        def load() -> list[Block]:
            self.agent.follow_head()
            self.agent.measure_context()
            return blocks_of(self.agent.store, replay(self.agent.branch))

        blocks = await asyncio.to_thread(load)
        self._frames.flush()
        self.screen.transcript.replace_all(blocks)
        self.review.reload()

    @property
    def undo(self) -> UndoManager:
        return self.agent.undo

    @contextlib.asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        was_idle = self.runner.pause()
        self._pauses += 1
        try:
            if not was_idle:
                self.screen.return_queue_to_input()
                await asyncio.to_thread(self.runner.wait_until_idle)
            self._frames.flush()
            yield
        finally:
            self._pauses -= 1
            self.runner.resume()

    async def taken_back(self, outcome: Outcome, *, restore_prompt: bool) -> None:
        if outcome.plan.moves_conversation:
            await self.show_conversation()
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
        self.screen.say(self.agent.secrecy.clean(text), level)

    def focus_input(self) -> None:
        self.screen.composer.focus()
