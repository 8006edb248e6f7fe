"""One conversation at a time, as any front end drives it."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from tui_agent.agent import events
from tui_agent.agent.agent import Agent, Run, RunResult
from tui_agent.agent.asking import Asker
from tui_agent.agent.branch import Branch
from tui_agent.agent.calls import Toolkit
from tui_agent.agent.hooks import Hooks
from tui_agent.agent.policy import Approver, Policy
from tui_agent.agent.queue import MessageQueue, QueuedMessage
from tui_agent.agent.settings import HOW_TO_SET_A_MODEL, ApprovalMode, Settings
from tui_agent.errors import TuiAgentError
from tui_agent.history import Conversation, Outcome, StoreError, UndoManager
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Model, ModelError
from tui_agent.session.project import Project
from tui_agent.session.runner import Runner, Work
from tui_agent.session.take_back import Decider, TakeBack, carry_out
from tui_agent.tools.base import Tool, ToolRegistry
from tui_agent.tools.builtin import register_builtin_tools
from tui_agent.tools.task import TaskTool

# These four are told only once `start` has been called, in order with the agent's own events.


class Busy(events.Event, frozen=True):
    busy: bool


class Reloaded(events.Event, frozen=True):
    """Another branch is current. It holds still while the listeners run, so replay it then."""


class QueueReturned(events.Event, frozen=True):
    """These were waiting when the turn was stopped, and are the user's again."""

    messages: tuple[QueuedMessage, ...]


class SettingsChanged(events.Event, frozen=True):
    """The model, its effort or the approval mode."""


class Session:
    """Work happens on the thread that calls `run` or, after `start`, on one of its own whenever
    the queue has something. `queue` and `interrupt` suit any thread."""

    def __init__(
        self,
        project: Project,
        *,
        model: Model | None = None,
        tools: Iterable[Tool] = (),
        approver: Approver | None = None,
        queue: MessageQueue | None = None,
        allowed: Sequence[str] = (),
        max_rounds: int | None = None,
    ) -> None:
        self.project, self.workspace, self.store = project, project.workspace, project.store
        self.secrecy, self.settings = project.secrecy, project.settings
        self.queue = MessageQueue() if queue is None else queue
        self.policy = Policy(self.store, project.recorder, self.settings.approve, approver, allowed)
        self.registry = ToolRegistry(self.store)
        self.jobs = register_builtin_tools(
            self.registry, self.workspace, self.secrecy.environment, self.policy.sandbox.real_path
        )
        task = TaskTool(self.workspace, lambda prompt, call: self._agent.delegate(prompt, call))
        for tool in (task, *(each.join(self.workspace) for each in tools)):
            self.registry.register_tool(tool)
        self._kit = Toolkit(
            store=self.store,
            registry=self.registry,
            recorder=project.recorder,
            policy=self.policy,
            hooks=Hooks(self.settings.hooks, self.workspace),
            secrecy=self.secrecy,
        )
        self._max_rounds = max_rounds
        self._served: set[str] = set()
        self._working = threading.Lock()
        self._interrupt: Interrupt | None = None  # of the work that is running
        self._runner: Runner | None = None
        self._listeners = events.Listeners(on_failure=self.interrupt)
        self._emit = self._listeners.emit
        self._asker: Asker | None = None
        self._replaced: list[RemoteModel] = []
        self.use_model(self.settings, model)
        self._enter(Conversation.start(self.store))
        project.listeners.append(self._emit)

    def close(self) -> None:
        """Ends the running turn and background jobs."""
        self.interrupt()
        if self._runner:
            self._runner.close()
        with self._working:
            if self._emit not in self.project.listeners:
                return
            self.project.listeners.remove(self._emit)
            self.jobs.close()
            self.policy.close()
            self._close_replaced_models()
            if isinstance(self.model, RemoteModel):
                self.model.close()
            with contextlib.suppress(StoreError):
                self.conversation.release()

    def subscribe(self, listener: events.Listener) -> Callable[[], None]:
        """`listener` runs on the working threads, so keep it quick. Returns how to stop."""
        return self._listeners.add(listener)

    def warm_up(self) -> None:
        """On a spare thread: what a first turn needs, most urgent first."""
        if isinstance(self.model, RemoteModel):
            self.model.warm_up()
        self.project.start_background_work()
        self.policy.warm_up()

    @property
    def model(self) -> Model | None:
        return self._asker.model if self._asker else None

    def use_model(self, settings: Settings, model: Model | None = None) -> None:
        """Takes effect with the next turn."""
        self.secrecy.guard(settings)
        if model is None and settings.model:
            model = RemoteModel(settings.endpoint())
        self.settings = replace(settings, approve=self.policy.mode)
        if isinstance(self.model, RemoteModel) and self.model is not model:
            self._replaced.append(self.model)  # a running turn goes on with it
        self._asker = None
        if model is not None:
            self._asker = Asker(
                model=model,
                settings=settings,
                system=lambda: self.project.system_prompt,
                tools=self._kit.specs,
                secrecy=self.secrecy,
                emit=self._emit,
            )
        self._tell(SettingsChanged())

    def _close_replaced_models(self) -> None:
        while self._replaced:
            self._replaced.pop().close()

    def set_mode(self, mode: ApprovalMode) -> None:
        self.policy.set_mode(mode)
        self.settings = replace(self.settings, approve=mode)
        self._tell(SettingsChanged())

    @property
    def branch(self) -> Branch:
        return self._agent.branch

    @property
    def conversation(self) -> Conversation:
        return self.branch.conversation

    def new_conversation(self) -> None:
        with self._paused(), self._exclusively():
            self._enter(Conversation.start(self.store), leaving=self.conversation)

    def resume(self, conversation_id: int | None = None) -> None:
        """Go on with a stored conversation: by default the workspace's latest."""
        with self._paused(), self._exclusively():
            conversation = Conversation.latest(self.store)
            if conversation_id is not None:
                conversation = Conversation(self.store, conversation_id)
            if conversation is None:
                raise TuiAgentError("There is no conversation to continue in this workspace.")
            conversation.claim()
            self._enter(conversation, leaving=self.conversation)

    def _enter(self, conversation: Conversation, leaving: Conversation | None = None) -> None:
        agent = Agent(conversation, self._kit, self._emit)
        if not agent.follow_head():
            agent.branch.restore_memory()
        self._agent, self.undo = agent, UndoManager(conversation)
        if leaving and leaving != conversation:
            leaving.release()
        self._show_branch()

    def run(self, prompt: str | None = None, interrupt: Interrupt | None = None) -> RunResult:
        """Work until `prompt` and everything queued is answered. Raises `TuiAgentError`."""
        with self._busy(interrupt) as stop:
            if prompt is not None:
                self.queue.put(prompt)
            return self._answer(stop)

    def retry(self, interrupt: Interrupt | None = None) -> RunResult:
        """Go on with a turn that failed or was interrupted before the model's last word."""
        with self._busy(interrupt) as stop:
            if (turn := self._agent.unanswered_turn()) is None:
                raise TuiAgentError("Nothing is waiting for the model's answer.")
            return self._answer(stop, resuming=turn)

    def compact(self, interrupt: Interrupt | None = None, *, focus: str = "") -> None:
        """Replace, for the model, all but the latest messages with a summary."""
        with self._busy(interrupt) as stop, contextlib.suppress(Interrupted):
            if self._asker is None:
                raise TuiAgentError(HOW_TO_SET_A_MODEL)
            turn = self.conversation.head_turn
            if turn is None or not self._asker.compact(self.branch, turn, stop, 0, focus):
                raise TuiAgentError("There is nothing to compact.")
            self._emit(
                events.ContextMeasured(self._asker.tokens(self.branch), self._asker.window(stop))
            )

    def interrupt(self) -> None:
        """Stop the running turn, leaving a valid history. Waiting messages stay in the queue."""
        if self._runner:
            self._runner.interrupt()
        if interrupt := self._interrupt:
            interrupt.set()

    def _answer(self, interrupt: Interrupt, resuming: int = 0) -> RunResult:
        self.project.start_background_work()
        with contextlib.suppress(Interrupted):
            self.project.servers.wait_until_ready(interrupt)
        # A server's list can change, and is taken only here so that a turn sees one set of tools.
        tools, served = self.registry.tools, dict(self.project.served.tools)
        for name in self._served - served.keys():
            del tools[name]
        self._served = {name for name in served if name in self._served or name not in tools}
        tools.update({name: tool for name, tool in served.items() if name in self._served})
        run = Run(
            queue=self.queue, asker=self._asker, interrupt=interrupt, max_rounds=self._max_rounds
        )
        return self._agent.answer(run, resuming)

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
            self._interrupt = interrupt = interrupt or Interrupt()
            try:
                self._close_replaced_models()
                self.conversation.set_busy(True)
                self._follow_outside_undo()
                yield interrupt
            except (StoreError, KeyboardInterrupt):
                # Either can strike between memory and the store, and the store is right.
                self.branch.follow_head()
                self.branch.restore_memory()
                raise
            finally:
                self._interrupt = None
                self.conversation.set_busy(False)
                self._listeners.raise_failure()

    def start(self) -> None:
        """From now on, answer whatever is put in the queue. Failures become notices."""
        self._runner = Runner(
            self.queue,
            lambda interrupt: self.run(interrupt=interrupt),
            lambda busy: self._emit(Busy(busy)),
            self._report_failure,
        )
        try:
            if self.branch.entries:
                self._show_branch()
        finally:
            self._runner.resume()

    @property
    def busy(self) -> bool:
        return self._runner.busy if self._runner else self._working.locked()

    def soon(self, work: Work) -> None:
        """Such as a compaction: after the running turn if started, else here and now."""
        if self._runner:
            self._runner.do(work)
        else:
            work(Interrupt())

    def take_back(self, wish: TakeBack, decider: Decider) -> Outcome:
        """Interrupts a running turn first. It blocks while `decider` asks."""
        with self._paused():
            outcome = carry_out(self.undo, wish, decider, self._catch_up)
            if self._agent.follow_head():
                self._show_branch()
        return outcome

    def _catch_up(self) -> None:
        with contextlib.suppress(TuiAgentError):  # where commands are not covered, nor is this
            self.project.catch_up(Interrupt())

    def look_for_outside_undo(self) -> int | None:
        """Follow a head that another process has moved. Returns the latest take-back, which may
        have changed only files. A failure is left for the next turn to report."""
        if self._runner and self._runner.is_at_rest:
            # An undo holds the lock from its first file until it has moved the head.
            with contextlib.suppress(TuiAgentError, OSError), self.store.lock():
                if self.conversation.head_turn != next(reversed(self.branch.turns), None):
                    self._runner.do(lambda _: self._follow_outside_undo())
                return self.conversation.last_take_back
        return None

    def _follow_outside_undo(self) -> None:
        if self._agent.follow_head():
            self._show_branch()
            self._emit(events.ConversationMoved())

    @contextlib.contextmanager
    def _paused(self) -> Iterator[None]:
        if self._runner is None:
            yield
            return
        try:
            if not self._runner.pause():
                self._tell(QueueReturned(tuple(self.queue.clear())))
                self._runner.wait_until_idle()
            yield
        finally:
            self._runner.resume()

    def _show_branch(self) -> None:
        self._tell(Reloaded())
        if self._runner and self._asker:
            self._emit(events.ContextMeasured(self._asker.tokens(self.branch), None))

    def _tell(self, event: events.Event) -> None:
        if self._runner:
            self._emit(event)

    def _report_failure(self, error: Exception) -> None:
        text = str(error) if isinstance(error, TuiAgentError | OSError) else repr(error)
        if isinstance(error, ModelError):
            text += " Your message is kept: /retry sends it again."
        self._emit(events.Notice(self.secrecy.clean(text), "error"))
