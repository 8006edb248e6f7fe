"""The files that a search should see: ignore files honoured, links not followed."""

import contextlib
import heapq
import itertools
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from tui_agent.workspace.coverage import REGENERATED, VERSION_CONTROL
from tui_agent.workspace.paths import Workspace

NEVER_SEARCHED = [f"{name}/" for name in sorted(REGENERATED)] + sorted(VERSION_CONTROL)


def visible_files(workspace: Workspace, folder: str = "") -> Iterator[str]:
    """Recorded paths of the regular files under `folder`, in no set order."""
    skip = len(os.path.join(workspace.root, ""))
    own = workspace.own_prefixes
    for found in _walk(workspace.root / folder):
        absolute = str(found)
        if not absolute.startswith(own) and _is_regular(absolute):
            yield absolute[skip:].replace(os.sep, "/")


def _is_regular(path: str) -> bool:
    try:
        return stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def _walk(top: Path) -> Iterator[Path]:
    import rignore

    exclusions = [f"!{pattern}" for pattern in NEVER_SEARCHED]
    walker = rignore.walk(top, ignore_hidden=False, require_git=False, overrides=exclusions)
    while True:
        # It raises for one unreadable folder or name that is not UTF-8, and can then go on.
        with contextlib.suppress(OSError, ValueError):
            yield from walker
            return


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
