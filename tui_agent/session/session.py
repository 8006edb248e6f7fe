"""An agent in one workspace: its conversation, tools, queue and events."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from tui_agent.agent import events
from tui_agent.agent.asking import Asker
from tui_agent.agent.branch import Branch, Prompt, Reply
from tui_agent.agent.calls import CallRunner
from tui_agent.agent.changes import ChangeNotes
from tui_agent.agent.events import Listeners
from tui_agent.agent.policy import Approvals, Approver
from tui_agent.agent.prompt import system_prompt
from tui_agent.agent.queue import MessageQueue
from tui_agent.agent.secrecy import Secrecy
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL, Settings, load_settings
from tui_agent.agent.turn import TurnLoop
from tui_agent.errors import TuiAgentError
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.observe.opening import open_store
from tui_agent.history.observe.recorder import Coverage, Recorder
from tui_agent.history.store.database import StoreError
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.write.recovery import take_reports
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Model
from tui_agent.session import runner
from tui_agent.session.servers import McpServers
from tui_agent.tools.base import Tool, ToolRegistry
from tui_agent.tools.builtin import register_builtin_tools
from tui_agent.workspace.paths import StrPath, Workspace


@dataclass(frozen=True, slots=True)
class RunResult:
    text: str  # the model's last reply
    turns: tuple[int, ...]
    interrupted: bool = False


class Agent:
    """Work happens on the thread that calls `run`. `queue` and `interrupt` suit any thread."""

    def __init__(
        self,
        project_root: StrPath | Workspace = ".",
        *,
        settings: Settings | None = None,
        model: Model | str | None = None,
        tools: Iterable[Tool] = (),
        approver: Approver | None = None,
        queue: MessageQueue | None = None,
    ) -> None:
        self.workspace = (
            project_root if isinstance(project_root, Workspace) else Workspace(project_root)
        )
        self.settings = settings or load_settings()
        if isinstance(model, str):
            self.settings, model = replace(self.settings, model=model), None
        self.queue = MessageQueue() if queue is None else queue
        self.secrecy = Secrecy()
        self.on_touch: Callable[[str], None] = lambda path: None  # from the watcher's thread
        self._working = threading.Lock()
        self._interrupt = Interrupt()
        self._listeners = Listeners(on_failure=self.interrupt)
        self._emit = self._listeners.emit
        self._system = functools.cache(lambda: self.secrecy.clean(system_prompt(self.workspace)))
        self._asker: Asker | None = None
        self.store = open_store(self.workspace, self.settings.budgets)
        try:
            self._set_up_tools(tools, approver)
            self.use_model(self.settings, model)
            self._enter(Conversation.start(self.store))
        except BaseException:
            self.store.close()
            raise

    def _set_up_tools(self, own_tools: Iterable[Tool], approver: Approver | None) -> None:
        def report(now: Coverage) -> None:
            self._emit(events.CoverageChanged(now.progress, now.problem, now.files_left_out))

        store, settings = self.store, self.settings
        self.registry = ToolRegistry(store)
        self.jobs = register_builtin_tools(self.registry, self.workspace, self.secrecy.environment)
        for tool in own_tools:
            self.registry.register_tool(tool.join(self.workspace))
        self.servers = McpServers(settings.mcp, self.workspace, self.registry, self._emit)
        self.approvals = Approvals(settings.approve, store.folder / "allowed.json", approver)
        self.recorder = Recorder(store, settings.budgets, report, lambda path: self.on_touch(path))
        self._calls = CallRunner(
            store, self.registry, self.recorder, self.approvals, self.secrecy, self._emit
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the running turn, background jobs and MCP servers."""
        self.interrupt()
        with self._working:
            self.jobs.close()
            self.servers.close()
            self.recorder.close()
            if isinstance(self.model, RemoteModel):
                self.model.close()
            self.store.close()

    def subscribe(self, listener: events.Listener) -> Callable[[], None]:
        """`listener` runs on the working threads, so keep it quick. Returns how to stop."""
        return self._listeners.add(listener)

    @property
    def model(self) -> Model | None:
        return self._asker.model if self._asker else None

    def use_model(self, settings: Settings, model: Model | None = None) -> None:
        """Takes effect with the next turn."""
        self.settings = settings
        self.secrecy.guard(settings)
        if model is None and settings.model:
            model = RemoteModel(settings.endpoint())
        if model is None:
            self._asker = None
            return
        self._asker = Asker(
            model=model,
            settings=settings,
            system=self._system,
            tools=self._calls.specs,
            secrecy=self.secrecy,
            emit=self._emit,
            on_compacted=self._restore_sightings,
        )

    def new_conversation(self) -> None:
        with self._exclusively():
            self._enter(Conversation.start(self.store), leaving=self.conversation)

    def resume(self, conversation_id: int | None = None) -> None:
        """Go on with a stored conversation: by default the workspace's latest."""
        with self._exclusively():
            conversation = Conversation.latest(self.store)
            if conversation_id is not None:
                conversation = Conversation(self.store, conversation_id)
            if conversation is None:
                raise TuiAgentError("There is no conversation to continue in this workspace.")
            conversation.claim()
            self._enter(conversation, leaving=self.conversation)

    def _enter(self, conversation: Conversation, leaving: Conversation | None = None) -> None:
        branch = Branch(conversation)
        branch.follow_head()
        self.conversation, self.branch, self.undo = conversation, branch, UndoManager(conversation)
        self._restore_sightings()
        self._changes = ChangeNotes(self.workspace, self.registry, self.recorder)
        if leaving and leaving != conversation:
            leaving.release()

    def _restore_sightings(self) -> None:
        self.registry.memory(self.workspace).restore(self.branch.sightings())

    def follow_head(self) -> bool:
        """Catch up with undos. True if the conversation has moved."""
        if moved := self.branch.follow_head():
            self._restore_sightings()
            self._changes = ChangeNotes(self.workspace, self.registry, self.recorder)
        return moved

    def measure_context(self) -> None:
        if self._asker:
            self._emit(events.ContextMeasured(self._asker.tokens(self.branch), None))

    def start_background_work(self) -> None:
        """The baseline and MCP servers. The first turn starts them if nothing has."""
        for report in take_reports(self.store):
            self._emit(events.Notice(report, "warning"))
        self.recorder.start()
        self.servers.start()

    def interrupt(self) -> None:
        """Stop the running turn, leaving a valid history. Waiting messages stay in the queue."""
        self._interrupt.set()

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        if not self._working.acquire(blocking=False):
            raise TuiAgentError("The agent is already working. Put messages in its queue.")
        try:
            yield
        finally:
            self._working.release()

    @contextlib.contextmanager
    def _busy(self, interrupt: Interrupt | None) -> Iterator[Interrupt]:
        with self._exclusively():
            self._interrupt = interrupt or Interrupt()
            self.conversation.set_busy(True)
            try:
                if self.follow_head():
                    self._emit(events.ConversationMoved())
                yield self._interrupt
            except (StoreError, KeyboardInterrupt):
                # Either can strike between memory and the store, and the store is right.
                self.branch.follow_head()
                self._restore_sightings()
                raise
            finally:
                self.conversation.set_busy(False)
                self._listeners.raise_failure()

    def run(self, prompt: str | None = None, interrupt: Interrupt | None = None) -> RunResult:
        """Work until `prompt` and everything queued is answered. Raises `TuiAgentError`."""
        with self._busy(interrupt) as stop:
            if prompt is not None:
                self.queue.put(prompt)
            return self._run_turns(stop)

    async def arun(self, prompt: str | None = None) -> RunResult:
        """`run` on another thread. Cancelling it interrupts the turn."""
        interrupt = Interrupt()
        running = asyncio.ensure_future(asyncio.to_thread(self.run, prompt, interrupt))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            interrupt.set()
            await asyncio.wait([running])
            raise

    def stream(self, prompt: str | None = None) -> Generator[events.Event, None, None]:
        """`run` on another thread, as its events. Closing it interrupts the turn."""
        return runner.events_of(functools.partial(self.run, prompt), self.subscribe)

    def astream(self, prompt: str | None = None) -> AsyncGenerator[events.Event, None]:
        return runner.async_events_of(functools.partial(self.arun, prompt), self.subscribe)

    def retry(self, interrupt: Interrupt | None = None) -> RunResult:
        """Go on with a turn that failed or was interrupted before the model's last word."""
        with self._busy(interrupt) as stop:
            turn = self.conversation.head_turn
            last = next(
                (e for e in reversed(self.branch.entries) if isinstance(e, Prompt | Reply)), None
            )
            answered = last is None or (isinstance(last, Reply) and not last.message.calls)
            if answered or turn is None or turn != self.conversation.newest_turn:
                raise TuiAgentError("Nothing is waiting for the model's answer.")
            return self._run_turns(stop, resuming=turn)

    def _run_turns(self, interrupt: Interrupt, resuming: int = 0) -> RunResult:
        loops: list[TurnLoop] = []
        with contextlib.suppress(Interrupted):
            self.start_background_work()
            self.servers.wait_until_ready(interrupt)
            while resuming or len(self.queue):
                loop = TurnLoop(
                    branch=self.branch,
                    queue=self.queue,
                    asker=self._asker,
                    calls=self._calls,
                    changes=self._changes,
                    secrecy=self.secrecy,
                    emit=self._emit,
                    interrupt=interrupt,
                )
                loops.append(loop)
                loop.run(resuming=resuming)
                resuming = 0
        turns = tuple(loop.number for loop in loops if loop.number)
        return RunResult(loops[-1].text if loops else "", turns, interrupt.is_set)

    def compact(self, interrupt: Interrupt | None = None) -> None:
        """Replace, for the model, all but the latest messages with a summary."""
        with self._busy(interrupt) as stop, contextlib.suppress(Interrupted):
            if self._asker is None:
                raise TuiAgentError(HOW_TO_SET_A_MODEL)
            turn = self.conversation.head_turn
            if turn is None or not self._asker.compact(self.branch, turn, stop, keep=0):
                raise TuiAgentError("There is nothing to compact.")
            self._emit(events.ContextMeasured(self._asker.tokens(self.branch), self._asker.window))
