"""What is not covered stays as it is, and is named."""

import os

import pytest

from tests.support.project import Project, wait_until_old
from tui_agent.history.log import baseline
from tui_agent.history.log.records import Reversibility
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.store import blobs
from tui_agent.history.undo.plan import NothingToDo
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.text.versions import digest
from tui_agent.workspace.coverage import Budgets


@pytest.fixture
def tight(root):
    """1,000 bytes a file, 3,000 in all, and 30 files."""
    with Project(root, Budgets(file_mb=0.001, workspace_mb=0.003, workspace_files=30)) as project:
        project.turn()
        yield project


@pytest.fixture
def unwitnessed(monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")


@pytest.fixture(params=["on", "off"], ids=["witnessed", "observed"])
def either_way(request, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", request.param)


def remarks_of_undo(project):
    return " ".join(project.undo.undo().remarks)


def test_a_large_file_moved_into_a_new_folder_stays_with_it(tight, unwitnessed):
    tight.save("big.bin", bytes(2000))
    tight.shell("mkdir new && mv big.bin new/")

    remarks = remarks_of_undo(tight)
    assert sorted(tight.tree()) == ["new", "new/big.bin"]
    assert "Left new: it still holds new/big.bin" in remarks
    assert "big.bin: larger than the 0.001 MB budget" in remarks


def test_a_file_that_outgrew_the_budget_stays_unless_named(tight):
    tight.save("log", "small\n")
    tight.shell("head -c 2000 /dev/zero >> log; touch other")

    assert "Left log: it is too large" in remarks_of_undo(tight)
    assert list(tight.tree()) == ["log"]
    tight.undo.revert(1, ["log"], on_conflict="overwrite")
    assert tight.text("log") == "small\n"


def test_a_file_that_shrank_into_the_budget_is_not_taken_as_created(tight, unwitnessed):
    tight.save("log", bytes(2000))
    tight.shell("echo small > log")
    with pytest.raises(NothingToDo, match="Not covered: log"):
        tight.undo.revert(1)


def test_beside_a_large_data_set_the_source_is_covered_and_the_budget_holds(tight, root):
    for number in range(10):
        tight.save(f"data/{number}", os.urandom(900))
    with open(root / "huge.bin", "wb") as sparse:
        sparse.truncate(20_000_000_000)
    tight.save("zebra.py", "source\n")
    tight.shell("rm zebra.py")

    assert baseline.stored_bytes(tight.store) <= 3000
    assert tight.recorder.coverage.files_left_out == 8
    tight.undo.undo()
    assert tight.text("zebra.py") == "source\n"


def test_a_move_needs_no_room_in_a_full_budget(tight):
    for number in range(3):
        tight.save(f"data/{number}", os.urandom(900))
    before = tight.tree()
    tight.shell("mv data moved")
    tight.undo.undo()
    assert tight.tree() == before


def test_with_too_many_files_commands_run_and_say_that_they_are_not_recorded(tight):
    for command in ("mkdir many && touch many/{1..40}", "touch one-more"):
        tight.shell(command)
        assert tight.last_call().reversibility is Reversibility.IRREVERSIBLE
    assert "more than 30 files" in tight.recorder.coverage.problem
    assert "more than 30 files" in remarks_of_undo(tight)


def test_a_tree_that_cannot_be_scanned_does_not_stop_the_command_that_cures_it(project):
    project.turn()
    project.shell(
        "mkdir deep; cd deep; for _ in {1..25}; do n=$(printf %0200d); mkdir $n; cd $n; done"
    )
    assert "could not be scanned" in str(project.last_call().uncovered[0])
    project.shell("rm -rf deep")
    project.shell("touch a")
    project.undo.undo()
    assert project.tree() == {}


def test_the_home_folder_is_not_copied_but_its_edits_are_undoable(project, root, monkeypatch):
    monkeypatch.setenv("HOME", str(root))
    project.save("mail", "private\n")
    project.turn()
    project.shell("true")
    project.write("a.txt", "a\n")

    assert "home folder" in project.recorder.coverage.problem
    assert "home folder" in remarks_of_undo(project)
    assert list(project.tree()) == ["mail"]
    with pytest.raises(blobs.BlobError):
        blobs.get(project.store, digest(b"private\n"))


def test_files_that_an_interrupted_baseline_missed_are_not_the_agents(project):
    for number in range(450):
        project.save(f"f{number}", "")

    def stop(done, total):
        assert done < total
        raise Interrupted

    with pytest.raises(Interrupted):
        scan_everything(project.store, project.budgets, stop)
    project.restart()
    project.turn()
    project.shell("touch new")
    assert [effect.path for effect in project.last_call().file_effects] == ["new"]


def test_waiting_for_the_baseline_can_be_interrupted(project):
    (interrupt := Interrupt()).set()
    with pytest.raises(Interrupted):
        project.recorder.wait_until_ready(interrupt)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("mv node_modules x", "x: moved here"),
        ("touch src/pyvenv.cfg", "src: installed packages"),
        ("rm env/pyvenv.cfg", "env: installed packages"),
        ("echo x >> node_modules/pkg/index.js", "node_modules: installed packages"),
        ("mv ../outside in", "in: moved here"),
        ("mkfifo pipe", "pipe: not a regular file"),
    ],
)
def test_a_change_of_coverage_is_never_a_create_or_a_delete(project, root, command, named):
    paths = ("node_modules/pkg/index.js", "src/a.py", "env/pyvenv.cfg", "env/lib.py")
    for path in (*paths, "../outside/precious"):
        project.save(path, path)
    wait_until_old(root / "../outside/precious")
    project.turn()
    project.shell(command)
    after = project.tree()

    assert named in remarks_of_undo(project)
    assert project.tree() == after


def test_a_folder_made_unreadable_gets_its_mode_back(project):
    project.save("src/a.py", "old\n")
    before = project.tree()
    project.turn()
    project.edit("src/a.py", "old", "new")
    project.shell("chmod 600 src")

    if project.undo.undo().left:  # only root can see into it
        project.undo.revert(1)
    assert project.tree() == before


def test_a_store_inside_the_workspace_is_never_recorded(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(root / "own"))
    with Project(root) as project:
        project.turn()
        project.shell("touch a")
        call = project.last_call()
    assert ([effect.path for effect in call.file_effects], call.uncovered) == (["a"], ())
