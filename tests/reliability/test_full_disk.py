"""A really full disk, with each amount of room from none to enough."""

import contextlib
import os
from collections import Counter

import pytest

from tests.reliability.children import command, in_child, mount_small_disk
from tests.reliability.scenes import (
    Snapshot,
    assert_sound,
    kill_undo_when,
    opened,
    turn_of_every_kind,
)
from tests.reliability.size import sized
from tests.support.project import Project, save, tree
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.files.edit import EditTool

PAGE = 4096
PAGES_A_STEP = sized(7, 1)


@contextlib.contextmanager
def nearly_full(folder, pages_free):
    filler = os.open(folder, os.O_TMPFILE | os.O_WRONLY)
    try:
        disk = os.statvfs(folder)
        if (size := disk.f_bavail * disk.f_frsize - pages_free * PAGE) > 0:
            os.posix_fallocate(filler, 0, size)
        yield
    finally:
        os.close(filler)


@pytest.fixture(params=["workspace", "store"])
def small_disk(request, root, home):
    return root if request.param == "workspace" else home


def assert_names_the_cause(message, small_disk):
    assert "space" in message.replace("workspace", "") and str(small_disk) in message, message


def test_an_undo_is_refused_until_there_is_room(tmp_path, root, home, small_disk, record_property):
    def trials():
        mount_small_disk(small_disk, 4)
        original, changed = turn_of_every_kind(root)
        start = Snapshot(tmp_path, root, home)
        for refusals in range(200):
            with nearly_full(small_disk, refusals * PAGES_A_STEP):
                ran = command(root, "undo")
            if ran.code == 0:
                assert tree(root) == original
                return refusals
            assert_names_the_cause(ran.output, small_disk)
            assert tree(root) == changed
            assert command(root, "undo").code == 0
            assert tree(root) == original
            with opened(root) as store:
                assert_sound(store)
            start.restore()
        return 0

    refusals = in_child(trials)
    assert refusals
    record_property("refused", refusals)


@pytest.mark.parametrize("names", [1, 2], ids=["by-rename", "in-place"])
def test_an_edit_is_refused_until_there_is_room(root, small_disk, names, record_property):
    def trials():
        mount_small_disk(small_disk, 4)
        save(root, "notes.txt", "first\n")
        if names == 2:
            os.link(root / "notes.txt", root / "other-name.txt")
        before, outcomes = tree(root), Counter()
        edit = {"path": "notes.txt", "old_string": "first", "new_string": os.urandom(20_000).hex()}
        while not outcomes["applied"]:
            with opened(root) as store:
                with nearly_full(small_disk, outcomes["refused"] * PAGES_A_STEP):
                    response = EditTool(root, registry=ToolRegistry(store)).run(edit)
                if not response.ok:
                    assert_names_the_cause(response.text, small_disk)
                    assert tree(root) == before
            outcomes["applied" if response.ok else "refused"] += 1
        with opened(root) as store:
            assert_sound(store)
        assert (root / "notes.txt").read_text() == edit["new_string"] + "\n"
        return outcomes["refused"]

    refusals = in_child(trials)
    assert refusals
    record_property("refused", refusals)


def test_a_command_is_not_run_when_it_could_not_be_recorded(root, home):
    def trial():
        mount_small_disk(home, 4)
        with Project(root) as project:
            project.turn()
            project.shell("true")
            project.save("data.bin", os.urandom(500_000))
            with nearly_full(home, 30):
                response = project.call("shell", command="rm data.bin")
            assert_names_the_cause(response.text, home)
            assert (root / "data.bin").exists()

    in_child(trial)


def test_a_rollback_that_waits_for_room_leaves_the_history_readable(root):
    def trial():
        mount_small_disk(root, 4)
        with Project(root) as project:
            project.turn()
            project.shell("echo one > a; echo two > b")
        changed = tree(root)
        kill_undo_when(root, lambda: len(os.listdir(root)) == 1)
        with nearly_full(root, 0):
            log, undo = command(root, "log"), command(root, "undo")
        assert (log.code, undo.code) == (0, 1)
        assert "cannot be rolled back yet: No space left" in log.output
        assert "was rolled back" in command(root, "log").output
        assert tree(root) == changed

    in_child(trial)
