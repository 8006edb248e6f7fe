"""Undoing what a shell command changed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import files, needs_witness, origins, paused, wait_until_let_go
from tests.support.project import Project, numbered
from tui_agent.history.log.diffs import diffs_of
from tui_agent.history.log.records import Origin, Reversibility, Status
from tui_agent.interrupt import Interrupt
from tui_agent.tools.call import CallContext

GIT = "git -c user.name=Me -c user.email=me@example.com -c commit.gpgsign=false"


def effects(project):
    return {effect.path: effect.origin for effect in project.last_call().file_effects}


def round_trip(project, command):
    """Run it, and check that undo and redo are both exact."""
    before = project.tree()
    project.turn()
    assert project.shell(command).data["exit_code"] == 0
    after = project.tree()
    assert after != before
    project.undo.undo()
    assert project.tree() == before, command
    project.undo.redo()
    assert project.tree() == after, command
    project.undo.undo()


@pytest.mark.parametrize("git", [False, True])
def test_everything_comes_back(project, root, git):
    for path in ("data/set/rows.csv", "src/a.py", "src/pkg/b.py", "run.sh", ".env"):
        project.save(path, f"{path}\n")
    project.save(".gitignore", "data/\n.env\n")
    (root / "data/empty").mkdir(mode=0o700)
    (root / ".env").chmod(0o600)
    (root / "link").symlink_to("src/a.py")
    if git:
        subprocess.run(["git", "init", "-q"], cwd=root, check=True)

    for command in [
        "rm -rf data/",
        "mv src lib",
        "mv src lib && echo more >> lib/pkg/b.py",
        "mv src lib && mkdir src && echo a new and longer file > src/a.py",
        "mv src t && mv data src && mv t data",
        "rm .env && echo KEY=other > .env",
        "echo src/ > .gitignore",
        "chmod +x run.sh && chmod 500 src/pkg",
        "ln -sfn nowhere link && ln -s src/pkg folder-link",
        "rm run.sh && mkdir -p run.sh/deep && echo x > run.sh/deep/x",
        "rm -r src && echo file > src",
        "rm -r src && ln -s data src",
        "rm link && mkdir link",
        "printf '\\0\\377' > run.sh && : > empty",
        "touch -r run.sh stamp && echo RUN.SH > run.sh && touch -r stamp run.sh && rm stamp",
        "mv src ../moved-out",
        "echo x > 'with space' && echo y > $'line\\nfeed' && echo z > ./-rf",
    ]:
        round_trip(project, command)


def test_a_formatter_over_2000_files(project):
    for number in range(2000):
        project.save(f"pkg{number % 20}/m{number}.py", f"x={number}\n")
    before = project.tree()
    project.turn()
    project.shell("for file in */*.py; do echo '# tidy' >> $file; done")

    assert len(project.undo.undo().changes) == 2000
    assert project.tree() == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_file_names_that_are_not_utf8(project):
    project.save(os.fsdecode(b"caf\xe9/\xff.txt"), "old\n")
    round_trip(project, "mv caf* plain && echo new > $'\\xfe'")


def test_a_folder_is_still_watched_after_it_moves_in_or_around(project, tmp_path):
    (tmp_path / "outside/deep").mkdir(parents=True)
    project.turn()
    project.shell("mv ../outside in")
    round_trip(project, "echo x > in/deep/x")
    project.shell("mv in renamed")
    round_trip(project, "echo x > renamed/deep/x")


def test_a_command_is_previewed_and_a_file_can_be_toggled_off(project):
    project.turn()
    with project.command_running():
        project.save("built.txt", "by the command\n")
        project.save("notes.txt", "by my editor\n")
    assert project.last_call().reversibility is Reversibility.PARTIAL
    plan = project.undo.plan_undo()
    assert plan.needs_preview

    project.undo.apply(plan, selected={"built.txt"})
    assert list(project.tree()) == ["notes.txt"]


def test_my_changes_between_commands_are_told_once_and_never_undone(project):
    project.save("a.txt", numbered())
    project.turn()
    project.shell("mkdir __pycache__")
    project.save("a.txt", numbered(line_40="mine"))
    project.save("__pycache__/a.pyc", "noise")
    project.write("tool.txt", "not mine\n")
    project.shell("echo more >> a.txt")

    assert project.recorder.outside_changes(look=True) == ["a.txt"]
    assert project.recorder.outside_changes(look=True) == []
    project.undo.undo()
    assert project.text("a.txt") == numbered(line_40="mine")


def test_a_move_shows_as_a_rename(project):
    project.save("old.txt", "same\n")
    project.turn()
    project.shell("mv old.txt new.txt")
    (diff,) = diffs_of(project.store, project.last_call().file_effects)
    assert (diff.renamed_from, diff.path) == ("old.txt", "new.txt")


@pytest.mark.parametrize("command", [f"{GIT} commit -qam two", "git checkout -q other"])
def test_git_is_untouched_and_the_plan_says_that_head_moved(project, root, command):
    project.save("a.txt", "one\n")
    setup = f"git init -q && git add . && {GIT} commit -qm one && git branch other"
    subprocess.run(setup, shell=True, cwd=root, check=True)
    project.turn()
    project.shell(f"echo two > a.txt && {command}")
    git_data = {path: path.read_bytes() for path in (root / ".git").rglob("*") if path.is_file()}

    (remark,) = project.undo.undo().remarks
    assert "stays on" in remark
    assert project.text("a.txt") == "one\n"
    assert all(path.read_bytes() == content for path, content in git_data.items())


def test_a_command_that_fails_times_out_or_is_interrupted_is_recorded(project, root):
    project.turn()
    project.shell("touch failed; exit 3")
    assert list(effects(project)) == ["failed"]

    interrupt = Interrupt()
    context = CallContext(interrupt=interrupt, on_output=lambda _: interrupt.set())
    project.call("shell", command="touch stopped; echo ready; sleep 60", context=context)
    assert list(effects(project)) == ["stopped"]

    project.call("shell", command="touch late; sleep 60", timeout=0.3)
    assert set(effects(project)) == {"late"} & set(project.tree())
    assert project.last_call().status is Status.FAILED

    project.undo.undo()
    assert project.tree() == {}


def test_work_done_after_a_kill_is_never_undone_unless_named(project, root):
    project.save("a.txt", "old\n")
    script = (
        "import pathlib, sys; from tests.support.project import Project\n"
        "project = Project(pathlib.Path(sys.argv[1])); project.turn()\n"
        "project.shell('echo half > built.txt; kill -9 $PPID')"
    )
    killed = subprocess.run([sys.executable, "-c", script, root], cwd=Path(__file__).parents[2])
    assert killed.returncode == -9
    project.save("a.txt", "days of work\n")

    with Project(root) as resumed:
        resumed.resume(project.conversation.id + 1)
        assert effects(resumed) == dict.fromkeys(["a.txt", "built.txt"], Origin.UNATTRIBUTED)
        assert resumed.last_call().status is Status.FAILED
        assert resumed.undo.undo().changes == ()
        assert resumed.undo.revert(1).changes == ()
        resumed.undo.revert(1, ["built.txt"])
    assert (list(project.tree()), project.text("a.txt")) == (["a.txt"], "days of work\n")


def test_a_command_does_not_claim_another_instances_edit_or_undo(project, root):
    project.save("a.txt", "old\n")
    with Project(root) as other:
        other.turn()
        other.write("undone.txt", "x\n")
        project.turn()
        with project.command_running():
            other.undo.undo()
            other.turn()
            other.write("new/other.txt", "x\n")
            project.save("a.txt", "command\n")
            other.edit("a.txt", "command", "command, then edit")
        other.undo.undo()

    assert effects(project) == {"a.txt": Origin.OBSERVED}
    project.undo.undo()
    assert (list(project.tree()), project.text("a.txt")) == (["a.txt"], "old\n")


def test_changes_while_two_commands_overlap_are_unattributed(project, root):
    with Project(root) as other:
        project.turn()
        other.turn()
        with project.command_running():
            project.save("before", "")
            with other.command_running():
                project.save("during", "")
            project.save("after", "")

        assert effects(project) == {"before": Origin.OBSERVED, "after": Origin.OBSERVED}
        assert effects(other) == {"during": Origin.UNATTRIBUTED}
        plan = other.undo.plan_undo()
        assert plan.default_selection == frozenset()
        other.undo.apply(plan, selected={"during"})
    assert sorted(project.tree()) == ["after", "before"]


class TestHardLinks:
    @pytest.fixture
    def linked(self, project, root):
        """a stands alone; b and c are one file."""
        project.save("a", "a\n")
        project.save("b", "b\n")
        os.link(root / "b", root / "c")
        return project

    @pytest.mark.parametrize("command", ["ln -f b a", "ln -f a b", "echo x >> b && rm b c"])
    def test_undo_of_a_new_link_does_not_clobber_its_source(self, linked, command):
        round_trip(linked, command)

    def test_a_write_shows_under_every_name_and_they_stay_one_file(self, linked, root):
        round_trip(linked, "echo more >> b")
        assert (root / "b").samefile(root / "c")

    def test_a_write_is_seen_even_if_the_name_it_went_through_is_gone(self, linked):
        round_trip(linked, "echo more >> b && rm b")

    def test_a_name_that_is_toggled_off_keeps_its_content(self, linked):
        linked.turn()
        linked.shell("echo more >> b")
        linked.undo.apply(linked.undo.plan_undo(), selected={"b"})
        assert (linked.text("b"), linked.text("c")) == ("b\n", "b\nmore\n")

    def test_my_linked_backup_of_an_edit_survives_the_undo(self, linked, root, tmp_path):
        linked.turn()
        linked.write("a", "new\n")
        os.link(root / "a", tmp_path / "backup")
        linked.undo.undo()
        assert (linked.text("a"), (tmp_path / "backup").read_text()) == ("a\n", "new\n")


def test_a_storm_of_changes_is_recorded_whole_and_so_is_the_command_after_it(project):
    for number in range(1200):
        project.save(f"many/{number}.txt", "old\n")
    before = project.tree()
    project.turn()
    project.shell("for round in 1 2; do sed -i s/old/new/ many/*; done")
    project.shell("echo later > later.txt")

    assert [len(call.file_effects) for call in project.undo.effects()] == [1200, 1]
    project.undo.undo()
    assert project.tree() == before


@needs_witness
def test_the_git_file_of_a_new_work_tree_is_no_effect_however_long_the_command_goes_on(project):
    project.turn()
    with paused(project, "mkdir wt; echo 'gitdir: elsewhere' > wt/.git; echo 1 > wt/a"):
        wait_until_let_go(project, "wt/.git")

    assert list(origins(project)) == ["wt", "wt/a"]
    project.undo.undo(despite_git=True)
    assert files(project) == {"wt/.git": "gitdir: elsewhere\n"}
