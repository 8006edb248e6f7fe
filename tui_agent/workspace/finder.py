"""Finding a file from a few of its letters."""

import heapq
import itertools
import re
import time

from tui_agent.workspace.listing import visible_files
from tui_agent.workspace.paths import Workspace

_MOST_FILES = 200_000
_FRESH_SECONDS = 5


class FileFinder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._all: list[str] = []
        self._last_used = -float("inf")
        self._last: tuple[str, list[str]] = ("", [])

    def find(self, query: str, limit: int) -> list[str]:
        """Paths that hold the query's letters in order, best first."""
        query = query.lower()
        if time.monotonic() - self._last_used > _FRESH_SECONDS:
            self._all = list(itertools.islice(visible_files(self._workspace), _MOST_FILES))
            self._last = ("", self._all)
        earlier, candidates = self._last
        # Possessive, so that a miss costs one pass over the path.
        letters = "".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query)
        holds = re.compile(letters, re.IGNORECASE).match
        matches = [
            path for path in (candidates if query.startswith(earlier) else self._all) if holds(path)
        ]
        self._last = (query, matches)

        def rank(path: str) -> tuple[bool, bool, bool, int, str]:
            lower = path.lower()
            name = lower.rpartition("/")[2]
            return (
                not name.startswith(query),
                query not in name,
                query not in lower,
                len(path),
                path,
            )

        best = heapq.nsmallest(limit, matches, rank)
        self._last_used = time.monotonic()
        return [self._workspace.shown(path) for path in best]
