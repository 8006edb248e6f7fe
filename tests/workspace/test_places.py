"""Finding the workspace and git's HEAD, and watching for changes."""

import pytest

from tests.support.project import save
from tui_agent.workspace.git import git_head
from tui_agent.workspace.paths import Workspace, find_root
from tui_agent.workspace.watcher import Watcher

COMMIT = "1a2b3c4d" * 5


def test_the_root_is_the_nearest_git_root_other_than_home(root, monkeypatch):
    save(root, ".git/HEAD", "")
    (inner := root / "a/b").mkdir(parents=True)
    assert find_root(inner) == root
    monkeypatch.setenv("HOME", str(root))
    assert find_root(inner) == inner


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"HEAD": COMMIT}, "1a2b3c4d"),
        ({"HEAD": "ref: refs/heads/new"}, "new"),
        ({"HEAD": "ref: refs/heads/a", "refs/heads/a": COMMIT}, "a at 1a2b3c4d"),
        ({"HEAD": "ref: refs/heads/a", "packed-refs": f"{COMMIT} refs/heads/a"}, "a at 1a2b3c4d"),
        ({"HEAD": "ref: ../.env", "../.env": "KEY=hunter2"}, "../.env"),
    ],
)
def test_git_head_from_anywhere_in_the_repository(root, files, expected):
    for name, content in files.items():
        save(root / ".git", name, content + "\n")
    (root / "sub").mkdir()
    assert git_head(root) == git_head(root / "sub") == expected


def test_the_watcher_reports_what_was_touched_and_leaves_nothing_behind(root):
    for path in ("src/a.py", "node_modules/m/i.js", ".git/index", "quiet.py"):
        save(root, path, "old")
    watcher = Watcher(Workspace(root), lambda _: None)
    watcher.start()
    try:
        for path in ("src/a.py", "node_modules/m/i.js", ".git/index"):
            save(root, path, "new")
        touched = watcher.take()
    finally:
        watcher.stop()
    # A busy machine may miss the marker, and the answer is then the whole workspace.
    assert touched == {"src/a.py", "node_modules"} or "" in touched
    assert len(list(root.iterdir())) == 4
