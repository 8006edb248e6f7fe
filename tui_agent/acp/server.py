"""The protocol's requests, each answered by a session."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import acp
import msgspec
from acp import RequestError, schema
from msgspec.structs import replace

import tui_agent
from tui_agent.acp.chat import MODES, EditorChat
from tui_agent.agent.settings import McpServer, Settings
from tui_agent.errors import TuiAgentError
from tui_agent.session.project import Project
from tui_agent.workspace.paths import Workspace, find_root


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (TuiAgentError, OSError) as error:
        raise RequestError(-32603, str(error)) from error


class Server:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self._projects: dict[tuple[Path, bytes], Project] = {}
        self._chats: dict[str, EditorChat] = {}
        self._opening = asyncio.Lock()

    async def serve(self) -> None:
        """Until the client closes our input."""
        try:
            await acp.run_agent(cast(acp.Agent, self))  # the methods that it lacks are refused
        finally:
            for chat in self._chats.values():
                await asyncio.to_thread(chat.close)
            for project in self._projects.values():
                await asyncio.to_thread(project.close)

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="tui-agent", version=tui_agent.__version__),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        chat = await self._open(cwd, mcp_servers or (), None)
        return schema.NewSessionResponse(session_id=chat.id, modes=chat.modes())

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        chat = self._chats.get(session_id) or await self._open(cwd, mcp_servers or (), session_id)
        with _explained():
            await asyncio.to_thread(chat.replay)
        return schema.LoadSessionResponse(modes=chat.modes())

    async def _open(
        self, cwd: str, servers: Sequence[object], session_id: str | None
    ) -> EditorChat:
        loop = asyncio.get_running_loop()
        async with self._opening:
            with _explained():
                project = await asyncio.to_thread(self._project, cwd, servers)
                chat = await asyncio.to_thread(EditorChat, project, self._client, loop, session_id)
        self._chats[chat.id] = chat
        loop.call_soon(chat.begin)  # a client drops news of a session that it has not heard of
        return chat

    def _project(self, cwd: str, servers: Sequence[object]) -> Project:
        if not Path(cwd).is_absolute():
            raise RequestError.invalid_params({"cwd": "must be an absolute path"})
        here, settings = Path(cwd).resolve(), self._settings()
        settings = replace(settings, mcp={**dict(map(_mcp_server, servers)), **settings.mcp})
        key = here, msgspec.json.encode(settings)
        if key not in self._projects:
            self._projects[key] = Project(Workspace(find_root(here), here), settings)
        return self._projects[key]

    def _chat(self, session_id: str) -> EditorChat:
        if session_id not in self._chats:
            raise RequestError.session_not_found(session_id)
        return self._chats[session_id]

    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        with _explained():
            was_cancelled = await self._chat(session_id).answer(prompt)
        return schema.PromptResponse(stop_reason="cancelled" if was_cancelled else "end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self._chats.get(session_id):
            chat.cancel()

    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        if (mode := next((each for each in MODES if each == mode_id), None)) is None:
            raise RequestError.invalid_params({"modeId": f"must be one of {', '.join(MODES)}"})
        self._chat(session_id).session.set_mode(mode)
        return schema.SetSessionModeResponse()


def _mcp_server(given: object) -> tuple[str, McpServer]:
    match given:
        case schema.McpServerStdio():
            env = {each.name: each.value for each in given.env}
            return given.name, McpServer(command=(given.command, *given.args), env=env)
        case schema.HttpMcpServer():
            headers = {each.name: each.value for each in given.headers}
            return given.name, McpServer(url=given.url, headers=headers)
    raise RequestError.invalid_params({"mcpServers": "only stdio and http are supported"})
