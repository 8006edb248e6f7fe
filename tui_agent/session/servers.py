"""Starting the user's MCP servers in the background, and registering their tools."""

import contextlib
import threading
from collections.abc import Mapping

from tui_agent.agent.events import Listener, Notice
from tui_agent.agent.settings import McpServer
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.printable import counted
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.call import ToolError
from tui_agent.workspace.paths import Workspace


class McpServers:
    def __init__(
        self,
        configured: Mapping[str, McpServer],
        workspace: Workspace,
        registry: ToolRegistry,
        emit: Listener,
    ) -> None:
        self.states = dict.fromkeys(configured, "starting")
        self.failed: set[str] = set()
        self._configured, self._workspace = configured, workspace
        self._registry, self._emit = registry, emit
        self._connections = contextlib.ExitStack()
        self._ready: list[str] = []
        self._registered: set[str] = set()
        self._registering = threading.Lock()
        self._closing = Interrupt()
        self._start_once = threading.Lock()
        self._thread = threading.Thread(target=self._connect_all, name="mcp", daemon=True)

    def start(self) -> None:
        if self._configured and self._start_once.acquire(blocking=False):
            self._thread.start()

    def wait_until_ready(self, interrupt: Interrupt) -> None:
        """The list of tools must be whole before the first request, or the cache is lost."""
        while self._thread.is_alive():
            interrupt.check()
            self._thread.join(0.05)

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self._connections.close()

    def _connect_all(self) -> None:
        try:
            from tui_agent.tools.mcp import McpConnection
        except ImportError:
            for name in self._configured:
                self._fail(
                    name, 'the mcp extra is not installed. Install "tui-agent[mcp]" from its source'
                )
            return
        self._connected = {
            name: self._connections.enter_context(
                McpConnection(
                    name,
                    self._workspace,
                    each.command,
                    each.env,
                    each.url,
                    each.headers,
                    self._register,
                )
            )
            for name, each in self._configured.items()
        }
        for name, connection in self._connected.items():
            try:
                connection.wait_until_listed(self._closing)
            except ToolError as error:
                self._fail(name, str(error))
            except Interrupted:
                return
            else:
                self._ready.append(name)
                self._register()

    def _register(self) -> None:
        """Anew whenever a list changes, in the order of the settings."""
        with self._registering:
            tools = {n: t for n, t in self._registry.tools.items() if n not in self._registered}
            self._registered = set()
            for name in (each for each in self._ready if each not in self.failed):
                listed = {tool.name: tool for tool in self._connected[name].tools}
                if taken := listed.keys() & tools.keys():
                    self._fail(name, f"another tool is named {min(taken)}. Rename the server")
                    continue
                tools |= listed
                self._registered |= listed.keys()
                self.states[name] = counted(len(listed), "tool")
            self._registry.tools = tools  # in one step, as other threads read it

    def _fail(self, name: str, reason: str) -> None:
        self.states[name] = reason
        self.failed.add(name)
        self._emit(Notice(f"The MCP server {name} is not available: {reason}.", "warning"))
