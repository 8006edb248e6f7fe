from types import SimpleNamespace

import pytest

from tests.history.test_git import DIVERGE, START
from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.model_server import Reply, call
from tests.support.project import numbered, save
from tui_agent.history.store import blobs
from tui_agent.session import take_back
from tui_agent.text.versions import digest


def test_the_offered_command_is_no_turn_and_what_it_discards_is_stored_first(agent, server, root):
    save(root, "a.txt", "old\n")
    user_runs(root, f"{START} && {DIVERGE}")
    server.script(Reply(calls=[call("shell", command="git merge feature")]), Reply("It clashes."))
    agent.run("Merge it")
    save(root, "a.txt", "half settled by hand\n")

    agent.take_back(take_back.undo(), SimpleNamespace(weigh_git=lambda plan: True))
    assert user_runs(root, "git status --porcelain; cat a.txt") == "ours"
    assert len(agent.undo.turns()) == 1 and agent.conversation.head is None
    assert blobs.get(agent.store, digest(b"half settled by hand\n"))


def runs_the_command(offers):
    return SimpleNamespace(weigh_git=lambda plan: offers.append(plan) or True)


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
def test_an_abort_costs_none_of_my_work(project, root, command):
    for name in ("a.txt", "staged.txt", "unstaged.txt", "untouched.txt"):
        save(root, name, "old\n")
    user_runs(root, f"{START} && {DIVERGE}")
    project.turn()
    project.call("shell", command=f"git {command} feature")
    mine = ["a.txt", "new.txt", "staged.txt", "unstaged.txt"]
    for name in mine:
        save(root, name, "mine\n")
    user_runs(root, "git add a.txt new.txt staged.txt")
    before, offers = project.tree(), []

    outcome = take_back.carry_out(project.undo, take_back.undo(), runs_the_command(offers))
    ((offer,),) = (plan.git_stops for plan in offers)
    assert list(offer.discards) == mine[: 4 if command == "rebase" else 3]
    assert "discards your work in a.txt, new.txt" in offer.reason
    assert "Your version of a.txt is stored" in offers[0].git_safeguard
    assert [project.text(name) for name in mine] == ["ours\n", "mine\n", "mine\n", "mine\n"]
    assert [change.path for change in outcome.changes] == ["a.txt", "b.txt"]
    assert user_runs(root, "git status --porcelain -b").startswith("## main\n M staged.txt")

    assert "Only the files come back" in project.undo.redo().remarks[0]
    assert project.tree() == before


def test_nor_my_line_in_a_file_that_merged_cleanly_on_another_branch(project, root):
    save(root, "a.txt", "old\n")
    save(root, "c.txt", numbered())
    user_runs(
        root,
        f"{START} && {DIVERGE} && git switch -q feature && sed -i.bak 3s/line/theirs/ c.txt"
        " && rm *.bak && git commit -qam c && git switch -qc start main~",
    )
    project.turn()
    project.call("shell", command="git switch main && git merge feature")
    save(root, "c.txt", numbered(line_3="theirs 3", line_40="mine"))
    user_runs(root, "git add c.txt")

    take_back.carry_out(project.undo, take_back.undo(), runs_the_command([]))
    assert project.text("c.txt") == numbered(line_40="mine")
    assert user_runs(root, "git status --porcelain -b") == "## start\n M c.txt"


def test_nor_does_removing_a_work_tree(project, root):
    save(root, "a.txt", "old\n")
    user_runs(root, START)
    project.turn()
    project.shell("git worktree add -q wt")
    save(root, "wt/mine.txt", "mine\n")

    take_back.carry_out(project.undo, take_back.undo(), runs_the_command(offers := []))
    assert offers[0].git_stops[0].discards == ("wt/mine.txt",)
    assert sorted(project.tree()) == ["a.txt", "wt", "wt/mine.txt"]
    assert "wt" not in user_runs(root, "git worktree list")


def test_backing_out_after_the_offered_command_says_that_it_has_run(project, root, monkeypatch):
    def back_out(*_):
        raise take_back.Cancelled

    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")  # so that a preview follows
    save(root, "a.txt", "old\n")
    user_runs(root, f"{START} && echo stashed > a.txt && git stash -q")
    project.turn()
    project.shell("git stash pop")
    decider = SimpleNamespace(weigh_git=lambda plan: True, pick=back_out)

    with pytest.raises(take_back.Cancelled, match=r"`git stash store .*` has run"):
        take_back.carry_out(project.undo, take_back.undo(), decider)
