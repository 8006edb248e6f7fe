"""Recording what a command changes: catch up before it, and again after it."""

import contextlib
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline, journal
from tui_agent.history.log.records import Uncovered
from tui_agent.history.observe.scan import Scan, TooManyFiles, scan_everything
from tui_agent.history.store.database import Store
from tui_agent.interrupt import Interrupt
from tui_agent.workspace.coverage import Budgets, too_broad
from tui_agent.workspace.git import git_head
from tui_agent.workspace.system import own_module

if TYPE_CHECKING:
    from tui_agent.workspace.watcher import Watcher


@dataclass(frozen=True, slots=True)
class Coverage:
    progress: float | None = 0.0  # of the first scan; None once it has ended
    problem: str | None = None  # why commands are not covered at all
    files_left_out: int = 0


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
        self._closing = Interrupt()
        self._watcher: Watcher | None = None
        self._stored_bytes = 0
        self._outside_changes: set[str] = set()

    def start(self) -> None:
        """Begin the baseline in the background, if that has not happened yet."""
        with self._changed:
            if self._thread is None and not self._closing.is_set:
                self._thread = threading.Thread(target=self._prepare, name="baseline", daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._closing.set()
        with self._changed:  # which waits for a `start` on another thread
            thread = self._thread
        if thread:
            thread.join()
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
            problem, left_out = None, baseline.files_left_out(self._store)
        except (TuiAgentError, OSError) as error:
            problem = str(error)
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
                else:
                    done, total = map(int, line.split())
                    self._report(Coverage(done / total))
        if process.returncode:
            raise TuiAgentError(failure)

    def wait_until_ready(self, interrupt: Interrupt) -> None:
        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        self.start()
        with interrupt.waking(wake), self._changed:
            self._changed.wait_for(lambda: self.coverage.progress is None or interrupt.is_set)
        interrupt.check()

    def _catch_up(self, finishing: int | None = None) -> list[str]:
        assert self._watcher is not None
        with self._scanning:
            touched = self._watcher.take()
            try:
                scan = Scan(self._store, self._budgets, self._stored_bytes, finishing)
                scan.run(touched)
            except BaseException:
                self._watcher.put_back(touched)
                raise
            self._stored_bytes = scan.stored_bytes
            return scan.changed

    def outside_changes(self, *, look: bool) -> list[str]:
        """Paths changed between commands, each told once. Never waits for the baseline."""
        ready = self.coverage.progress is None and not self.coverage.problem
        # Without events a look is a whole walk, which only a command is worth.
        if look and ready and self._watcher and not self._watcher.problem:
            with contextlib.suppress(TuiAgentError, OSError):  # the next command will say so
                self._outside_changes.update(self._catch_up())
        paths, self._outside_changes = self._outside_changes, set()
        return sorted(paths)

    @contextlib.contextmanager
    def observing(self, call: int, interrupt: Interrupt) -> Iterator[None]:
        """Record what changes on disk during the block as effects of `call`."""
        self.wait_until_ready(interrupt)
        store = self._store
        if problem := self.coverage.problem or self._problem_in(self._catch_up_before_command):
            baseline.give_up_on(store, [call], problem)
            yield
            return
        head = git_head(store.workspace.root)
        baseline.begin_observing(store, call)
        try:
            yield
        finally:
            # If the store fails the call stays open, and a later scan records what differs.
            if problem := self._problem_in(lambda: self._catch_up(call)):
                baseline.give_up_on(store, [call], problem)
            if (now := git_head(store.workspace.root)) != head:
                moved = f"git's HEAD moved from {head or 'none'} to {now or 'none'}, and will stay"
                journal.note_uncovered(store, call, [Uncovered(".git/HEAD", moved)])
            baseline.end_observing(store, [call])

    def _catch_up_before_command(self) -> None:
        if baseline.abandoned_commands(self._store):
            scan_everything(self._store, self._budgets)
        self._outside_changes.update(self._catch_up())

    def _problem_in(self, scan: Callable[[], object]) -> str | None:
        """A tree that cannot be scanned must not stop commands: one of them may be the cure."""
        try:
            scan()
        except TooManyFiles as error:
            self._report(Coverage(None, str(error)))
            return str(error)
        except OSError as error:
            return f"the workspace could not be scanned ({error.strerror})"
        return None
