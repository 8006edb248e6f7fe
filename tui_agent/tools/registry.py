"""The tools of one conversation, and its memory of the files they have seen."""

import contextlib
import functools
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from msgspec import Struct

from tui_agent.history.observe.opening import open_store
from tui_agent.history.store.database import Store
from tui_agent.tools.call import CallContext, ErrorCode, ToolResponse
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import OutOfBounds, StrPath, Workspace

if TYPE_CHECKING:
    from tui_agent.tools.base import Tool


class Sighting(Struct, frozen=True):
    """A file as last read or written. Stored in history: add fields only with defaults."""

    path: bytes  # as recorded
    hash: str  # empty once the file was found to be gone
    mtime_ms: int
    size: int
    whole: bool
    lines_seen: int = 0  # from the top without a gap, while not whole


class ReadMetadata(TypedDict):
    file_mtime_ms: int
    file_size_bytes: int
    content_hash: str
    read_whole: bool


class ToolRegistry:
    def __init__(self, store: Store | None = None) -> None:
        self.tools: dict[str, Tool] = {}
        self._stores = {store.workspace.root: store} if store else {}
        self._workspaces: dict[tuple[Path, Path], Workspace] = {}
        self._sightings: defaultdict[Path, dict[bytes, Sighting]] = defaultdict(dict)  # by root
        self._unsaved: dict[Path, list[Sighting]] = {}
        self._lock = threading.Lock()

    def register_tool(self, tool: "Tool") -> None:
        tool.registry = self
        self.tools[tool.name] = tool

    def run(
        self, name: str, arguments: Mapping[str, Any], context: CallContext | None = None
    ) -> ToolResponse:
        if name not in self.tools:
            known = ", ".join(self.tools)
            return ToolResponse.error(
                ErrorCode.NOT_FOUND, f"No tool is named {name}. Use: {known}."
            )
        return self.tools[name].run(arguments, context)

    def get_read_metadata(self, path: StrPath) -> ReadMetadata | None:
        """`path` as it would be given to a tool. None if no tool has read or written it."""
        for workspace in list(self._workspaces.values()):
            with contextlib.suppress(OutOfBounds):
                if seen := self.sighting(workspace, workspace.resolve(os.fspath(path))):
                    return ReadMetadata(
                        file_mtime_ms=seen.mtime_ms,
                        file_size_bytes=seen.size,
                        content_hash=seen.hash,
                        read_whole=seen.whole,
                    )
        return None

    def store_for(self, workspace: Workspace) -> Store:
        with self._lock:
            if workspace.root not in self._stores:
                self._stores[workspace.root] = open_store(workspace, Budgets())
            return self._stores[workspace.root]

    def sighting(self, workspace: Workspace, path: str) -> Sighting | None:
        seen = self._sightings[workspace.root].get(os.fsencode(path))
        return seen if seen and seen.hash else None

    def sightings(self, workspace: Workspace) -> list[Sighting]:
        return [seen for seen in list(self._sightings[workspace.root].values()) if seen.hash]

    def remember(self, workspace: Workspace, sighting: Sighting) -> None:
        with self._lock:
            self._workspaces[workspace.root, workspace.working_dir] = workspace
            self._sightings[workspace.root][sighting.path] = sighting
            if workspace.root in self._unsaved:
                self._unsaved[workspace.root].append(sighting)

    def forget(self, workspace: Workspace, path: str) -> None:
        if seen := self.sighting(workspace, path):
            self.remember(workspace, Sighting(seen.path, "", 0, 0, whole=False))

    def restore(self, workspace: Workspace, sightings: Iterable[Sighting]) -> None:
        """Know only these, and from now on keep new ones for `take_unsaved`."""
        with self._lock:
            self._workspaces[workspace.root, workspace.working_dir] = workspace
            self._sightings[workspace.root] = {each.path: each for each in sightings}
            self._unsaved[workspace.root] = []

    def take_unsaved(self, workspace: Workspace) -> tuple[Sighting, ...]:
        with self._lock:
            unsaved, self._unsaved[workspace.root] = self._unsaved.get(workspace.root, ()), []
        return tuple(unsaved)


@functools.cache
def shared_registry(root: Path) -> ToolRegistry:
    return ToolRegistry()
