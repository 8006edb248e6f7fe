"""Undo knows where git stands, and never writes or runs anything of it."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import WAIT, go_on, needs_witness, paused, sandboxed
from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.project import Project, numbered, save, tree, wait_for
from tui_agent import ConflictError
from tui_agent.workspace.git import Repository

COMMIT = "git add -A && git commit -qm start"
START = f"git init -q && {COMMIT}"
DIVERGE = (
    "git switch -qc feature && echo theirs > a.txt && echo new > b.txt && git add -A"
    " && git commit -qm feature && git switch -q main && echo ours > a.txt && git commit -qam main"
)


@pytest.fixture
def repo(project, root):
    project.save("a.txt", numbered())
    user_runs(root, START)
    return project


def status(folder):
    return user_runs(folder, "git status --porcelain")


def stop(project, plan=None):
    """The one reason why it is refused, with nothing changed."""
    plan, before = plan or project.undo.plan_undo(), project.tree()
    with pytest.raises(ConflictError) as refusal:
        project.undo.apply(plan)
    (concern,) = plan.git_stops
    assert concern.reason in str(refusal.value) and project.tree() == before
    return concern


def sets_right_and_undoes(project):
    user_runs(project.root, stop(project).command)
    return project.undo.undo()


def test_a_popped_stash_goes_back_before_its_work_is_removed(repo, root):
    user_runs(
        root, "echo older > a.txt && git stash -q && echo mine > a.txt && git stash -qm 'my $idea'"
    )
    repo.turn()
    repo.shell("git stash pop")

    assert "my $idea" in stop(repo).reason
    sets_right_and_undoes(repo)
    assert repo.text("a.txt") == numbered()
    assert user_runs(root, "git show stash@{0}:a.txt stash@{1}:a.txt") == "mine\nolder"


def test_a_stash_made_and_popped_within_the_turn_is_no_concern(repo):
    repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    repo.shell("git stash")
    repo.shell("git stash pop")
    assert repo.undo.undo().remarks == [] and repo.text("a.txt") == numbered()


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
def test_a_conflict_that_the_agent_left_is_aborted_first(repo, root, command):
    user_runs(root, DIVERGE)
    before = repo.tree(), user_runs(root, "git status; git log")
    repo.turn()
    repo.call("shell", command=f"git {command} feature")

    assert stop(repo).command == f"git {command} --abort"
    sets_right_and_undoes(repo)
    assert (repo.tree(), user_runs(root, "git status; git log")) == before


def test_a_merge_that_the_user_began_later_is_not_offered_for_abort(repo, root):
    user_runs(root, DIVERGE)
    repo.turn()
    repo.write("c.txt", "agent\n")
    user_runs(root, "git merge feature", check=False)
    assert stop(repo).command is None


def test_settling_the_users_conflict_is_undone_without_a_stop(repo, root):
    user_runs(root, f"{DIVERGE} && git merge feature", check=False)
    repo.turn()
    repo.write("a.txt", "settled\n")
    repo.undo.undo()
    assert "<<<<<<<" in repo.text("a.txt")


@pytest.mark.parametrize("by_agent", [True, False])
@pytest.mark.parametrize("options", ["", "--object-format=sha256"])
def test_what_stays_staged_is_named_and_the_users_staging_is_spared(
    project, root, by_agent, options
):
    for name in ("a.txt", "gone.txt", "mine.txt"):
        project.save(name, "old\n")
    user_runs(root, f"git init -q {options} && {COMMIT} && git gc -q && echo mine > mine.txt")
    project.turn()
    project.edit("a.txt", "old", "agent")
    project.write("src/[new].txt", "agent\n")
    project.shell("rm gone.txt")
    project.shell("git add -A") if by_agent else user_runs(root, "git add -A")

    outcome = project.undo.undo()
    (concern,) = outcome.plan.git
    assert "3 files stays staged" in outcome.remarks[0] and concern.command in outcome.remarks[0]
    user_runs(root, concern.command)
    assert status(root) == "M  mine.txt"


def test_looking_at_git_and_discarding_a_change_leave_nothing_to_say(repo):
    repo.save("a.txt", "mine\n")
    repo.turn()
    repo.shell("git status && git checkout -- a.txt && git status")
    assert repo.undo.undo().remarks == [] and repo.text("a.txt") == "mine\n"


@pytest.mark.parametrize("work_on_main", ["true", "echo other > a.txt && git commit -qam other"])
def test_on_another_branch_it_stops_and_names_both(repo, root, work_on_main):
    user_runs(root, "git switch -qc feature")
    repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    user_runs(root, f"git commit -qam agent && git switch -q main && {work_on_main}")

    concern = stop(repo)
    assert "feature" in concern.reason and "main" in concern.reason
    sets_right_and_undoes(repo)
    assert (repo.text("a.txt"), status(root)) == (numbered(), " M a.txt")


def test_a_new_branch_that_carries_the_work_is_no_concern_and_redo_minds_the_branch(repo, root):
    repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    user_runs(root, "git switch -qc feature")
    assert repo.undo.undo().remarks == []
    user_runs(root, "git commit -q --allow-empty -m more && git switch -q main")
    assert stop(repo, repo.undo.plan_redo()).command == "git switch feature"


def test_the_agents_commit_stays_and_is_named(repo, root):
    repo.turn()
    repo.shell("echo agent > a.txt && git commit -qam agent")
    (remark,) = repo.undo.undo().remarks
    assert remark == f"The commit {user_runs(root, 'git rev-parse --short=8 HEAD')} stays on main."
    assert repo.text("a.txt") == numbered()


@pytest.mark.parametrize("command", ["git pull -q . feature", "git switch feature"])
def test_files_that_came_with_head_go_back_with_it(repo, root, command):
    user_runs(
        root, "git switch -qc feature && echo 2 > a.txt && git commit -qam 2 && git switch -q main"
    )
    before = user_runs(root, "git status; git log")
    repo.turn()
    repo.shell(command)
    sets_right_and_undoes(repo)
    assert user_runs(root, "git status; git log") == before


def test_no_reset_is_offered_that_would_drop_the_users_commit(repo, root):
    user_runs(root, DIVERGE.partition(" && echo ours")[0])
    repo.turn()
    repo.shell("git merge feature")
    user_runs(root, "git commit -q --allow-empty -m mine")
    assert stop(repo).command is None


AHEAD = DIVERGE.partition(" && echo ours")[0]


def test_the_offered_reset_spares_what_i_staged_and_redo_says_that_head_stays(repo, root):
    user_runs(
        root, f"{AHEAD} && echo staged > mine.txt && git add mine.txt && echo more >>mine.txt"
    )
    repo.turn()
    repo.shell("git pull -q . feature")
    pulled = user_runs(root, "git status --porcelain; git log")
    sets_right_and_undoes(repo)
    assert status(root) == "AM mine.txt"

    (note,) = repo.undo.redo().plan.git
    assert "does not return to main" in note.reason
    user_runs(root, note.command)
    assert user_runs(root, "git status --porcelain; git log") == pulled


def test_the_offered_reset_names_what_it_must_unstage(repo, root):
    user_runs(root, AHEAD)
    repo.turn()
    repo.shell("git pull -q . feature")
    user_runs(root, "echo mine >> a.txt && git add a.txt")
    assert "also unstages a.txt" in stop(repo).reason


@pytest.mark.parametrize("pushes", [True, False])
def test_no_reset_is_offered_that_would_take_a_pushed_commit_off_the_branch(repo, root, pushes):
    user_runs(
        root,
        f"{AHEAD} && git clone -q --bare . ../remote && git remote add origin ../remote"
        " && git commit -q --allow-empty -m earlier && git push -q origin main",
    )
    repo.turn()
    repo.shell("git merge -q feature" + " && git push -q origin main" * pushes)
    concern = stop(repo)
    assert ("was pushed" in concern.reason, concern.command is None) == (pushes, pushes)


@pytest.mark.parametrize(
    ("before", "since"),
    [
        ("true", "git switch -qc next"),
        ("true", "git switch -qc next && git commit -q --allow-empty -m more"),
        ("git switch -qc topic", "git switch -q main && git merge topic && git branch -d topic"),
        (
            "git switch -qc topic",
            "git switch -q main && git merge --squash topic && git commit -qm all"
            " && git branch -D topic",
        ),
    ],
)
def test_a_branch_that_holds_the_change_is_no_reason_to_stop(repo, root, before, since):
    user_runs(root, before)
    turn = repo.turn()
    repo.shell("echo agent > a.txt && git commit -qam agent")
    user_runs(root, since)
    repo.undo.revert(turn)
    assert repo.text("a.txt") == numbered()


def test_nor_is_a_popped_stash_whose_work_i_have_committed(repo, root):
    user_runs(root, "echo mine > a.txt && git stash -q")
    repo.turn()
    repo.shell("git stash pop")
    user_runs(root, "git commit -qam mine")
    assert repo.undo.undo().plan.git_command == "" and repo.text("a.txt") == numbered()


@pytest.mark.parametrize("code_only", [True, False])
def test_a_change_that_is_stashed_during_the_undo_can_still_be_taken_back(repo, root, code_only):
    turn = repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    user_runs(root, "git stash -q")
    (remark,) = repo.undo.undo(code_only=code_only).remarks
    assert "a.txt is not in the file now" in remark

    for take_back in (lambda: repo.undo.undo(code_only=True), lambda: repo.undo.revert(turn)):
        user_runs(root, "git stash apply -q")
        take_back()
        assert repo.text("a.txt") == numbered()
        repo.undo.redo()
        user_runs(root, "git checkout -q a.txt")


@pytest.mark.parametrize("also", ["true", "echo agent >> a.txt"])
def test_an_unwitnessed_stash_and_pop_never_cost_my_edit(root, monkeypatch, also):
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")
    save(root, "a.txt", "old\n")
    user_runs(root, START)
    with Project(root) as project:
        project.turn()
        project.shell("true")
        project.save("a.txt", "mine\n")
        project.turn()
        project.shell("git stash")
        project.shell(f"git stash pop && {also}")
        left = project.undo.undo().left
        assert project.text("a.txt").startswith("mine\n") and bool(left) == (also != "true")


def test_a_pop_that_clashed_is_called_unmerged(repo, root):
    user_runs(root, "echo mine > a.txt && git stash -q && echo 2 > a.txt && git commit -qam 2")
    repo.turn()
    repo.call("shell", command="git stash pop")
    (note,) = repo.undo.undo().plan.git
    assert note.reason == "Git still has a.txt as unmerged."
    user_runs(root, note.command)
    assert status(root) == ""


def test_branches_that_were_made_or_deleted_are_named(repo, root):
    user_runs(root, f"{AHEAD} && git pack-refs --all")
    tip = user_runs(root, "git rev-parse feature")
    repo.turn()
    repo.shell("git branch -D feature")
    repo.shell("git switch -c work && echo 2 > a.txt && git commit -qam 2 && git switch main")
    deleted, made = repo.undo.undo().plan.git
    commit = user_runs(root, "git rev-parse --short=8 work")
    assert made.reason == f"The new branch work stays, with the commit {commit}."
    assert user_runs(root, f"{deleted.command} && git rev-parse feature") == tip


def test_a_new_work_tree_is_removed_from_git_too(repo, root):
    repo.turn()
    repo.shell("git worktree add -q wt")
    assert stop(repo).command == "git worktree remove wt"
    assert sets_right_and_undoes(repo).remarks[-1] == "The new branch wt stays."
    assert list(repo.tree()) == ["a.txt"] and "wt" not in user_runs(root, "git worktree list")


def test_a_new_submodule_is_unstaged_with_its_settings(repo, root, tmp_path):
    save(tmp_path / "library", "code.py", "code\n")
    user_runs(tmp_path / "library", START)
    repo.turn()
    repo.shell("git submodule add -q ../library lib")
    user_runs(root, repo.undo.undo().plan.git_command)
    assert user_runs(root, "git diff --cached --name-only") == ""


def test_going_on_regardless_leaves_git_untouched_and_needs_none(repo, root, monkeypatch):
    user_runs(root, f"{DIVERGE} && git config core.fsmonitor 'touch ran'")
    before = repo.tree()
    repo.turn()
    repo.call("shell", command="git -c core.fsmonitor= merge feature")
    data = tree(root / ".git")
    monkeypatch.setenv("PATH", "")

    repo.undo.undo(despite_git=True)
    assert (repo.tree(), tree(root / ".git")) == (before, data)


@pytest.fixture
def nested(repo, root, tmp_path):
    """`api` is a repository, `sub` a submodule and `linked` a work tree."""
    for folder in (root / "api", tmp_path / "library"):
        save(folder, "code.py", "code\n")
        user_runs(folder, START)
    user_runs(
        root,
        "git submodule add -q ../library sub && printf 'api\\nlinked\\n' > .gitignore && git add -A"
        " && git commit -qm sub && git worktree add -q linked && echo mine > sub/code.py",
    )
    return repo


@pytest.mark.parametrize(
    "command",
    [
        "mv api backend",
        "mkdir deep && mv api deep/backend",
        "git mv sub vendor",
        "git worktree move linked other",
        "rm -rf sub",
        "rm -rf linked",
    ],
)
def test_a_repository_that_was_moved_or_unlinked_works_again(nested, root, command):
    every = (
        "for at in . api sub linked; do git -C $at status; git -C $at log; done; git worktree list"
    )
    before = nested.tree(), user_runs(root, every)
    nested.turn()
    nested.shell(command)
    assert "Not taken back" not in str(sets_right_and_undoes(nested).remarks)
    assert (nested.tree(), user_runs(root, every)) == before


@pytest.mark.parametrize("folder", ["api", "sub", "linked"])
def test_each_nested_repository_has_its_own_branch(nested, root, folder):
    nested.turn()
    nested.write(f"{folder}/new.txt", "agent\n")
    branch = user_runs(root / folder, "git branch --show-current")
    user_runs(root / folder, "git add -A && git commit -qm new && git switch -q --detach HEAD~")
    assert stop(nested).command == f"git -C {folder} switch {branch}"


def test_a_rewind_stops_for_what_any_of_its_turns_did(repo, root):
    user_runs(root, "echo mine > a.txt && git stash -q")
    repo.turn()
    repo.write("b.txt", "agent\n")
    repo.turn()
    repo.shell("git stash pop")
    repo.turn()
    repo.write("c.txt", "agent\n")
    first, _, last = repo.undo.turns()
    assert "stash" in stop(repo, repo.undo.plan_rewind(first.checkpoints[0])).reason
    assert repo.undo.plan_rewind(last.checkpoints[0]).git == ()


@pytest.mark.parametrize("refs", ["files", "reftable"])
def test_the_position_is_what_git_says(root, refs):
    if subprocess.run(
        [shutil.which("git"), "init", "-q", *[f"--ref-format={refs}"] * (refs != "files"), root],
        capture_output=True,
    ).returncode:
        pytest.skip("this git has no reftables")
    save(root, "a.txt", "a\n")
    many = "seq 400 | sed 's|.*|create refs/heads/b& HEAD|' | git update-ref --stdin"
    stashes = (
        "for n in 1 2 3; do echo $n > a.txt; git stash -qm $n; done; git stash drop -q stash@{1}"
    )
    user_runs(root, f"{COMMIT} && {DIVERGE} && {many} && git pack-refs --all && git switch -q b99")
    jump = Repository(root).position().last_jump
    user_runs(
        root,
        f"git commit -q --allow-empty -m more; {stashes}; git cherry-pick feature",
        check=False,
    )

    position = Repository(root).position()
    assert (position.branch, position.commit) == ("b99", user_runs(root, "git rev-parse HEAD"))
    listed = user_runs(root, "git stash list --format='%H %gs'").splitlines()
    assert [" ".join(entry) for entry in position.stash.items()] == listed and len(listed) == 2
    assert (position.unfinished, position.last_jump) == ("cherry-pick", jump) and jump


@pytest.mark.parametrize("name", ["HEAD", "commondir", "index", "logs/HEAD", "refs/heads/main"])
def test_damage_to_gits_files_stops_no_write_and_no_undo(repo, root, name):
    repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    save(root / ".git", name, b"\0\xff../.env")
    repo.write("b.txt", "agent\n")
    repo.undo.undo()
    assert repo.text("a.txt") == numbered()


@pytest.mark.parametrize("command", ["merge", "cherry-pick"])
def test_a_conflict_that_the_agent_settled_and_committed_goes_back_with_head(repo, root, command):
    user_runs(root, DIVERGE)
    before = repo.tree(), user_runs(root, "git log")
    repo.turn()
    repo.call("shell", command=f"git {command} feature")
    repo.shell("echo both > a.txt")
    repo.shell("git commit -qam merged")

    sets_right_and_undoes(repo)
    assert (repo.tree(), user_runs(root, "git log"), status(root)) == (*before, "")


@pytest.mark.parametrize("command", ["merge", "cherry-pick"])
def test_the_offered_abort_works_though_a_merged_file_was_edited_since(repo, root, command):
    user_runs(root, DIVERGE)
    before = repo.tree()
    repo.turn()
    repo.call("shell", command=f"git {command} feature")
    repo.shell("echo more >> b.txt")

    sets_right_and_undoes(repo)
    assert (repo.tree(), status(root)) == (before, "")


@needs_witness
@pytest.mark.parametrize(
    ("mine", "confined"),
    [
        ("git merge -q feature", False),
        ("git merge -q feature", True),
        ("git switch -q feature", True),
        ("git stash pop -q", True),
    ],
)
def test_my_own_git_during_a_command_is_not_the_turns(repo, root, mine, confined):
    ahead = (
        "git switch -qc feature; echo new > b.txt; git add -A; git commit -qm b; git switch -q -"
    )
    user_runs(root, f"{ahead}; echo mine > c.txt; git stash -qu")
    repo.turn()
    with (
        sandboxed(repo) as context,
        paused(repo, "echo agent >> a.txt", context=context if confined else None),
    ):
        user_runs(root, mine)

    assert not repo.undo.undo().plan.git_command and repo.text("a.txt") == numbered()


def test_what_i_save_during_an_unwitnessed_commit_stays(repo, root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")
    save(root, ".git/hooks/pre-commit", f"#!/bin/sh\necho tidy >> a.txt; {WAIT.format(1)}\n")
    (root / ".git/hooks/pre-commit").chmod(0o755)
    repo.turn()
    repo.edit("a.txt", "line 3\n", "agent\n")
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repo.shell, "git add a.txt && git commit -qm work")
        wait_for((root / ".cache/at-1").exists)
        save(root, "mine.txt", "mine\n")
        go_on(repo, 1)
        running.result()

    repo.undo.undo()
    assert (repo.text("a.txt"), repo.text("mine.txt")) == (numbered(), "mine\n")


@pytest.fixture
def pulls_meanwhile(repo, root, monkeypatch):
    """Runs a command with no witness, during which I move to a colleague's commit."""
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")
    save(root, "../bin/npm", f"#!/bin/sh\necho 1 > package-lock.json; {WAIT.format(1)}\n")
    (root / "../bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(root.parent / "bin"), prepend=":")
    user_runs(root, f"git switch -qc ahead && echo new > b.txt && {COMMIT} && git switch -q main")

    def run(command):
        repo.turn()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(repo.shell, command)
            wait_for((root / ".cache/at-1").exists)
            user_runs(root, "git merge -q ahead && echo mine >> a.txt")
            for unrelated in ("pyproject.toml", "web/package.json", "build/notes.md"):
                save(root, unrelated, "mine")
            repo.recorder.look()
            go_on(repo, 1)
            running.result()

    return run


def test_my_pull_and_my_save_during_an_unwitnessed_install_stay(repo, root, pulls_meanwhile):
    pulls_meanwhile("npm install left-pad | tail -3")

    outcome = repo.undo.undo()

    assert [change.path for change in outcome.changes] == ["package-lock.json"]
    assert (repo.text("a.txt"), repo.text("b.txt")) == (f"{numbered()}mine\n", "new\n")
    assert not outcome.plan.git


@pytest.mark.parametrize("command", ["git status && npm i", "git add a.txt && npm i"])
def test_nor_does_my_pull_stop_the_undo_if_the_command_named_git(repo, pulls_meanwhile, command):
    pulls_meanwhile(command)

    assert not repo.undo.undo().plan.git_stops and repo.text("b.txt") == "new\n"


def test_no_reset_is_offered_of_a_pull_that_may_be_mine(repo, pulls_meanwhile):
    pulls_meanwhile("npm run build")

    concern = stop(repo)

    assert "you may have done this yourself" in concern.reason and concern.command is None


def test_my_pull_during_a_push_is_not_the_turns(repo, root, pulls_meanwhile):
    user_runs(root, "git clone -q --bare . ../remote")
    save(root, ".git/hooks/pre-push", f"#!/bin/sh\n{WAIT.format(1)}\n")
    (root / ".git/hooks/pre-push").chmod(0o755)
    pulls_meanwhile("git push -q ../remote HEAD:other")

    outcome = repo.undo.undo()

    assert not (outcome.changes or outcome.plan.git)
