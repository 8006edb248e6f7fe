"""The files that a search should see: ignore files honoured, links not followed."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tui_agent.workspace.coverage import REGENERATED, VERSION_CONTROL
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.sensitive import is_private, is_secret

MOST_FILES = 500_000
_NEVER_SEARCHED = [f"!{name}/" for name in REGENERATED] + [f"!{name}" for name in VERSION_CONTROL]
_NO_FILES = "/.git/none"  # once an override names some files, the walk leaves out all others


class Listing:
    """What is under one folder, by paths from there with forward slashes.

    The walker that knows the ignore rules takes ten times as long over a file as `scandir`. So it
    chooses the folders, and is asked about a file only once that file is wanted.
    """

    def __init__(self, workspace: Workspace, top: Path) -> None:
        self.prefix = os.path.join(top, "")
        self.skipped_folders: list[str] = []  # known once `files` has run
        self._workspace = workspace
        self._kept: dict[str, set[str]] = {}

    def files(self, check: Callable[[], None] = lambda: None) -> list[str]:
        """The regular files in the folders that are not ignored, in no set order.

        It stops soon after `MOST_FILES`, and calls `check` at each folder.
        """
        own = tuple(each.casefold() for each in self._workspace.own_prefixes)
        closed = (*own, "/proc/", "/dev/", "/sys/") if self.prefix == "/" else own
        files: list[str] = []
        entered, met = set(), set()
        for found in _walk(self.prefix, overrides=[_NO_FILES, *_NEVER_SEARCHED]):
            check()
            if len(files) > MOST_FILES:
                break
            if (absolute := os.path.join(found, "")).casefold().startswith(closed):
                continue
            entered.add(folder := absolute[len(self.prefix) :].replace(os.sep, "/"))
            with contextlib.suppress(OSError), os.scandir(absolute) as entries:
                for entry in entries:
                    if entry.is_file(follow_symlinks=False):
                        files.append(folder + entry.name)
                    elif entry.is_dir(follow_symlinks=False):
                        met.add(f"{folder}{entry.name}/")
        self.skipped_folders = sorted(met - entered)
        return files

    def is_ignored(self, path: str) -> bool:
        """Of one of `files`."""
        folder, _, name = path.rpartition("/")
        if folder not in self._kept:
            kept = _walk(self.prefix + folder, overrides=_NEVER_SEARCHED, max_depth=1)
            self._kept[folder] = {each.name for each in itertools.islice(kept, 1, None)}
        return name not in self._kept[folder]


def is_withheld(path: str) -> bool:
    """Whether a recorded path, or an absolute one outside, is read only after a question."""
    return is_private(Path(path)) if os.path.isabs(path) else is_secret(path)


def _walk(top: str, **options: Any) -> Iterator[Path]:
    import rignore

    walker = rignore.walk(Path(top), ignore_hidden=False, require_git=False, **options)
    while True:
        # It raises for one unreadable folder or name that is not UTF-8, and can then go on.
        with contextlib.suppress(OSError, ValueError):
            yield from walker
            return


_FRESH_SECONDS = 5


class FileFinder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._last_used = -float("inf")

    def find(self, query: str, limit: int) -> list[str]:
        """Paths that hold the query's letters in order, best first."""
        query = query.lower()
        if time.monotonic() - self._last_used > _FRESH_SECONDS:
            self._listing = Listing(self._workspace, self._workspace.root)
            self._all = self._listing.files()
            self._last = ("", self._all)
        earlier, matches = self._last
        if query != earlier:
            # Possessive, so that a miss costs one pass over the path.
            letters = "".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query)
            holds = re.compile(letters, re.IGNORECASE).match
            matches = list(filter(holds, matches if query.startswith(earlier) else self._all))
        self._last = (query, matches)
        best = itertools.filterfalse(self._listing.is_ignored, _ranked(matches, query))
        shown = [self._workspace.shown(path) for path in itertools.islice(best, limit)]
        self._last_used = time.monotonic()
        return shown


def _ranked(paths: list[str], query: str) -> Iterator[str]:
    """Names that start with the query, names that hold it, paths that hold it, then the rest.
    Short paths lead, and the first are known without a look at the others."""
    later: tuple[list[str], ...] = ([], [], [])
    for _, as_long in itertools.groupby(sorted(paths, key=len), len):
        for path in sorted(as_long):
            lower = path.lower()
            if query not in lower:
                later[2].append(path)
            elif (name := lower.rpartition("/")[2]).startswith(query):
                yield path
            else:
                later[query not in name].append(path)
    yield from itertools.chain(*later)
