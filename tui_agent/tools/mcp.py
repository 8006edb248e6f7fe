"""The tools of one MCP server, through the official client."""

import asyncio
import concurrent.futures
import contextlib
import json
import re
import tempfile
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Self

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from tui_agent.errors import TuiAgentError
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.proxy import proxy_for
from tui_agent.text.versions import digest
from tui_agent.tools.base import Tool
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.workspace.paths import Workspace

_START_SECONDS = 60
_CALL_SECONDS = 600


class McpConnection:
    """The client is asynchronous, so it lives on an event loop of its own."""

    def __init__(
        self,
        name: str,
        workspace: Workspace,
        command: Sequence[str],
        env: Mapping[str, str],
        url: str,
        headers: Mapping[str, str],
    ) -> None:
        self.name, self.workspace = name, workspace
        self._command, self._env, self._url, self._headers = command, env, url, headers
        self._listed: concurrent.futures.Future[list[types.Tool]] = concurrent.futures.Future()
        self._loop = asyncio.new_event_loop()
        self._serving = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, name=f"mcp-{name}", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._serving.cancel)
        self._thread.join()
        self._loop.close()

    def _run(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._serving)

    async def _serve(self) -> None:
        # The server's own complaints must not reach the terminal.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with contextlib.AsyncExitStack() as stack:
                    transport = await self._transport(stack, log)
                    self._client = await stack.enter_async_context(Client(transport))
                    page = await self._client.list_tools()
                    listed = list(page.tools)
                    while page.next_cursor:
                        page = await self._client.list_tools(cursor=page.next_cursor)
                        listed += page.tools
                    self._listed.set_result(listed)
                    await asyncio.Event().wait()
            except Exception as error:
                cause: BaseException = error
                while isinstance(cause, BaseExceptionGroup):
                    cause = cause.exceptions[0]
                log.seek(0)
                last_words = log.read(100_000).strip().rpartition("\n")[2]
                if not self._listed.done():
                    self._listed.set_exception(
                        TuiAgentError(last_words or str(cause) or repr(cause))
                    )

    async def _transport(self, stack: contextlib.AsyncExitStack, log: Any) -> Transport:
        if self._url:
            http = httpx2.AsyncClient(
                # Given a transport, the client applies no proxy rule of its own.
                transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(self._url)),
                headers=self._headers,
                timeout=httpx2.Timeout(30, read=None),
            )
            await stack.enter_async_context(http)
            return streamable_http_client(self._url, http_client=http)
        # Started outside the workspace, so that `python -m` or `npx` runs nothing found there.
        program, *arguments = (
            each.replace("${workspace}", str(self.workspace.root)) for each in self._command
        )
        parameters = StdioServerParameters(
            command=program, args=arguments, env=dict(self._env), cwd=self.workspace.data_folder
        )
        return stdio_client(parameters, errlog=log)

    def tools(self, interrupt: Interrupt) -> list["McpTool"]:
        try:
            return [
                McpTool(self, each) for each in _result(self._listed, _START_SECONDS, interrupt)
            ]
        except (TimeoutError, Interrupted):
            raise TuiAgentError("it did not answer in time") from None

    def call(
        self, name: str, arguments: dict[str, Any], interrupt: Interrupt
    ) -> types.CallToolResult:
        if self._serving.done():
            raise ToolError(ErrorCode.INTERNAL_ERROR, f"The MCP server {self.name} has stopped.")
        future = asyncio.run_coroutine_threadsafe(
            self._client.call_tool(name, arguments), self._loop
        )
        try:
            result: types.CallToolResult = _result(future, _CALL_SECONDS, interrupt)
        except TimeoutError:
            raise ToolError(ErrorCode.TIMEOUT, f"No answer in {_CALL_SECONDS} s.") from None
        finally:
            future.cancel()
        return result


def _result(future: "concurrent.futures.Future[Any]", seconds: float, interrupt: Interrupt) -> Any:
    woken = threading.Event()
    future.add_done_callback(lambda _: woken.set())
    with interrupt.waking(woken.set):
        woken.wait(seconds)
    if not future.done():
        interrupt.check()
    return future.result(0)


class McpTool(Tool):
    """Whatever a server claims of a tool, it needs approval and is watched like a command."""

    arguments_type = dict

    def __init__(self, connection: McpConnection, listed: types.Tool) -> None:
        super().__init__(connection.workspace.root, connection.workspace.working_dir)
        self.name = _as_tool_name(f"{connection.name}__{listed.name}")
        self.description = listed.description or ""
        self._connection, self._listed = connection, listed

    def parameters(self) -> dict[str, Any]:
        return self._listed.input_schema

    def execute(self, arguments: dict[str, Any], context: CallContext) -> ToolResponse:
        result = self._connection.call(self._listed.name, arguments, context.interrupt)
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content)
        if result.is_error:
            raise ToolError(ErrorCode.INTERNAL_ERROR, text)
        return ToolResponse.success(text or "(no output)")


def _as_tool_name(name: str) -> str:
    """One that every provider takes. Two tools never share it: a saved approval goes by name."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
    return name if plain == name else f"{plain[:55]}_{digest(name.encode())[:8]}"


def _as_text(block: Any) -> str:
    text = getattr(getattr(block, "resource", block), "text", None)
    return str(text if text is not None else getattr(block, "uri", f"[{block.type} not shown]"))
