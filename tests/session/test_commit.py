import os
import subprocess

import pytest

from tests.session.test_review import revert, reviewed, scope_of, shown
from tests.support.project import numbered
from tui_agent.errors import TuiAgentError
from tui_agent.session.commit import Git
from tui_agent.session.review import Lines
from tui_agent.workspace.paths import Workspace


def git(root, *words):
    return subprocess.run(
        ["git", *words], cwd=root, check=True, capture_output=True
    ).stdout.decode()


def make_repository(root):
    git(root, "init", "-q")
    git(root, "config", "user.name", "Someone")
    git(root, "config", "user.email", "someone@example.com")


def commit_all(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")


def hook(project, script):
    project.save(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n")
    (project.root / ".git/hooks/pre-commit").chmod(0o755)


def commit(project, name="", hunk=None):
    scope, file = reviewed(project, name)
    picked = [(diff, True) for diff in scope.diffs]
    if hunk is not None:
        picked = [(file.with_only(Lines.of([file.hunks[hunk]])), False)]
    repository = Git(project.store.workspace, os.environ)
    return repository.commit(repository.propose(picked), "#1: Spell it\n")


@pytest.fixture
def edited(project):
    make_repository(project.root)
    project.save("a.txt", numbered(30))
    project.save("b.txt", "b\n")
    commit_all(project.root)
    scope_of(project)
    project.turn()
    project.edit("a.txt", "line 3\n", "three\n")
    project.edit("a.txt", "line 15\n", "fifteen\n")
    return project


def test_one_hunk_is_committed_and_what_i_staged_stays_staged(edited):
    root, mine = edited.root, numbered(30, line_25="mine")
    work = edited.text("a.txt").replace("line 25", "mine")
    edited.save("a.txt", mine)
    edited.save("b.txt", "staged\n")
    git(root, "add", "a.txt", "b.txt")
    edited.save("a.txt", work)

    assert commit(edited, hunk=1).endswith(" #1: Spell it")

    assert git(root, "show", "HEAD:a.txt") == numbered(30, line_15="fifteen")
    assert git(root, "show", ":a.txt") == mine.replace("line 15", "fifteen")
    assert git(root, "status", "--short") == "MM a.txt\nM  b.txt\n"
    assert edited.text("a.txt") == work
    assert shown(edited, "commit") == [
        *("-line 3 by 1", "-line 25 by you", "+three by 1", "+mine by you")
    ]


def test_a_hook_sees_only_the_commit_and_can_refuse_it_or_add_to_it(edited):
    edited.save("b.txt", "staged\n")
    git(edited.root, "add", "b.txt")
    hook(edited, "echo refused: $(git diff --cached --name-only); exit 1")
    with pytest.raises(TuiAgentError, match=r"refused: a\.txt$"):
        commit(edited)
    assert git(edited.root, "status", "--short") == " M a.txt\nM  b.txt\n"
    hook(edited, "echo 1 > stamp; git add stamp")
    assert commit(edited).endswith("than was shown: stamp")
    assert git(edited.root, "status", "--short") == "M  b.txt\n"


def test_my_earlier_changes_and_ignored_files_are_not_swept_in(edited):
    edited.save(".git/info/exclude", "*.log\n")
    edited.save("b.txt", "mine\nb\nc\n")
    git(edited.root, "commit", "-qm", "Grow", "b.txt")
    edited.save("b.txt", "mine, changed\nb\nc\n")
    edited.turn()
    edited.edit("b.txt", "\nc\n", "\nsea\n")
    edited.write("run.log", "noise\n")
    commit(edited, "2")
    assert git(edited.root, "show", "HEAD:b.txt") == "mine\nb\nsea\n"
    assert git(edited.root, "ls-files") == "a.txt\nb.txt\n"


def test_a_first_commit_and_every_kind_of_change(project):
    make_repository(project.root)
    project.turn()
    project.shell("echo a > ':a [1]*'; echo b > b; echo c > c; ln -s b link")
    commit(project, "commit")
    project.turn()
    project.shell("mv b moved; rm link; chmod +x c; echo more >> :a*")
    commit(project, "2")
    assert git(project.root, "status", "--short") == ""
    assert not scope_of(project, "commit").diffs


@pytest.mark.parametrize("setting", ["true", "input"])
def test_line_ends_that_git_converts_are_no_change(project, setting):
    make_repository(project.root)
    git(project.root, "config", "core.autocrlf", setting)
    project.save("a.txt", "a\r\nb\r\n")
    commit_all(project.root)
    project.turn()
    project.edit("a.txt", "b", "c")
    assert shown(project, "commit") == ["-b\r by 1", "+c\r by 1"]
    commit(project)
    assert git(project.root, "show", "HEAD:a.txt") == "a\nc\n"


def test_a_workspace_inside_the_repository(edited):
    edited.save("sub/c.txt", "c\n")
    repository = Git(Workspace(edited.root / "sub"), os.environ)
    (diff,) = repository.uncommitted()
    repository.commit(repository.propose([(diff, True)]), "Add c")
    assert git(edited.root, "status", "--short") == " M a.txt\n"


def test_it_stops_in_the_middle_of_a_merge_and_outside_a_repository(edited, tmp_path_factory):
    edited.save(".git/MERGE_HEAD", git(edited.root, "rev-parse", "HEAD"))
    with pytest.raises(TuiAgentError, match="middle of a merge"):
        commit(edited)
    with pytest.raises(TuiAgentError, match="not a git repository"):
        Git(Workspace(tmp_path_factory.mktemp("plain")), os.environ)


def test_a_new_conversation_reverts_an_earlier_ones_uncommitted_line(edited):
    edited.resume(None)
    revert(edited, "commit", hunk=0)
    assert edited.text("a.txt") == numbered(30, line_15="fifteen")


def test_a_new_secret_goes_in_only_if_it_is_picked(edited):
    edited.save(".env", "TOKEN=hunter2\n")
    repository = Git(edited.store.workspace, os.environ)
    everything = [(diff, True) for diff in repository.uncommitted()]
    proposal = repository.propose(everything, with_secrets=False)
    assert [diff.path for diff in proposal.diffs] == ["a.txt"]
    assert proposal.remarks[0].startswith(".env is left out")
    assert len(repository.propose(everything).diffs) == 2
