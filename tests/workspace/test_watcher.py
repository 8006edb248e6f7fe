"""The set of touched paths."""

import pytest
from watchdog import events

from tests.support.commands import origins
from tests.support.project import wait_for
from tui_agent.workspace import watcher
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.watcher import Watcher


def test_a_look_is_not_itself_a_touch(root):
    touches = []
    (watching := Watcher(Workspace(root), touches.append)).start()
    try:
        for _ in range(3):
            watching.take()
        (root / "saved").write_text("new")
        wait_for(lambda: "saved" in touches)
    finally:
        watching.stop()
    assert set(touches) == {"saved"}


@pytest.fixture
def like_macos(monkeypatch):
    """It tells of a write only at the close, and not of what it loses."""
    dispatch = Watcher.dispatch

    def only_at_close(self, event):
        if isinstance(event, events.FileClosedEvent) and "lost" not in event.src_path:
            dispatch(self, events.FileModifiedEvent(event.src_path))

    monkeypatch.setattr(Watcher, "dispatch", only_at_close)
    monkeypatch.setattr(watcher, "open_unnamed_file", lambda _: None)
    monkeypatch.setattr(watcher, "MISSES_SOME", True)
    monkeypatch.setattr(watcher, "_MARKER_SECONDS", 10)
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")


def test_a_look_neither_stalls_nor_walks(root, like_macos):
    (watching := Watcher(Workspace(root), lambda _: None)).start()
    try:
        for name in "abcd":
            (root / name).write_text("new")
            assert watching.take() == {name}
    finally:
        watching.stop()
    assert sorted(file.name for file in root.iterdir()) == list("abcd")


def test_what_it_misses_is_found_and_is_the_commands_only_if_it_happened_then(project, like_macos):
    project.turn()
    project.shell("true")
    project.save("lost-before", "mine")
    project.shell("touch lost-during")
    assert origins(project) == {"lost-before": ["user"], "lost-during": ["observed"]}
