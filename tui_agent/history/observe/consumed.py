"""Files from outside the workspace that a command used up, as far as can be told unwitnessed.

What it made of them may be their only copy, which an undo must not remove.
"""

import contextlib
import glob
import json
import os
import re
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from tui_agent.history.log import journal, timeline
from tui_agent.history.log.records import Origin, Uncovered
from tui_agent.history.store.database import Store
from tui_agent.text.versions import Kind
from tui_agent.workspace.disk import Disk, surely_before
from tui_agent.workspace.system import birth_ns

_MOST_WORDS = 2000


@contextlib.contextmanager
def watching(store: Store, call: int, folder: Path) -> Iterator[None]:
    """The command's effects must be on the record by the end of the block."""
    command, since_ns = command_of(timeline.call(store, call).arguments), time.time_ns()
    sql = "SELECT started FROM turns WHERE id = (SELECT turn FROM calls WHERE id = ?)"
    turn_began = store.value(sql, call)
    named = [
        path
        for path in _named(command, folder)
        if not path.is_relative_to(store.workspace.root) and not _is_scratch(path, turn_began)
    ]
    try:
        yield
    finally:
        gone = [path for path in named if not os.path.lexists(path)]
        found = [Uncovered(str(path), "removed from outside the workspace", "") for path in gone]
        journal.note_uncovered(store, call, found or _moved_in(store, call, command, since_ns))


def command_of(arguments: str) -> str:
    with contextlib.suppress(ValueError, AttributeError):
        return str(json.loads(arguments).get("command", ""))
    return ""


def _named(command: str, folder: Path) -> set[Path]:
    """What exists of the paths that it may mean."""
    lexer = shlex.shlex(command[:100_000], posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with contextlib.suppress(ValueError):  # as at a quote in a here-document
        words.extend(lexer)
    found = set()
    for earlier, word in zip(["", *words], words[:_MOST_WORDS], strict=False):
        with contextlib.suppress(OSError, ValueError):
            path = Path(os.path.normpath(folder / os.path.expanduser(os.path.expandvars(word))))
            if earlier == "cd":
                folder = Path.home() if word in ("&&", ";") else path
            elif os.path.lexists(path):
                found.add(path)
            else:
                found.update(path.parent / at for at in glob.glob(path.name, root_dir=path.parent))
    return found


def _is_scratch(path: Path, turn_began: float) -> bool:
    with contextlib.suppress(OSError):
        return path.is_relative_to(tempfile.gettempdir()) and path.lstat().st_mtime > turn_began
    return True


def _moved_in(store: Store, call: int, command: str, since_ns: int) -> list[Uncovered]:
    """New files that are older than the command, and did not leave another place of ours."""
    effects = timeline.call(store, call).file_effects
    departed, disk = {effect.before.hash for effect in effects}, Disk(store.workspace.root)
    # Between two disks a move makes a new file, as a copy does, and keeps only its time.
    may_move = bool(re.search(r"\b(mv|move)\b", command))
    found = []
    for each in effects:
        is_unwitnessed = each.origin in (Origin.OBSERVED, Origin.UNATTRIBUTED)
        if is_unwitnessed and each.after.kind is Kind.FILE and each.after.hash not in departed:
            with contextlib.suppress(OSError):
                status = os.lstat(disk.absolute(each.path))
                born = None if may_move else birth_ns(disk.absolute(each.path))
                older = surely_before(max(status.st_mtime_ns, born or 0), since_ns)
                if older and status.st_nlink == 1:
                    found.append(Uncovered(each.path, "moved here from outside", each.path))
    return found
