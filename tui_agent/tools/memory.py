"""What one conversation's tools have seen of a workspace's files."""

import os
import threading
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.history import FileEffect, Store, open_store
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import Workspace


class Sighting(Struct, frozen=True):
    """A file as last read or written. Stored in history: add fields only with defaults."""

    path: bytes  # as recorded
    hash: str  # empty once the file was found to be gone
    mtime_ms: int
    size: int
    whole: bool
    lines_seen: int = 0  # from the top without a gap, while not whole
    columns_seen: int = 0  # of the line after those

    def unread(self) -> "Sighting":
        """Still locked, but to be read again before it is overwritten."""
        return replace(self, whole=False, lines_seen=0, columns_seen=0)


class FileMemory:
    def __init__(self, workspace: Workspace, store: Store | None = None) -> None:
        self.workspace = workspace
        self._store = store
        self._sightings: dict[bytes, Sighting] = {}
        self._unsaved: dict[bytes, Sighting] = {}
        self._lock = threading.Lock()

    @property
    def store(self) -> Store:
        """Opened at the first write, so that a library user who only reads leaves no history."""
        with self._lock:
            self._store = self._store or open_store(self.workspace, Budgets())
            return self._store

    def sighting(self, path: str) -> Sighting | None:
        seen = self._sightings.get(os.fsencode(path))
        return seen if seen and seen.hash else None

    def sightings(self) -> list[Sighting]:
        return [seen for seen in list(self._sightings.values()) if seen.hash]

    def remember(self, sighting: Sighting) -> None:
        with self._lock:
            self._sightings[sighting.path] = self._unsaved[sighting.path] = sighting

    def forget(self, path: str) -> None:
        if seen := self.sighting(path):
            self.remember(Sighting(seen.path, "", 0, 0, whole=False))

    def follow(self, effects: Iterable[FileEffect]) -> None:
        """What the model's own command did to a file that it knew is no conflict."""
        for effect in effects:
            seen = self.sighting(effect.path)
            if seen and seen.hash == effect.before.hash != effect.after.hash:
                self.remember(Sighting(seen.path, effect.after.hash or "", 0, 0, whole=False))

    def restore(self, sightings: Iterable[Sighting]) -> None:
        """Know only these."""
        with self._lock:
            self._sightings, self._unsaved = {each.path: each for each in sightings}, {}

    def take_unsaved(self) -> tuple[Sighting, ...]:
        with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
        return tuple(unsaved.values())
