"""The watcher runs out of watches or drops events, or the workspace itself goes."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.reliability.children import command, in_child, limit_inotify
from tests.reliability.scenes import assert_sound
from tests.support.project import Project, save, tree
from tui_agent.errors import TuiAgentError

FLOOD = """
import os, sys
for count in range(int(sys.argv[1])):
    os.utime("ab"[count % 2])  # in turn, as the kernel folds repeats into one
"""


@pytest.fixture(autouse=True)
def no_witness(monkeypatch):
    """It would make up for the watcher's failures."""
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")


@pytest.mark.parametrize("limit", [("instances", 0), ("watches", 5)], ids=lambda limit: limit[0])
def test_commands_are_undone_past_the_inotify_limit(root, limit):
    for number in range(20):
        save(root, f"folder{number}/file", "first\n")
    before = tree(root)

    def trial():
        limit_inotify(*limit)
        with Project(root) as project:
            project.turn()
            project.shell("for each in */file; do echo second > $each; done")
            project.undo.undo()
        return command(root, "doctor").output

    assert "FAIL  watcher: inotify" in in_child(trial)
    assert tree(root) == before


@pytest.mark.parametrize("witness", ["off", "on"])
def test_the_watch_limit_is_reached_while_running(root, witness, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", witness)

    def trial():
        limit_inotify("watches", 5)
        with Project(root) as project:
            project.turn()
            project.shell("for n in $(seq 20); do mkdir folder$n; echo first > folder$n/file; done")
            before = project.tree()
            project.turn()
            project.shell("for each in */file; do echo second > $each; done")
            project.undo.undo()
            assert project.tree() == before

    in_child(trial)


def test_changes_whose_events_overflowed_are_undone(root):
    room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if room > 100_000:
        pytest.skip("the event queue is too long to fill quickly")
    for path in ("a", "b", "deep/unseen.txt"):
        save(root, path, "first\n")
    before = tree(root)
    flood = shlex.join([sys.executable, "-c", FLOOD, str(2 * room)])
    # The agent is stopped, so the queue really fills, and the later events are dropped.
    change = "echo second > deep/unseen.txt; mkdir late; echo first > late/file"

    def trial():
        with Project(root) as project:
            project.turn()
            project.shell(f"kill -STOP $PPID; {flood}; {change}; kill -CONT $PPID")
            project.turn()
            project.shell("echo second > late/file")  # in a folder that no event announced
            project.undo.undo()
            assert project.text("late/file") == "first\n"
            project.undo.undo()

    in_child(trial)
    assert tree(root) == before


@pytest.mark.parametrize("how", ["moved", "deleted"])
def test_a_workspace_that_is_gone_is_named_and_not_made_again(project, tmp_path, how):
    project.turn()
    project.write("a.txt", "made\n")
    project.shell("true")
    if how == "moved":
        project.root.rename(tmp_path / "elsewhere")
    else:
        shutil.rmtree(project.root)

    for response in (
        project.call("read", path="a.txt"),
        project.call("write", path="deep/b.txt", content="new"),
        project.call("shell", command="touch c.txt"),
    ):
        assert "was moved or deleted" in response.text
    with pytest.raises(TuiAgentError, match="was moved or deleted"):
        project.undo.undo()
    assert not project.root.exists()
    assert_sound(project.store)

    if how == "moved":
        (tmp_path / "elsewhere").rename(project.root)
        project.shell("touch c.txt")
        project.undo.undo()
        assert project.tree() == {}


def test_a_workspace_replaced_by_a_new_folder_is_still_covered(project):
    project.turn()
    project.shell("true")
    shutil.rmtree(project.root)
    project.save("cloned.txt", "first\n")
    os.utime(project.root / "cloned.txt", (0, 0))  # not a file that I am editing

    project.turn()
    project.shell("echo second > cloned.txt")
    project.undo.undo()

    assert project.text("cloned.txt") == "first\n"


def test_a_command_that_deletes_the_workspace_can_be_reverted(project):
    project.save("deep/a.txt", "precious\n")
    before, turn = project.tree(), project.turn()

    response = project.call("shell", command='rm -r "$PWD"')

    assert "was moved or deleted" in response.text
    project.root.mkdir()
    project.restart()
    project.undo.confirm_project()  # the new folder might be another project's
    project.undo.revert(turn, [""])
    assert project.tree() == before
