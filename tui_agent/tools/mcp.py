"""The tools of one MCP server, through the official client."""

import asyncio
import base64
import contextlib
import dataclasses
import json
import logging
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

from tui_agent.images import Image, UnusableImage, prepare_image
from tui_agent.interrupt import Interrupt
from tui_agent.proxy import proxy_for
from tui_agent.text.versions import digest
from tui_agent.tools.base import Tool, result_of
from tui_agent.tools.call import CallContext, ErrorCode, ToolError, ToolResponse
from tui_agent.workspace.paths import Workspace

_START_SECONDS = 60
_CALL_SECONDS = 600
_LISTEN_AGAIN_SECONDS = 5

# With no handler, the client's warnings would go to stderr and tear the screen.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    """The client is asynchronous, so it lives on an event loop of its own.

    A lost server is started or connected again by the next call. No call is ever sent twice.
    """

    def __init__(
        self,
        name: str,
        workspace: Workspace,
        command: Sequence[str],
        env: Mapping[str, str],
        url: str,
        headers: Mapping[str, str],
        on_change: Callable[[], None],
    ) -> None:
        self.name, self.workspace = name, workspace
        self.tools: list[McpTool] = []
        self._command, self._env, self._url, self._headers = command, env, url, headers
        self._on_change = on_change
        self._client: Client | None = None
        self._serving: asyncio.Task[None] | None = None
        self._refusal = ""  # of the latest request over HTTP
        self._connecting, self._listing = asyncio.Lock(), asyncio.Lock()
        self._closed = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name=f"mcp-{name}", daemon=True)

    def __enter__(self) -> Self:
        self._first = asyncio.run_coroutine_threadsafe(self._connected(), self._loop)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    def wait_until_listed(self, interrupt: Interrupt) -> None:
        """Raises `ToolError` with the cause if the server cannot be reached."""
        result_of(self._first, None, interrupt)

    def call(
        self, name: str, arguments: dict[str, Any], interrupt: Interrupt
    ) -> types.CallToolResult:
        if self._closed.is_set():
            raise ToolError(ErrorCode.INTERNAL_ERROR, f"The MCP server {self.name} has stopped.")
        future = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        try:
            return result_of(future, _CALL_SECONDS, interrupt)
        finally:
            future.cancel()

    def _run(self) -> None:
        # At its end, the runner cancels whatever is left, which stops the server.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        await self._closed.wait()
        await self._disconnect()

    async def _call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            client = await self._connected()
        except ToolError as error:
            message = f"The MCP server {self.name} is not available: {error}. Nothing was run."
            raise ToolError(error.code, message) from error
        try:
            return await client.call_tool(name, arguments)
        except MCPError as error:
            message = f"The MCP server {self.name} failed: {self._refusal or error}."
            if error.code == types.CONNECTION_CLOSED:
                message += " The call may or may not have run. The next one reconnects."
            raise ToolError(ErrorCode.INTERNAL_ERROR, message) from error

    async def _connected(self) -> Client:
        async with self._connecting:
            if client := self._client:
                # A request that is safe to lose finds out whether the server is still there.
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self._list(client), _START_SECONDS)
                    return client
            await self._disconnect()
            ready: asyncio.Future[Client] = self._loop.create_future()
            self._serving = asyncio.create_task(self._serve(ready))
            try:
                return await asyncio.wait_for(ready, _START_SECONDS)
            except TimeoutError:
                self._serving.cancel()
                raise ToolError(ErrorCode.TIMEOUT, "it did not answer in time") from None

    async def _disconnect(self) -> None:
        if self._serving:
            if not self._serving.cancelling():  # a second cancel would cut its clean-up short
                self._serving.cancel()
            await asyncio.wait([self._serving])

    async def _serve(self, ready: "asyncio.Future[Client]") -> None:
        changed = asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        # The server's own complaints must not reach the terminal.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with contextlib.AsyncExitStack() as stack:
                    transport = await self._transport(stack, log)
                    client = Client(transport, message_handler=on_message, cache=None)
                    await stack.enter_async_context(client)
                    await self._list(client)
                    stack.callback(asyncio.create_task(_subscribe(client, changed)).cancel)
                    self._client = client
                    ready.set_result(client)
                    while await changed.wait():
                        changed.clear()
                        with contextlib.suppress(MCPError):
                            await self._list(client)
            except Exception as error:
                cause: BaseException = error
                while isinstance(cause, BaseExceptionGroup):
                    cause = cause.exceptions[0]
                log.seek(0)
                last_words = log.read(100_000).strip().rpartition("\n")[2]
                reason = self._refusal or last_words or str(cause) or repr(cause)
                if not ready.done():
                    ready.set_exception(ToolError(ErrorCode.INTERNAL_ERROR, reason))
            finally:
                self._client = None

    async def _list(self, client: Client) -> None:
        async with self._listing:
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
            if listed != [tool.listed for tool in self.tools]:
                self.tools = [McpTool(self, each) for each in listed]
                self._on_change()

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The client says only that there was an error."""
        if response.request.method == "POST":
            status = f"it answered {response.status_code} {response.reason_phrase}"
            advice = f"; check the token in the headers of [mcp.{self.name}]"
            is_about_us = response.status_code in (401, 403)
            self._refusal = status + advice if is_about_us else status * response.is_server_error

    async def _transport(self, stack: contextlib.AsyncExitStack, log: Any) -> Transport:
        if self._url:
            http = httpx2.AsyncClient(
                # Given a transport, the client applies no proxy rule of its own.
                transport=httpx2.AsyncHTTPTransport(proxy=proxy_for(self._url)),
                headers=self._headers,
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [self._note_refusal]},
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


async def _subscribe(client: Client, changed: asyncio.Event) -> None:
    """Servers of 2026 and later tell of new tools only if asked to. Older ones just do."""
    tools = client.server_capabilities.tools
    with contextlib.suppress(ListenNotSupportedError, MCPError):
        while tools and tools.list_changed:
            with contextlib.suppress(SubscriptionLost):
                async with client.listen(tools_list_changed=True) as events:
                    changed.set()  # for what came before the subscription
                    async for _ in events:
                        changed.set()
            await asyncio.sleep(_LISTEN_AGAIN_SECONDS)


class McpTool(Tool):
    """Whatever a server claims of a tool, it needs approval and is watched like a command."""

    arguments_type = dict

    def __init__(self, connection: McpConnection, listed: types.Tool) -> None:
        super().__init__(connection.workspace.root, connection.workspace.working_dir)
        self.name = _as_tool_name(f"{connection.name}__{listed.name}")
        self.description = listed.description or ""
        self._connection, self.listed = connection, listed

    def parameters(self) -> dict[str, Any]:
        return self.listed.input_schema

    def execute(self, arguments: dict[str, Any], context: CallContext) -> ToolResponse:
        result = self._connection.call(self.listed.name, arguments, context.interrupt)
        parts = [_as_part(block) for block in result.content]
        text = "\n".join(part if isinstance(part, str) else "[An image]" for part in parts)
        structured = result.structured_content
        if structured is not None and not _is_told(structured, text):
            text = f"{text}\n{json.dumps(structured, ensure_ascii=False)}".lstrip("\n")
        if result.is_error:
            raise ToolError(ErrorCode.INTERNAL_ERROR, text)
        images = tuple(part for part in parts if isinstance(part, Image))
        return dataclasses.replace(ToolResponse.success(text or "(no output)"), images=images)


def _as_tool_name(name: str) -> str:
    """One that every provider takes. Two tools never share it: a saved approval goes by name."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
    return name if plain == name else f"{plain[:55]}_{digest(name.encode())[:8]}"


def _as_part(block: Any) -> str | Image:
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return str(text)
    encoded = getattr(content, "data", None) or getattr(content, "blob", None)
    if encoded and (content.mime_type or "").startswith("image/"):
        try:
            return prepare_image(base64.b64decode(encoded))
        except (UnusableImage, ValueError) as error:
            return f"[An image is not shown. {error}]"
    return str(getattr(content, "uri", f"[{block.type} not shown]"))


def _is_told(structured: Any, text: str) -> bool:
    """Whether the text has every value already. Some servers repeat them there, and some sum up."""
    with contextlib.suppress(ValueError):
        if json.loads(text) == structured:
            return True
    pending = [structured]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif str(value) not in text and json.dumps(value).strip('"') not in text:
            return False
    return bool(text)
