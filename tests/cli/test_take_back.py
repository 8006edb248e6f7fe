"""What the command line says and asks where a take-back is not plain."""

import io
import shutil
import sys

import pytest

from tests.cli import test_commands
from tests.history.test_git import DIVERGE, START
from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.project import Project, save

cli = test_commands.cli


@pytest.fixture
def types(monkeypatch):
    def at_a_terminal(text):
        monkeypatch.setattr(sys, "stdin", io.StringIO(text))
        for stream in (sys.stdin, sys.stdout):
            monkeypatch.setattr(stream, "isatty", lambda: True)

    return at_a_terminal


def test_git_stops_it_with_the_command_and_a_way_on(cli, project, root):
    project.save("a.txt", "old\n")
    user_runs(root, "git init -q && git add -A && git commit -qm a; echo mine > a.txt; git stash")
    project.turn()
    project.shell("git stash pop")

    for options in (["--dry-run"], ["--on-conflict", "overwrite"], []):
        code, output = cli("undo", *options)
        assert code == 3 and "git stash store" in output and project.text("a.txt") == "mine\n"
    assert cli("undo", "--despite-git")[0] == 0 and project.text("a.txt") == "old\n"


def test_the_work_that_an_abort_discards_is_named_and_at_a_terminal_kept(cli, project, root, types):
    project.save("a.txt", "old\n")
    user_runs(root, f"{START} && {DIVERGE}")
    project.turn()
    project.call("shell", command="git merge feature")
    user_runs(root, "echo mine > new.txt && git add new.txt")

    code, output = cli("undo")
    assert code == 3 and "`git merge --abort` discards your work in new.txt." in output
    types("y\n\n")
    assert cli("undo")[0] == 0 and user_runs(root, "git status --porcelain") == "?? new.txt"


def test_a_stop_that_was_passed_is_not_told_again(cli, project, root):
    project.save("a.txt", "old\n")
    user_runs(root, f"{START} && {DIVERGE} && git merge feature", check=False)
    project.turn()
    project.write("a.txt", "settled\n")
    user_runs(root, "git commit -qam merged")
    assert "during a `git merge` that is over" in cli("undo")[1]
    code, output = cli("undo", "--despite-git")
    assert code == 0 and "git merge" not in output


def test_with_no_turn_to_undo_an_earlier_conversations_is_named(cli, project):
    project.turn("Add a file")
    project.write("a.txt", "agent\n")
    project.resume(None)
    project.turn()
    project.undo.undo()
    code, output = cli("undo")
    assert code == 1 and "turn 1, “Add a file”, and `revert 1`" in output


@pytest.mark.parametrize(
    ("typed", "code", "left"), [("\n", 0, []), ("2\n\n", 0, ["mine"]), ("n\n", 3, ["its", "mine"])]
)
def test_unwitnessed_changes_are_shown_first_at_a_terminal(cli, project, types, typed, code, left):
    project.turn()
    with project.command_running():
        project.save("its", "a\n")
        project.save("mine", "b\n")
    types(typed)
    found, output = cli("undo")
    assert "2 [x] delete mine" in output
    assert (found, sorted(project.tree())) == (code, left)


def test_witnessed_changes_need_no_look(cli, project, types):
    project.turn()
    project.shell("echo a > its")
    if project.last_call().file_effects[0].origin != "witnessed":
        pytest.skip("there is no witness here")
    types("n\n")
    assert not project.undo.plan_undo().needs_preview
    assert cli("undo")[0] == 0 and project.tree() == {}


def test_a_file_that_i_have_been_editing_stays_when_nothing_tells_who_saved_it(cli, project):
    project.save("mine", "first\n")
    project.turn()
    project.shell("true")
    project.save("mine", "second\n")
    project.turn()
    with project.command_running():
        project.save("its", "a\n")
        project.save("mine", "third\n")
    code, output = cli("undo")
    assert code == 0 and "Left mine" in output and "tui-agent revert 2 --path mine" in output
    assert list(project.tree()) == ["mine"] and project.text("mine") == "third\n"


@pytest.mark.parametrize("by_option", [True, False])
def test_a_history_that_may_be_another_projects_is_confirmed_once(cli, root, types, by_option):
    for name in "abc":
        save(root, name, name)
    with Project(root) as project:
        for content in ("one\n", "two\n"):
            project.turn()
            project.shell(f"printf '{content}' > new")
    copy = shutil.copytree(root, root.with_name("copy"))
    for file in root.iterdir():
        file.unlink()
    root.rmdir()
    copy.rename(root)

    code, output = cli("-C", str(root), "undo")
    assert code == 3 and "--same-project" in output and (root / "new").read_text() == "two\n"
    if not by_option:
        types("y\n\n\n")
    assert cli("-C", str(root), "undo", *["--same-project"] * by_option)[0] == 0
    assert cli("-C", str(root), "undo")[0] == 0 and not (root / "new").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who writes to a file")
def test_a_file_that_a_server_writes_is_not_offered_and_if_named_needs_a_restart(cli, project):
    project.turn()
    project.shell("echo agent > app.db")
    with open(project.root / "app.db", "a"):
        said = cli("undo")[1]
        assert "has it open for writing" in said and "all the same" not in said
        assert "Restart it" in cli("revert", "1", "--path", "app.db")[1]
