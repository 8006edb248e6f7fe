"""What a workspace's conversations share: its history, its watcher and its MCP servers."""

import contextlib
import functools
from collections.abc import Callable
from typing import Self

from tui_agent.agent import events
from tui_agent.agent.prompt import system_prompt
from tui_agent.agent.secrecy import Secrecy
from tui_agent.agent.settings import Settings
from tui_agent.history import Coverage, Recorder, StoreError, open_store, take_reports
from tui_agent.interrupt import Interrupt
from tui_agent.session.servers import McpServers
from tui_agent.session.skills import Skills
from tui_agent.tools.base import ToolRegistry
from tui_agent.workspace.paths import Workspace


class Project:
    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self.workspace, self.settings = workspace, settings
        self.secrecy = Secrecy()
        self.listeners: list[events.Listener] = []  # for what concerns every session
        self.on_touch: Callable[[str], None] = lambda path: None  # from the watcher's thread
        self.store = open_store(workspace, settings.budgets)
        self.recorder = Recorder(
            self.store, settings.budgets, self._report, lambda path: self.on_touch(path)
        )
        self.served = ToolRegistry(self.store)  # by the MCP servers
        self.servers = McpServers(settings.mcp, workspace, self.served, self._emit)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """After its sessions."""
        self.servers.close()
        self.recorder.close()
        self.store.close()

    @functools.cached_property
    def skills(self) -> Skills:
        skills = Skills(self.workspace)
        for problem in skills.problems:
            self._emit(events.Notice(problem, "warning"))
        return skills

    @functools.cached_property
    def system_prompt(self) -> str:
        parts = (system_prompt(self.workspace), self.skills.catalogue())
        return self.secrecy.clean("\n\n".join(filter(None, parts)))

    def start_background_work(self) -> None:
        """The baseline and MCP servers. The first turn starts them if nothing has."""
        self._pass_on_reports()
        self.recorder.start()
        self.servers.start()

    def catch_up(self, interrupt: Interrupt) -> None:
        """Bring the record level with the disk."""
        self.recorder.catch_up(interrupt)

    def _report(self, now: Coverage) -> None:
        self._emit(events.CoverageChanged(now.progress, now.problem, now.files_left_out))
        if now.progress is None:  # pruning goes with the first scan
            with contextlib.suppress(StoreError):
                self._pass_on_reports()

    def _pass_on_reports(self) -> None:
        for report in take_reports(self.store):
            self._emit(events.Notice(report, "warning"))

    def _emit(self, event: events.Event) -> None:
        for listener in list(self.listeners):
            listener(event)
