import pytest

from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.timeline import reviewing
from tui_agent.session import take_back


@pytest.fixture
def switched(project, root):
    project.save("a.txt", "old\n")
    user_runs(root, "git init -q && git add -A && git commit -qm a && git switch -qc feature")
    project.turn()
    project.write("a.txt", "agent\n")
    user_runs(root, "git commit -qam agent && git switch -q main")
    return project


@pytest.mark.parametrize(("key", "branch"), [("r", "feature"), ("g", "main")])
async def test_one_key_sets_git_right_and_goes_on_and_another_just_goes_on(
    switched, root, key, branch
):
    async with reviewing(switched) as user:
        user.review.take_back(take_back.undo())
        await user.sees("This was done on feature, and git is now on main.")
        await user.follows_hint("$ git switch feature", key)
        await user.sees_taken_back()
    assert (user_runs(root, "git branch --show-current"), switched.text("a.txt")) == (
        branch,
        "old\n",
    )


async def test_a_command_that_fails_is_shown_and_nothing_is_taken_back(switched):
    switched.save("a.txt", "mine\n")
    async with reviewing(switched) as user:
        user.review.take_back(take_back.undo())
        await user.follows_hint("r run it", "r")
        await user.sees(lambda: any("would be overwritten" in text for _, text in user.app.said))
    assert switched.text("a.txt") == "mine\n" and switched.messages()
