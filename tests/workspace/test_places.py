"""Finding the workspace, and watching for changes."""

from tests.support.project import save
from tui_agent.workspace.paths import Workspace, find_root
from tui_agent.workspace.watcher import Watcher


def test_the_root_is_the_nearest_git_root_other_than_home(root, monkeypatch):
    save(root, ".git/HEAD", "")
    (inner := root / "a/b").mkdir(parents=True)
    assert find_root(inner) == root
    monkeypatch.setenv("HOME", str(root))
    assert find_root(inner) == inner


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
