"""Running a command on the tree as it was, with the workspace left untouched."""

import contextlib
import functools
import os
import shlex
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from tui_agent.execution.executor import Launch, Plain
from tui_agent.execution.sandbox.backend import backend_for, program_outside
from tui_agent.history import Store, blobs, trees
from tui_agent.text.decoding import is_binary
from tui_agent.text.versions import FileState, Kind
from tui_agent.workspace.coverage import VERSION_CONTROL
from tui_agent.workspace.paths import ancestors

_SECOND = 1_000_000_000


@functools.cache
def _overlays_work(program: str, root: Path) -> bool:
    inside = Path(tempfile.gettempdir()).resolve().is_relative_to(root)
    return not inside and backend_for(program).can_overlay(str(root))


class PastTree(Plain):
    """The tree at `point`, as of the last scan. What the command writes there is thrown away.

    An overlay shows the workspace itself wherever that did not differ, so a change made to it
    meanwhile shows through, unless its path is among the `pinned`.
    """

    def __init__(self, store: Store, point: int, pinned: Collection[str] = ()) -> None:
        self._store, self._point, self._root = store, point, store.workspace.root
        program = program_outside(store.workspace, "bwrap") if sys.platform == "linux" else None
        self._bubblewrap = program if program and _overlays_work(program, self._root) else None
        differing = trees.changes_between(store, point)
        self._states = {path: trees.state_at(store, point, path) for path in pinned}
        self._states |= {change.path: change.before for change in differing}
        self.not_covered = sorted(path for path, was in self._states.items() if was.is_unread)

    def shows_through(self, paths: Collection[str]) -> set[str]:
        return set(paths) - self._states.keys() if self._bubblewrap else set()

    @contextlib.contextmanager
    def launch(self, command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Launch]:
        with (
            tempfile.TemporaryDirectory(prefix="tui-agent-past-", ignore_cleanup_errors=True) as at,
            super().launch(command, folder, env) as plain,
        ):
            top = Path(at).resolve() / self._root.name
            top.mkdir(self._root.stat().st_mode | stat.S_IRWXU)
            was_there = self._had(folder)
            if self._bubblewrap:
                self._lay_out(top, self._states)
                root = str(self._root)
                options = ["--dev-bind", "/", "/", "--die-with-parent", "--overlay-src", root]
                options += ["--overlay-src", str(top), "--tmp-overlay", root]
                options += ["--chdir", str(folder) if was_there else root]
                yield Launch([self._bubblewrap, *options, "--", *plain.argv], env)
            else:
                self._copy(top)
                inside = top / folder.relative_to(self._root) if was_there else top
                # An editable install leads to the workspace, so the copy must be found first.
                found_first = [str(top / "src"), str(top), *filter(None, [env.get("PYTHONPATH")])]
                env = {**env, "PYTHONPATH": os.pathsep.join(found_first)}
                with super().launch(
                    f"cd {shlex.quote(inside.as_posix())} || exit\n{command}", inside, env
                ) as moved:
                    yield moved

    def _had(self, folder: Path) -> bool:
        path = self._store.workspace.relative(folder)
        return not path or trees.state_at(self._store, self._point, path).kind is Kind.FOLDER

    def _copy(self, top: Path) -> None:
        tree = trees.tree_at(self._store, self._point)
        self._lay_out(top, tree.states)
        for path in tree.not_covered:
            real, name = self._root / path, path.rpartition("/")[2]
            if name == "node_modules" or (real / "pyvenv.cfg").exists():
                (top / path).symlink_to(real, target_is_directory=True)
            elif name not in VERSION_CONTROL and real.is_file():
                shutil.copy2(real, top / path)

    def _lay_out(self, top: Path, states: Mapping[str, FileState]) -> None:
        known = {path: state for path, state in states.items() if not state.is_unread}
        for path in sorted(known):  # parents first
            above = list(ancestors(path))
            if any(at in known and known[at].kind is not Kind.FOLDER for at in above):
                continue  # it goes with its folder, and no link is ever followed
            for at in reversed(above):
                (top / at).mkdir(exist_ok=True)
            self._place(top / path, known[path], self._root / path)

    def _place(self, target: Path, state: FileState, real: Path) -> None:
        if state.kind is Kind.FOLDER:
            target.mkdir(state.mode | stat.S_IRWXU)
        elif state.kind is Kind.SYMLINK:
            target.symlink_to(os.fsdecode(blobs.get(self._store, state.hash)))
        elif state.kind is Kind.FILE:
            target.write_bytes(data := blobs.get(self._store, state.hash))
            target.chmod(state.mode)
            moment = _time_for(state, data, real)
            os.utime(target, ns=(moment, moment))
        elif sys.platform == "linux":
            os.mknod(target, stat.S_IFCHR, 0)  # which an overlay takes for a deletion


def _time_for(state: FileState, data: bytes, real: Path) -> int:
    """So that a build makes what these sources say: they are newer than any output of today's,
    and an output of those days is as old as it was."""
    if is_binary(data):
        return state.modified_ns or _SECOND
    now = time.time_ns()
    with contextlib.suppress(OSError):
        if real.stat().st_mtime_ns // _SECOND == now // _SECOND:
            return now + _SECOND  # Python's bytecode goes by whole seconds and size
    return now
