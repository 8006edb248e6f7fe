"""What is not covered stays as it is, and is named."""

import contextlib
import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import needs_witness, origins, paused, sandboxed
from tests.support.project import Project, wait_for, wait_until_old
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.history.log import baseline
from tui_agent.history.log.records import Reversibility
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.store import blobs
from tui_agent.history.undo.plan import NothingToDo
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.text.versions import digest
from tui_agent.tools.call import CallContext
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.disk import MAX_FILE_BYTES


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


@pytest.mark.parametrize("restart", [False, True])
def test_coverage_returns_once_the_files_are_gone(tight, restart):
    tight.shell("mkdir many && touch many/{1..40}")
    if restart:
        tight.restart()
    tight.shell("rm -r many; touch unseen")
    assert tight.recorder.coverage.problem is None

    tight.turn()
    tight.shell("echo new > unseen")
    tight.undo.undo()
    assert tight.text("unseen") == "" and "user" not in origins(tight)["unseen"]


def test_the_largest_files_give_way_to_a_new_small_one(tight, either_way):
    for name, size in (("a", 1000), ("b", 999), ("c", 998)):
        tight.save(f"data/{name}", os.urandom(size))
    tight.shell("true")
    tight.save("main.py", "source\n")
    tight.shell("rm main.py")

    assert list(baseline.left_out(tight.store)) == ["data/a"]
    assert tight.recorder.unkept(witnessed=False) == ["data/a"]
    tight.undo.undo()
    assert tight.text("main.py") == "source\n" and baseline.stored_bytes(tight.store) <= 3000


@needs_witness
class TestBeyondTheBudgets:
    def test_a_file_is_kept_as_it_is_destroyed_so_undo_and_redo_are_exact(self, tight):
        tight.save("small.txt", "small\n")
        for number, command in enumerate(
            [
                "gzip data.csv",
                "rm data.csv",
                "echo small > data.csv",
                "sed -i s/^/x/ data.csv",
                "mv small.txt data.csv",
                "mkdir new && mv data.csv new/",
                "ln data.csv other && : > other",
                "mv set moved && rm -r moved",
                "echo more >> data.csv",
                "mv set archive",
                "mv set/rows.csv set/renamed.csv; mv set archive",
            ]
        ):
            # New and larger, so that no copy of them is stored.
            for path in ("data.csv", "set/rows.csv"):
                tight.save(path, os.urandom(5000 + number))
            before = tight.tree()
            tight.turn()
            assert tight.shell(command).data["exit_code"] == 0
            after = tight.tree()

            assert remarks_of_undo(tight) == "" and tight.tree() == before, command
            tight.recorder.look()
            tight.undo.redo()
            assert tight.tree() == after, command
            tight.undo.undo()

    def test_one_that_is_renamed_and_then_moved_with_its_folder_comes_back_once(self, tight):
        tight.save("data/big.bin", os.urandom(5000))
        before = tight.tree()
        tight.shell("mv data/big.bin data/b2.bin")
        tight.shell("mv data archive")
        tight.shell("echo more >> archive/b2.bin")
        assert remarks_of_undo(tight) == "" and tight.tree() == before

    def test_it_is_stored_even_if_we_are_killed_before_the_command_ends(self, tight, root):
        tight.save("data.csv", "rows\n" * 1000)
        script = (
            "import pathlib, sys; from tests.support.project import *\n"
            "project = Project(pathlib.Path(sys.argv[1]), Budgets(file_mb=0.001))\n"
            "project.turn(); project.shell('rm data.csv; kill -9 $PPID')"
        )
        killed = subprocess.run([sys.executable, "-c", script, root], cwd=Path(__file__).parents[2])
        assert killed.returncode == -9
        wait_for(lambda: not baseline.open_commands(tight.store))

        tight.undo.revert(2)
        assert tight.text("data.csv") == "rows\n" * 1000

    def test_so_is_one_that_the_workspaces_budget_left_out(self, tight):
        for number in range(5):
            tight.save(f"data/{number}", os.urandom(900))
        before = tight.tree()
        tight.shell("rm -r data")
        tight.undo.undo()
        assert tight.tree() == before

    @pytest.mark.parametrize(
        "command",
        [
            "rm huge",
            "echo x >> huge",
            ": > huge",
            "touch a; mv a huge",
            "mv huge b; rm b",
            "ln huge c && : > c",
        ],
    )
    def test_in_the_sandbox_a_write_that_cannot_be_kept_is_refused(self, tight, root, command):
        with open(root / "huge", "wb") as sparse:
            sparse.truncate(MAX_FILE_BYTES + 1)
        with sandboxed(tight) as context:
            response = tight.call("shell", command=command, context=context)

        assert response.data["exit_code"] == 1
        assert "Too large for undo to keep" in response.text and "outside=" in response.text
        assert max(file.stat().st_size for file in root.iterdir()) == MAX_FILE_BYTES + 1

    def test_in_the_sandbox_a_command_may_remove_a_huge_file_of_its_own(self, tight):
        halves = "truncate -s 200M scratch", "rm scratch"
        with sandboxed(tight) as context, paused(tight, *halves, context):
            tight.recorder.look()
        assert not (tight.root / "scratch").exists()

    def test_outside_it_what_was_made_from_such_a_file_stays(self, tight, root):
        with open(root / "huge", "wb") as sparse:
            sparse.truncate(MAX_FILE_BYTES + 1)
        tight.shell("head -c 10 huge > sample && rm huge")
        tight.undo.undo()
        assert list(tight.tree()) == ["sample"]

    @pytest.mark.parametrize(
        "script", ["mv ../thesis.tex a; mv a thesis.tex", "cp ../thesis.tex .; rm ../thesis.tex"]
    )
    def test_the_only_copy_stays_though_only_a_script_named_it(self, project, root, script):
        project.save("../thesis.tex", "years of work\n")
        project.save("../script.sh", f"{script}; touch other\n")
        wait_until_old(root / "../thesis.tex")
        project.turn()
        project.shell("sh ../script.sh")
        project.undo.undo()
        assert list(project.tree()) == ["thesis.tex"]


def test_caches_are_silent_and_packages_get_one_line(project, either_way):
    for path in (".venv/lib/old.py", "env/pyvenv.cfg", "env/lib/a.py", ".pytest_cache/v/old"):
        project.save(path, "")
    project.turn()
    project.shell(
        "touch .pytest_cache/v/new; mkdir target {.,.venv/lib,env/lib}/__pycache__; "
        "touch target/CACHEDIR.TAG target/out {.,.venv/lib,env/lib}/__pycache__/a.pyc"
    )
    assert project.last_call().uncovered == ()

    project.shell("touch .venv/lib/{1..50}.py")
    assert list(map(str, project.last_call().uncovered)) == [".venv: installed packages"]


def test_many_files_that_were_moved_in_get_one_line(project, root, either_way):
    for number in range(500):
        project.save(f"node_modules/part{number % 7}/{number}", str(number))
    wait_until_old(root / "node_modules/part2/499")
    project.turn()
    project.shell("mv node_modules vendor")
    assert [each.path for each in project.last_call().uncovered] == ["node_modules", "vendor"]


def test_a_write_600_folders_deep(project):
    deep = "d/" * 600
    project.turn()
    project.shell(f"mkdir -p {deep} && echo one > {deep}f")
    project.turn()
    project.shell(f"echo two > {deep}f")
    project.undo.undo()
    assert project.text(f"{deep}f") == "one\n"
    project.undo.undo()
    assert not (project.root / "d").exists()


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


def test_with_no_witness_the_model_learns_why_a_large_file_is_read_only(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")
    (root / "large.bin").write_bytes(bytes(2_000_000))
    with Project(root, Budgets(file_mb=1)) as project:
        project.turn()
        unkept = functools.partial(project.recorder.unkept, witnessed=False)
        with contextlib.closing(Sandbox(project.store.workspace, unkept)) as sandbox:
            if sandbox.problem:
                pytest.skip(sandbox.problem)
            context = CallContext(executor=sandbox.executor())
            response = project.call("shell", command="echo 1 >> large.bin", context=context)

    assert "too large for undo to keep: large.bin" in response.text


@needs_witness
def test_a_write_that_the_sandbox_refused_is_not_named_as_uncovered(project):
    project.save(".venv/lib/module.py", "x\n")
    project.turn()
    with sandboxed(project) as context:
        project.call("shell", command="touch .venv/.lock; rm .venv/lib/module.py", context=context)

    assert project.last_call().uncovered == ()
