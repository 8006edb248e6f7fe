"""A failure at every I/O step. The next start must find each operation done or not done."""

import os
import sqlite3
import time
from collections import Counter

import pytest

from tests.reliability.children import Child, become_ordinary_user, command, in_child
from tests.reliability.io_steps import die, fail, stepping, tear
from tests.reliability.scenes import Snapshot, assert_sound, furnish, opened, turn_of_every_kind
from tests.reliability.size import sliced
from tests.support.project import Project, save, tree
from tui_agent.errors import TuiAgentError
from tui_agent.history.log import baseline
from tui_agent.history.log.conversation import Conversation
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.undo.manager import UndoManager
from tui_agent.tools.files.edit import EditTool
from tui_agent.tools.files.write import WriteTool
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.disk import Disk, changed_before

each_fault = pytest.mark.parametrize("fault", [fail, die, tear], ids=lambda fault: fault.__name__)


def run_faulty(work, at=None, fault=None):
    """Whether `work` claimed success, which is None if it died, and the steps it took."""

    def stepped():
        become_ordinary_user()
        with stepping(at, fault) as steps:
            return work(), steps

    return Child(stepped).wait() or (None, [])


@pytest.fixture
def at_every_step(tmp_path, root, home, record_property, request):
    """Runs `work` with a fault at each step, then `check`, which names the outcome."""

    def sweep(work, fault, check, quick=5):
        start = Snapshot(tmp_path, root, home)
        succeeded, steps = run_faulty(work)
        assert succeeded
        chosen = [at for at, step in enumerate(steps) if fault is not tear or step == "file.write"]
        outcomes = Counter()
        for at in sliced(chosen, quick, request.node.name):
            start.restore()
            print("step", at, steps[at])
            succeeded, _ = run_faulty(work, at, fault)
            assert (succeeded is None) == (fault in (die, tear))
            outcomes[in_child(lambda claim=succeeded: become_ordinary_user() or check(claim))] += 1
        for outcome, count in sorted(outcomes.items()):
            record_property(outcome, count)

    return sweep


def wholly(root, before, after, is_recorded):
    """A check that the tree, the record and what the user was told all agree."""

    def check(succeeded):
        left_by_the_failure = tree(root)
        with opened(root) as store:
            assert_sound(store)
            done = is_recorded(store)
        assert tree(root) == (after if done else before)
        if succeeded is not None:
            assert (succeeded, left_by_the_failure) == (done, tree(root))
        return "done" if done else "not done"

    return check


def has_operation(kind):
    return lambda store: bool(store.value("SELECT 1 FROM operations WHERE kind = ?", kind))


def undo(root):
    return command(root, "undo").code == 0


@each_fault
@pytest.mark.parametrize("path", ["plain.txt", "linked.txt", "new/deep/file.txt"])
def test_a_tool_write(root, at_every_step, fault, path):
    furnish(root)
    before = tree(root)
    old = before[path][2] if path in before else None
    if old:
        tool, arguments = EditTool(root), {"old_string": "first", "new_string": "THE SECOND"}
    else:
        tool, arguments = WriteTool(root), {"content": "brand new\n"}
    mask = os.umask(0)
    os.umask(mask)
    folder = ("folder", 0o777 & ~mask)
    if old:
        names = [name for name, entry in before.items() if entry == before[path]]
        written = dict.fromkeys(names, (*before[path][:2], old.replace(b"first", b"THE SECOND")))
    else:
        written = {"new": folder, "new/deep": folder, path: ("file", 0o666 & ~mask, b"brand new\n")}
    whole = wholly(root, before, before | written, has_operation("write"))

    def check(succeeded):
        outcome = whole(succeeded)
        assert (root / "linked.txt").samefile(root / "other-name.txt")
        return outcome

    # The store does not exist yet, so its creation is tried too.
    at_every_step(lambda: tool.run({"path": path, **arguments}).ok, fault, check, quick=4)


@each_fault
def test_an_undo_of_every_kind_of_change(root, at_every_step, fault):
    original, changed = turn_of_every_kind(root)
    whole = wholly(root, changed, original, has_operation("undo"))

    def check(succeeded):
        outcome = whole(succeeded)
        with opened(root) as store:
            assert (Conversation.latest(store).head is None) == (outcome == "done")
        assert outcome == "done" or undo(root)
        assert tree(root) == original
        assert (root / "linked.txt").samefile(root / "other-name.txt")
        return outcome

    at_every_step(lambda: undo(root), fault, check, quick=10)


def test_the_workspace_moves_during_an_undo(root, at_every_step):
    original, changed = turn_of_every_kind(root)
    elsewhere = root.with_name("elsewhere")

    def check(_):
        elsewhere.rename(root)
        return wholly(root, changed, original, has_operation("undo"))(None)

    at_every_step(lambda: undo(root), lambda _: root.rename(elsewhere), check)


@each_fault
def test_a_redo_of_every_kind_of_change(root, at_every_step, fault):
    original, changed = turn_of_every_kind(root)
    assert undo(root)
    check = wholly(root, original, changed, has_operation("redo"))
    at_every_step(lambda: command(root, "redo").code == 0, fault, check, quick=3)


@each_fault
@pytest.mark.parametrize("last_step", ["file.truncate", "os.chmod"])
def test_recovery_itself(root, home, tmp_path_factory, at_every_step, fault, last_step):
    _, changed = turn_of_every_kind(root)
    start = Snapshot(tmp_path_factory.mktemp("start"), root, home)
    _, steps = run_faulty(lambda: undo(root))
    start.restore()
    last = max(at for at, step in enumerate(steps) if step == last_step)
    run_faulty(lambda: undo(root), last, tear if last_step == "file.truncate" else die)
    assert tree(root) != changed

    def check(_):
        return wholly(root, changed, None, has_operation("undo"))(None)

    at_every_step(lambda: command(root, "log").code == 0, fault, check, quick=3)


@pytest.mark.parametrize("fault", [fail, die], ids=lambda fault: fault.__name__)
def test_the_baseline(root, at_every_step, fault):
    furnish(root)
    before = tree(root)

    def scan():
        try:
            with opened(root) as store:
                scan_everything(store, Budgets())
        except (TuiAgentError, OSError):
            return False
        return True

    def check(_):
        assert scan()
        with opened(root) as store:
            assert_sound(store)
            assert not store.value("SELECT 1 FROM effects")
            for path in before:
                assert baseline.entry(store, path).state == Disk(root).read(path).state
        assert tree(root) == before
        return "completed by the next scan"

    at_every_step(scan, fault, check)


def test_a_move_is_still_a_move_when_its_scan_is_cut_in_two(root):
    save(root, "old/a.txt", "first\n")
    before = tree(root)
    while not changed_before((root / "old/a.txt").stat(), time.time_ns()):
        time.sleep(0.005)

    def move_and_die():
        with Project(root) as project:
            project.turn()
            project.shell("true")
            reader = sqlite3.connect(project.store.path, check_same_thread=False)
            with stepping(lambda: reader.execute("SELECT 1 FROM effects").fetchall(), die):
                project.shell("mv old new")

    Child(move_and_die).wait()

    assert command(root, "revert", "1", "--path", ".").code == 0
    assert tree(root) == before


@pytest.mark.parametrize("fault", [fail, die], ids=lambda fault: fault.__name__)
def test_pruning(root, at_every_step, fault):
    save(root, "notes.txt", "version 0\n")
    with Project(root) as project:
        for version in range(4):
            project.turn()
            project.edit("notes.txt", f"version {version}", f"version {version + 1}")
        long_ago = time.time() - 2 * Budgets().keep_days * 86_400
        project.store.rows("UPDATE turns SET started = ? WHERE id <= 2", long_ago)

    def check(_):
        with opened(root) as store:
            assert_sound(store)
            manager = UndoManager(Conversation.latest(store))
            turns = [turn.id for turn in manager.turns()]
            assert turns in ([1, 2, 3, 4], [3, 4])
            for turn in reversed(turns):
                manager.undo()
                assert (root / "notes.txt").read_text() == f"version {turn - 1}\n"
        return "done" if len(turns) == 2 else "not done"

    at_every_step(lambda: command(root, "gc").code == 0, fault, check)
