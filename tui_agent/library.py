"""What `from tui_agent import ...` offers. These names are kept from release to release."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Self

from tui_agent.agent import events
from tui_agent.agent.agent import RunResult
from tui_agent.agent.policy import Answer, Approver, Question
from tui_agent.agent.queue import MessageQueue
from tui_agent.agent.settings import Settings, load_settings
from tui_agent.errors import TuiAgentError
from tui_agent.history import (
    Checkpoint,
    Choice,
    ConflictError,
    FileEffect,
    NothingToDo,
    Reversibility,
    ToolCallRecord,
    UndoManager,
)
from tui_agent.interrupt import Interrupt
from tui_agent.model.types import Model
from tui_agent.session.project import Project
from tui_agent.session.session import Session
from tui_agent.tools.base import Arguments, Tool, ToolRegistry
from tui_agent.tools.call import ErrorCode, ToolError, ToolResponse, ToolStatus
from tui_agent.tools.files.edit import EditTool, MultiEditTool
from tui_agent.tools.files.read import ReadTool
from tui_agent.tools.files.write import WriteTool
from tui_agent.workspace.paths import StrPath, Workspace

__all__ = [
    "Agent",
    "Answer",
    "Arguments",
    "Checkpoint",
    "Choice",
    "ConflictError",
    "EditTool",
    "ErrorCode",
    "FileEffect",
    "MessageQueue",
    "MultiEditTool",
    "NothingToDo",
    "Question",
    "ReadTool",
    "Reversibility",
    "RunResult",
    "Settings",
    "Tool",
    "ToolCallRecord",
    "ToolError",
    "ToolRegistry",
    "ToolResponse",
    "ToolStatus",
    "TuiAgentError",
    "UndoManager",
    "WriteTool",
    "events",
    "load_settings",
]


class Agent(Session):
    """A session with a project of its own, and the ways to run it that suit a program."""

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
        workspace = project_root if isinstance(project_root, Workspace) else Workspace(project_root)
        settings = settings or load_settings()
        if isinstance(model, str):
            settings, model = settings.with_model(model), None
        project = Project(workspace, settings)
        try:
            super().__init__(project, model=model, tools=tools, approver=approver, queue=queue)
        except BaseException:
            project.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the running turn, background jobs and MCP servers."""
        try:
            super().close()
        finally:
            self.project.close()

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
        seen: SimpleQueue[events.Event | None] = SimpleQueue()
        interrupt, unsubscribe = Interrupt(), self.subscribe(seen.put)
        with ThreadPoolExecutor(1) as thread:
            try:
                running = thread.submit(self.run, prompt, interrupt)
                running.add_done_callback(lambda _: seen.put(None))
                while event := seen.get():
                    yield event
                running.result()
            finally:
                unsubscribe()
                interrupt.set()

    async def astream(self, prompt: str | None = None) -> AsyncGenerator[events.Event, None]:
        loop = asyncio.get_running_loop()
        seen: asyncio.Queue[events.Event | None] = asyncio.Queue()

        def listen(event: events.Event) -> None:
            loop.call_soon_threadsafe(seen.put_nowait, event)

        unsubscribe = self.subscribe(listen)
        running = asyncio.ensure_future(self.arun(prompt))
        running.add_done_callback(lambda _: seen.put_nowait(None))
        try:
            while event := await seen.get():
                yield event
            running.result()
        finally:
            unsubscribe()
            running.cancel()
            await asyncio.wait([running])
