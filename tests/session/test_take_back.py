from types import SimpleNamespace

from tests.history.test_git import DIVERGE, START
from tests.support.git import git_identity, user_runs  # noqa: F401
from tests.support.model_server import Reply, call
from tests.support.project import save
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
