"""Recording what a command changes: catch up before it, and again after it."""

import contextlib
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline, git_moves
from tui_agent.history.log.attribution import Footprint
from tui_agent.history.observe import consumed
from tui_agent.history.observe.scan import TOO_MANY_FILES, Scan, TooManyFiles, scan_everything
from tui_agent.history.store.database import Store
from tui_agent.interrupt import Interrupt
from tui_agent.workspace.coverage import OVER_BUDGET, OWNED_BY_VERSION_CONTROL, Budgets, too_broad
from tui_agent.workspace.disk import MEGABYTE, Disk
from tui_agent.workspace.evidence import Evidence, Terms
from tui_agent.workspace.system import own_module

if TYPE_CHECKING:
    from tui_agent.workspace.watcher import Watcher

_FEW_PATHS = 50
_PATIENCE_SECONDS = 0.5


class Witness(Protocol):
    """One command's witness, as history sees it."""

    is_over: bool  # the command is known to have left nothing running
    confined: bool  # it runs in the sandbox

    @property
    def footprint(self) -> Footprint: ...

    def follow(self, store: Store, terms: Terms) -> bool:
        """Vouch for the call until `close`. False if that cannot be done."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Coverage:
    progress: float | None = 0.0  # of the first scan; None once it has ended
    problem: str | None = None  # why commands are not covered at all
    files_left_out: int = 0


class _Walks:
    """Rations walks of the whole tree that only might find something, by what they cost."""

    def __init__(self) -> None:
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        began = time.thread_time()
        try:
            yield
        finally:
            cost = time.thread_time() - began
            self._due = 0.0 if cost < 0.05 else time.monotonic() + 30 * cost


def _ignore(_: object) -> None:
    pass


class Recorder:
    def __init__(
        self,
        store: Store,
        budgets: Budgets,
        on_coverage: Callable[[Coverage], None] = _ignore,
        on_touch: Callable[[str], None] = _ignore,
    ) -> None:
        self.coverage = Coverage()
        self._store, self._budgets = store, budgets
        self._on_coverage, self._on_touch = on_coverage, on_touch
        self._changed = threading.Condition()
        self._scanning = threading.Lock()
        self._thread: threading.Thread | None = None
        self._looking: threading.Thread | None = None
        self._closing = Interrupt()
        self._watcher: Watcher | None = None
        self._stored_bytes = 0
        self._outside_changes: set[str] = set()
        self._has_too_many_files = False
        self._walks = _Walks()
        self._jobs: dict[int, Witness] = {}  # calls that have ended and may still write
        self._footprints: dict[int, Footprint] = {}  # of running calls outside the sandbox
        self._evidence = Evidence(store.folder, store.workspace.root, stays_on=True)

    def start(self) -> None:
        """Begin the baseline in the background, if that has not happened yet."""
        with self._changed:
            if self._thread is None and not self._closing.is_set:
                self._thread = threading.Thread(target=self._prepare, name="baseline", daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closing.set()
        with self._changed:  # which waits for a `start` on another thread
            threads = [self._thread, self._looking]
        for thread in filter(None, threads):
            thread.join()
        with self._scanning:  # for a `look` on another thread
            pass
        if self._jobs:
            with contextlib.suppress(TuiAgentError, OSError):  # then the next start settles them
                self._catch_up()
                baseline.end_observing(self._store, self._jobs)
        for each in self._jobs.values():
            each.close()
        self._evidence.hang_up()
        self._jobs.clear()
        if self._watcher:
            self._watcher.stop()

    def _report(self, coverage: Coverage) -> None:
        with self._changed:
            self.coverage = coverage
            self._changed.notify_all()
        self._on_coverage(coverage)

    def _prepare(self) -> None:
        from tui_agent.workspace.watcher import Watcher

        problem: str | None = "the first scan failed"
        left_out = 0
        try:
            if too_broad(self._store.workspace.root):
                raise TuiAgentError("the workspace is the home folder, or holds it")
            # Watching starts first, so that nothing falls between the scan and the events.
            self._watcher = Watcher(self._store.workspace, self._on_touch)
            self._watcher.start()
            self._scan_in_a_process()
            self._stored_bytes = baseline.stored_bytes(self._store)
            problem, left_out = None, len(baseline.left_out(self._store))
        except (TuiAgentError, OSError) as error:
            problem, self._has_too_many_files = str(error), isinstance(error, TooManyFiles)
        finally:
            self._report(Coverage(None, problem, left_out))

    def _scan_in_a_process(self) -> None:
        budgets = msgspec.json.encode(self._budgets).decode()
        folders = (str(self._store.workspace.root), str(self._store.workspace.data_folder))
        with (
            subprocess.Popen(
                own_module("history.observe.scan_process", *folders, budgets),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            ) as process,
            self._closing.waking(process.kill),
        ):
            failure = "the first scan was stopped"
            for line in process.stdout or ():
                if line.startswith("!"):
                    failure = line[1:].strip().rstrip(".")
                elif line.endswith("\n"):  # or it was stopped in the middle of one
                    done, total = map(int, line.split())
                    self._report(Coverage(done / total))
        if process.returncode:
            raise (TooManyFiles if process.returncode == TOO_MANY_FILES else TuiAgentError)(failure)

    def wait_until_ready(self, interrupt: Interrupt) -> None:
        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        self.start()
        with interrupt.waking(wake), self._changed:
            self._changed.wait_for(lambda: self.coverage.progress is None or interrupt.is_set)
        interrupt.check()
        if self._looking:
            self._looking.join()

    def _catch_up(
        self, finishing: int | None = None, *, walk: bool = False, knows: bool = True
    ) -> Scan:
        assert self._watcher is not None
        with self._scanning, self._walks.one() if walk else contextlib.nullcontext():
            jobs = list(self._jobs)
            touched = self._watcher.take() | ({""} if walk else set())
            try:
                scan = Scan(
                    self._store,
                    self._budgets,
                    self._stored_bytes,
                    finishing,
                    evidence=self._evidence,
                    knows=knows,
                    footprints=dict(self._footprints),
                )
                scan.run(touched)
            except BaseException:
                self._watcher.put_back(touched)
                raise
            self._stored_bytes = scan.stored_bytes
            with self._changed:
                self._outside_changes.update(scan.by_user)
            if ended := [call for call in jobs if call not in scan.still_running]:
                baseline.end_observing(self._store, ended)
                for call in ended:
                    self._jobs.pop(call).close()
            return scan

    def catch_up(self, interrupt: Interrupt) -> None:
        """Bring the record level with the disk, whatever that takes."""
        from tui_agent.workspace import watcher

        self.wait_until_ready(interrupt)
        if problem := self._prepare_for_command(watcher.MISSES_SOME):
            raise TuiAgentError(f"The workspace is not on the record, as {problem}.")

    def look(self) -> None:
        """Log what the user and any job have changed. Never waits for the baseline."""
        ready = self.coverage.progress is None and not self.coverage.problem
        # Without events a look is a whole walk, which only a command is worth.
        if ready and self._watcher and not (self._watcher.problem or self._closing.is_set):
            with contextlib.suppress(TuiAgentError, OSError):  # the next command will say so
                self._catch_up()

    def outside_changes(self, *, look: bool) -> list[str]:
        """Paths that the user has changed, each told once. Many at a time are told later."""
        if look and self._watcher:
            is_quick = self._watcher.has_fewer_than(_FEW_PATHS)
            with self._changed:
                thread = self._looking
                if not (self._closing.is_set or (thread and thread.is_alive())):
                    thread = threading.Thread(target=self.look, name="look", daemon=True)
                    thread.start()
                    self._looking = thread
            if thread and is_quick:
                thread.join(_PATIENCE_SECONDS)
        with self._changed:
            paths, self._outside_changes = self._outside_changes, set()
        return sorted(paths)

    def unkept(self, *, witnessed: bool) -> list[str]:
        """What a confined command could destroy for good. "" is the whole workspace.

        Call it once the baseline is ready. A witness keeps a file first, or refuses the write.
        """
        if self.coverage.problem or self.coverage.progress is not None:
            return [""]
        witnessed = witnessed and not self._may_be_misspelled()
        files = () if witnessed else baseline.left_out(self._store).items()
        return [path for path, (size, why) in files if size and why != OWNED_BY_VERSION_CONTROL]

    @contextlib.contextmanager
    def observing(
        self, call: int, interrupt: Interrupt, witness: Witness | None = None
    ) -> Iterator[None]:
        """Record what `call` changes: as the witness tells, or all that changes in the block."""
        from tui_agent.workspace import watcher

        self.wait_until_ready(interrupt)
        store, since_ns = self._store, time.time_ns()
        # At both ends or neither, or the command would be blamed for what was missed before it.
        walk = watcher.MISSES_SOME and self._walks.is_due
        confined = witness is not None and witness.confined
        footprint = witness.footprint if witness and not confined else None
        leaves_git = confined or bool(footprint and not footprint.may_move_git)
        if self._may_be_misspelled():
            walk, witness = True, None
        problem = self._prepare_for_command(walk)
        folder = store.workspace.working_dir
        with (
            git_moves.around(store, call, leaves_git=leaves_git),
            # A sandbox can use up nothing from outside.
            contextlib.nullcontext() if confined else consumed.watching(store, call, folder),
        ):
            if problem:
                baseline.give_up_on(store, [call], problem)
                try:
                    yield
                finally:
                    self._regain_coverage()
                return
            if witness and not witness.follow(store, self._terms(call, since_ns)):
                witness = None
            try:
                if footprint:
                    self._footprints[call] = footprint
                baseline.begin_observing(store, call)
                try:
                    yield
                finally:
                    self._finish(call, witness, walk)
            finally:
                self._footprints.pop(call, None)
                if witness and call not in self._jobs:
                    witness.close()

    def _may_be_misspelled(self) -> bool:
        """On Linux, events and the witness name a path as the command spelled it, or not at all."""
        return sys.platform == "linux" and Disk(self._store.workspace.root).ignores_case

    def _terms(self, call: int, since_ns: int) -> Terms:
        left_out = baseline.left_out(self._store).values()
        sizes = [size for size, reason in left_out if reason == OVER_BUDGET]
        stored_below = min([int(self._budgets.file_mb * MEGABYTE) + 1, *sizes])
        room = int(self._budgets.store_mb * MEGABYTE / 2)
        return Terms(call, since_ns, stored_below, room, msgspec.json.encode(self._budgets))

    def _prepare_for_command(self, walk: bool) -> str | None:
        """Returns why commands are not covered, if they are not."""

        def catch_up() -> None:
            if baseline.abandoned_commands(self._store):
                scan_everything(self._store, self._budgets)
            self._catch_up(walk=walk)

        self._regain_coverage()
        return self.coverage.problem or self._problem_in(catch_up)

    def _finish(self, call: int, witness: Witness | None, walk: bool) -> None:
        def catch_up() -> None:
            running = self._catch_up(call, walk=walk).still_running
            if witness and not witness.is_over and call in running:
                self._jobs[call] = witness

        # If the store fails the call stays open, and a later scan records what differs.
        if problem := self._problem_in(catch_up):
            baseline.give_up_on(self._store, [call], problem)
        elif call not in self._jobs:
            baseline.end_observing(self._store, [call])

    def _regain_coverage(self) -> None:
        if self._has_too_many_files and self._walks.is_due:
            self._stored_bytes = baseline.stored_bytes(self._store)
            if not self._problem_in(lambda: self._catch_up(walk=True, knows=False)):
                self._has_too_many_files = False
                self._report(Coverage(None, None, len(baseline.left_out(self._store))))

    def _problem_in(self, scan: Callable[[], object]) -> str | None:
        """A tree that cannot be scanned must not stop commands: one of them may be the cure."""
        try:
            scan()
        except TooManyFiles as error:
            self._has_too_many_files = True
            self._report(Coverage(None, str(error)))
            return str(error)
        except OSError as error:
            return f"the workspace could not be scanned ({error.strerror})"
        return None
