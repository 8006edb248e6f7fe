"""A conversation's sandbox: whether it can be trusted, and the commands that run in it."""

import contextlib
import functools
import glob
import hashlib
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tui_agent.errors import TuiAgentError
from tui_agent.execution.executor import Executor, Launch
from tui_agent.execution.sandbox.backend import Backend, backend_for, program_outside, run_briefly
from tui_agent.execution.sandbox.layout import Layout, Tracked, lay_out, pin
from tui_agent.execution.sandbox.private_folder import PrivateFolder, sweep
from tui_agent.execution.sandbox.probe import distrust
from tui_agent.execution.sandbox.remarks import Ending, listed
from tui_agent.execution.special_files import Findings, OwnFiles, findings, read_small
from tui_agent.workspace import sensitive
from tui_agent.workspace.coverage import too_broad
from tui_agent.workspace.disk import changed_before, signature
from tui_agent.workspace.paths import Workspace, is_within, parent
from tui_agent.workspace.system import shell_name

_INSTALL = "Install it with your package manager, such as: sudo apt install bubblewrap"
_UNUSED_CACHE_SECONDS = 7 * 86_400
_HOST_ONLY = re.compile(r"(?i)\w*_proxy|dbus_\w+|(wayland_)?display|tmux\w*|xdg_runtime_dir")
_NO_NETWORK = {  # so that tools use what they have, or fail at once
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "CARGO_NET_RETRY": "0",
    "npm_config_fetch_retries": "0",
    "npm_config_update_notifier": "false",
}
_CACHE_VARIABLES = ("UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "CCACHE_DIR")
_PATH_IN_COMMAND = re.compile(r"""(?<![^\s'"=<>(:])(?:~|\.\.)?/[^\s'";|&<>()\0]{1,1000}""")
_QUOTED_PATH = re.compile(r"""(?<=['"])/[^'"\n\0]{1,1000}(?=['"])""")
_MOST_NAMED = 100
_SHORTEST_RARE_VALUE = 12
_MOST_MASKED_FILES = 20
_PAUSE_SECONDS = 0.05  # by when the model has the result, and no command follows at once


class Sandbox:
    def __init__(self, workspace: Workspace, unkept: Callable[[], Iterable[str]] = tuple) -> None:
        """`unkept` names the recorded paths that undo could not return. They are not writable."""
        self._workspace, self.unkept = workspace, unkept
        self._lock = threading.RLock()
        self._opened: tuple[Backend, PrivateFolder] | None = None
        self._git_answers: dict[tuple[str, str], tuple[object, bytes]] = {}
        self.own_files = OwnFiles()
        self._hidden_secrets: list[str] = []  # from the latest command
        self._known_values: frozenset[str] = frozenset()
        # What each running command named. Later ones see it too, as they share its mount point.
        self._running: list[set[str]] = []
        self._open_since_ns: int | None = None  # since when a command may have read a new secret
        self._pause_ended = threading.Event()
        self._special_before: set[str] | None = None  # None while no command could add to them

    @functools.cached_property
    def _program(self) -> str | None:
        programs = {"linux": "bwrap", "darwin": "/usr/bin/sandbox-exec"}
        return program_outside(self._workspace, programs.get(sys.platform, ""))

    @functools.cached_property
    def problem(self) -> str | None:
        """None if it can be trusted. Else why not, and how to get one. The first call is slow."""
        if self._program is None:
            missing = {"linux": f"bubblewrap is not installed. {_INSTALL}"}
            return missing.get(
                sys.platform, "This system has none. On Windows, WSL 2 can have one."
            )
        if too_broad(self._workspace.root):
            return "Undo does not cover commands in the home folder. Start in a project's folder."
        return distrust(self._program)

    def warm_up(self) -> None:
        """Do now what the first command would otherwise wait for."""
        if self.problem is None:
            findings(self._workspace)
            sweep()

    def status(self) -> str:
        """One line for the user."""
        if self.problem or not self._program:
            return f"No sandbox. {self.problem}"
        backend = backend_for(self._program)
        if backend.temporary and not backend.can_overlay(str(self._workspace.root)):
            return (
                f"{backend.name}, with no overlays (they need its 0.11): tools start with empty "
                "caches, and in plan mode the workspace is read-only."
            )
        return backend.name

    def describe(self, *, read_only: bool = False) -> str:
        """For the model."""
        writes = (
            "nothing that they write reaches the workspace, nor ever will from a job started now"
            if read_only
            else "they write only to $TMPDIR and the workspace, less .git and installed packages"
        )
        leaving = (
            ""
            if read_only
            else " To install, commit, or reach the network or the user's browser, set `outside`, "
            "which asks the user."
        )
        hidden = (
            f" They cannot read {listed(self._hidden_secrets)}, so a program may start without "
            "its settings. The user can allow one by typing /allowed secret:PATH."
            if self._hidden_secrets
            else ""
        )
        return (
            f"Commands run in a sandbox with no network and no secrets: {writes}, and what they "
            f"start ends with them unless you set `background`.{leaving}{hidden}"
        )

    def executor(
        self, *, read_only: bool = False, readable_secrets: Collection[str] = ()
    ) -> Executor:
        """With `read_only`, nothing reaches the workspace. Secrets are by recorded path."""
        return _Confined(self, self._workspace, read_only, tuple(readable_secrets))

    def values_to_mask(self, readable_secrets: Collection[str]) -> frozenset[str]:
        """Of the secrets that commands can read or once could, and so may have copied anywhere."""
        values = _every_value(str(self._workspace.root / path) for path in readable_secrets)
        late = self._values_saved_meanwhile()
        if not (values := values | _rare(late)) <= self._known_values:
            with self._lock:
                self._known_values |= values
        return self._known_values | late

    def _values_saved_meanwhile(self) -> set[str]:
        """No mount hides a secret that is new, or saved by a rename, once a command has begun."""
        if self._open_since_ns is None:
            return set()
        with self._lock:
            since_ns, now_ns = self._open_since_ns or 0, time.time_ns()
            secrets = self.own_files.left_out_of(findings(self._workspace)).secrets
            self._open_since_ns = now_ns if self._running else None
        return _credentials_in(secrets, since_ns)

    def values_within_reach(self, command: str) -> set[str]:
        """Of the secrets that a command outside the sandbox is likely to print."""
        workspace = self._workspace
        words = re.findall(r"""[^\s'";|&<>()=\0]{1,1000}""", command)[:100]
        named = [workspace.working_dir / os.path.expanduser(word) for word in words]
        secrets = [path.as_posix() for path in named if sensitive.is_secret(path.as_posix())]
        secrets += [] if too_broad(workspace.root) else findings(workspace).secrets
        private = (read_small(str(path)) for path in named if sensitive.is_private(path))
        return _every_value(secrets).union(*map(sensitive.likely_credentials, private))

    def real_path(self, path: Path) -> Path:
        """Where a file is that a command knows as `path`."""
        if self._opened and (seen_at := self._opened[0].temporary):
            private = Path(self._opened[1].name, "tmp")
            if path.is_relative_to(seen_at):
                # A command may have left a link there, to a file that is hidden from it.
                own = (private / path.relative_to(seen_at)).resolve()
                # An empty one may be just a mount point for the host's.
                with contextlib.suppress(OSError):
                    if own.is_relative_to(private) and (
                        os.listdir(own) if own.is_dir() else own.stat().st_size
                    ):
                        return own
        return path

    def new_special_files(self) -> list[str]:
        """Those that came since this was last asked, while a command or a job ran in it."""
        with self._lock:
            if (before := self._special_before) is None:
                return []
            now = findings(self._workspace).special()
            self._special_before = now if self._running else None
        return [
            self._workspace.relative(Path(path))
            for path in now - before
            if is_within(path, str(self._workspace.root))
        ]

    def close(self) -> None:
        self._pause_ended.set()
        with self._lock:
            if self._opened:
                self._opened[0].close()
                self._opened[1].close()
                sweep()
            self._opened, self._git_answers = None, {}

    @contextlib.contextmanager
    def launch(
        self,
        command: str,
        folder: Path,
        env: Mapping[str, str],
        read_only: bool,
        readable_secrets: Collection[str],
    ) -> Iterator[tuple[Launch, list[str]]]:
        """Also gives the files whose changes git cannot see in there."""
        if self.problem or not self._program:
            raise OSError(f"There is no sandbox. {self.problem}")
        named = _named_paths(command, folder)
        self._pause_ended.set()
        began_ns = time.time_ns()
        with self._lock:
            if self._opened is None:
                self._opened = backend_for(self._program), PrivateFolder()
            backend, found = self._opened[0], findings(self._workspace)
            layout, inside, tracked = self._prepare(found, env, read_only, readable_secrets, named)
            if self._special_before is None:
                self._special_before = found.special()
            hidden = layout.hidden.intersection(found.secrets)
            self._hidden_secrets = self._shown(hidden)
            self._known_values |= _rare(tracked.values)
            masked = tracked.values | self.values_to_mask(readable_secrets)
            # An editor may come and go meanwhile, with a swap file that holds them.
            edited = sorted(at for at in hidden if "env" in os.path.basename(at))
            masked |= _rare(_credentials_in(edited[:_MOST_MASKED_FILES]))
            self._open_since_ns = self._open_since_ns or began_ns
            self._running.append(named)
        argv, place = [shell_name(), "-c", command], os.path.realpath(folder)
        try:
            with backend.launch(layout, argv, place, inside) as launch:
                yield replace(launch, masked=masked), self._shown(tracked.changed)
        finally:
            with self._lock:
                self._running.remove(named)
                self._pause_ended.set()
                if not read_only:  # an overlay might show the workspace as it was
                    self._pause_ended = threading.Event()
                    alike = (self._pause_ended, place, dict(env), readable_secrets)
                    threading.Thread(target=self._use_pause, args=alike, daemon=True).start()

    def _use_pause(
        self,
        ended: threading.Event,
        folder: str,
        env: Mapping[str, str],
        readable_secrets: Collection[str],
    ) -> None:
        """Set up for the next commands. Not beside one, which could move what is being mounted."""
        is_wanted = not ended.wait(_PAUSE_SECONDS)
        while is_wanted:
            with self._lock, contextlib.suppress(OSError, TuiAgentError):  # the command will say
                is_wanted = False
                if self._opened and not ended.is_set():
                    found = findings(self._workspace)
                    layout, inside, _ = self._prepare(found, env, False, readable_secrets)
                    is_wanted = self._opened[0].stand_by(layout, folder, inside)

    def _prepare(
        self,
        found: Findings,
        env: Mapping[str, str],
        read_only: bool,
        readable_secrets: Collection[str],
        named: Iterable[str] = (),
    ) -> tuple[Layout, dict[str, str], Tracked]:
        """With the environment that the command gets."""
        assert self._opened is not None
        root, backend, private = self._workspace.root, self._opened[0], self._opened[1].name
        readable = {os.path.realpath(root / path) for path in readable_secrets}
        unkept = {str(root / path) for path in (() if read_only else self.unkept())}
        if str(root) in unkept:
            raise OSError("Undo no longer covers commands here, so nothing was run. Try it again.")
        layout = Layout(str(root), private, read_only, named=set(named).union(*self._running))
        layout.protected.update(path for path in unkept if os.path.realpath(path) == path)
        found = self.own_files.left_out_of(found)
        lay_out(self._workspace, found, layout, readable, functools.partial(_keep_copy, private))
        env = self._environment(env, backend, layout)
        git = functools.partial(self._ask_git, backend, layout, env)
        tracked = Tracked()
        for repository in layout.repositories:
            tracked.look(repository, layout, found.secrets, git)
        pin(layout, {*found.secrets, *found.repositories} - tracked.shown)
        return layout, env, tracked

    def _shown(self, paths: Iterable[str]) -> list[str]:
        inside = (path for path in paths if is_within(path, str(self._workspace.root)))
        return sorted(self._workspace.relative(Path(path)) for path in inside)

    def _environment(
        self, given: Mapping[str, str], backend: Backend, layout: Layout
    ) -> dict[str, str]:
        env = {
            name: sensitive.without_logins(value)
            for name, value in given.items()
            if not (sensitive.is_credential(name, value) or _HOST_ONLY.fullmatch(name))
            and not name.startswith(("GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_"))  # with their keys
        }
        temporary = backend.temporary or f"{layout.private}/tmp"
        env.update(_NO_NETWORK, TMPDIR=temporary, GIT_OPTIONAL_LOCKS="0")
        caches = env.get("XDG_CACHE_HOME") or os.path.realpath(Path.home() / ".cache")
        if not (os.path.isdir(caches) and backend.can_overlay(caches)):
            env.update({name: f"{temporary}/.cache/{name.lower()}" for name in _CACHE_VARIABLES})
            if not os.path.isdir(caches):
                env["XDG_CACHE_HOME"] = f"{temporary}/.cache"
        # Go keeps all that it compiles in its cache, so one that ends with the command won't do.
        if shutil.which("go", path=env.get("PATH")):
            env["GOCACHE"] = layout.lasting = self._lasting_cache()
        return env

    def _lasting_cache(self) -> str:
        """This workspace's, which nothing outside a sandbox uses."""
        caches = self._workspace.data_folder / "caches"
        own = caches / _short_hash(os.fsencode(self._workspace.root))
        for folder in (self._workspace.data_folder, caches, own):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.utime(own)
        for other in caches.iterdir():
            with contextlib.suppress(OSError):
                if other.stat().st_mtime < time.time() - _UNUSED_CACHE_SECONDS:
                    shutil.rmtree(other)
        return str(own)

    def _ask_git(
        self,
        backend: Backend,
        layout: Layout,
        env: Mapping[str, str],
        script: str,
        repository: str,
        index: str,
        paths: Sequence[str],
    ) -> bytes:
        """What a script prints of these paths, kept until the index changes. Empty if it fails."""
        asked = (signature(os.stat(index)), paths)
        known, answer = self._git_answers.get((script, index), (None, b""))
        if known != asked:
            answer = b""
            # In the sandbox, as a repository's settings can make git start any program.
            argv = ["bash", "-c", script, "git", index, *paths]
            reading = replace(layout, read_only=True)
            with contextlib.suppress(subprocess.TimeoutExpired):
                done = run_briefly(backend.launch(reading, argv, parent(repository), env))
                answer = b"" if done.returncode else done.stdout
            self._git_answers[script, index] = asked, answer
        return answer


def _rare(values: Iterable[str]) -> set[str]:
    """Short ones are apt to be words, and the project's code must stay readable."""
    return {value for value in values if len(value) >= _SHORTEST_RARE_VALUE}


def _credentials_in(files: Iterable[str], changed_since_ns: int = 0) -> set[str]:
    found: set[str] = set()
    for file in files:
        with contextlib.suppress(OSError):
            if not changed_before(os.stat(file), changed_since_ns):
                found |= sensitive.likely_credentials(read_small(file))
    return found


def _every_value(files: Iterable[str]) -> set[str]:
    texts = map(read_small, files)
    return {value for text in texts for value in sensitive.secret_values(text, every=True)}


def _named_paths(command: str, folder: Path) -> set[str]:
    words = [*_PATH_IN_COMMAND.findall(command), *_QUOTED_PATH.findall(command)][:_MOST_NAMED]
    paths = {os.path.normpath(folder / os.path.expanduser(word)) for word in words}
    patterns = (path for path in paths if parent(path) == "/tmp" and "*" in path)
    return paths.union(*(glob.glob(each)[:_MOST_NAMED] for each in patterns))


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _keep_copy(private: str, text: str) -> str:
    content = text.encode(errors="surrogateescape")
    if not (copy := Path(private, _short_hash(content))).exists():
        copy.write_bytes(content)
    return str(copy)


@dataclass(slots=True)
class _Confined:
    sandbox: Sandbox
    workspace: Workspace
    read_only: bool
    readable_secrets: tuple[str, ...]
    confined = True
    _command: str = ""
    _unseen_by_git: Sequence[str] = ()

    @contextlib.contextmanager
    def launch(self, command: str, folder: Path, env: Mapping[str, str]) -> Iterator[Launch]:
        how = (self.read_only, self.readable_secrets)
        with self.sandbox.launch(command, folder, env, *how) as (launch, unseen):
            self._command, self._unseen_by_git = command, unseen
            yield launch

    def explain(self, output: str, exit_code: int) -> str:
        facts = (self._command, self.workspace, self.read_only, self._unseen_by_git)
        return Ending(*facts, self.sandbox.unkept).explain(output, exit_code)
