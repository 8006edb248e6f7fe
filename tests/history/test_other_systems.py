"""Disks that ignore case, and Windows's refusals, as far as they can be had here."""

import contextlib
import errno
import os
import shutil
import subprocess
import tempfile

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.history.test_any_sequence import Session
from tests.reliability.size import sized
from tests.support.project import Project
from tui_agent.history.write.transaction import WriteError
from tui_agent.workspace import system


@contextlib.contextmanager
def ignoring_case(root):
    """Within this process, any case of a name under `root` opens it. Names cannot be swapped."""
    listdir, prefix = os.listdir, os.path.join(root, "")

    def found(path):
        if not isinstance(path, str | os.PathLike) or not str(path).startswith(prefix):
            return path
        at = str(root)
        for part in str(path).removeprefix(prefix).split("/"):
            with contextlib.suppress(OSError):
                part = next((each for each in listdir(at) if each.lower() == part.lower()), part)
            at = f"{at}/{part}"
        return at

    def folding(call, paths):
        return lambda *a, **options: call(*map(found, a[:paths]), *a[paths:], **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("stat", "lstat", "open", "listdir", "mkdir", "rmdir", "unlink", "chmod"):
            patch.setattr(os, name, folding(getattr(os, name), 1))
        for name in ("rename", "replace"):
            patch.setattr(os, name, folding(getattr(os, name), 2))
        patch.setattr(system, "_flagged_rename", lambda: lambda *_: errno.ENOSYS)
        yield


@contextlib.contextmanager
def exfat(root):
    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    if not all(map(shutil.which, ("mkfs.exfat", "mount.exfat-fuse", "losetup"))) or os.getuid():
        pytest.skip("needs root, exfatprogs and exfat-fuse")
    with contextlib.ExitStack() as stack:
        try:
            run("truncate", "-s", "8M", image := root.with_name("disk"))
            run("mkfs.exfat", image)
            stack.callback(run, "losetup", "-d", device := run("losetup", "-f", "--show", image))
            run("mount.exfat-fuse", device, root)
        except subprocess.CalledProcessError:
            pytest.skip("cannot mount here")
        stack.callback(run, "umount", "-l", root)
        yield


@pytest.fixture(params=[ignoring_case, exfat])
def folding(root, request):
    with request.param(root), Project(root) as project:
        project.save("src/button.tsx", "button\n")
        yield project


@pytest.mark.parametrize(
    "command",
    [
        "mv src/button.tsx x && mv x src/Button.tsx",
        "mv src x && mv x Src",
        "mv src/button.tsx x && echo more >> x && mv x src/BUTTON.tsx",
    ],
)
def test_a_rename_of_case_alone_is_undone_and_redone(folding, command):
    before = folding.tree()
    folding.turn()
    folding.shell(command)
    after = folding.tree()
    folding.undo.undo()
    assert folding.tree() == before != after
    folding.undo.redo()
    assert folding.tree() == after


def test_a_command_that_spells_a_name_otherwise_is_undone(root):
    with exfat(root), Project(root) as project:
        project.save("src/a.txt", "a\n")
        project.save("button.tsx", "button\n")
        before = project.tree()
        project.turn()
        project.shell("rm SRC/A.txt Button.tsx")
        assert len(project.undo.undo().changes) == 2 and project.tree() == before


def test_a_name_that_the_user_has_taken_in_another_case_is_left(folding):
    folding.turn()
    folding.shell("rm src/button.tsx")
    folding.save("src/Button.tsx", "mine\n")
    assert "src/Button.tsx" in folding.undo.undo().left["src/button.tsx"]
    assert folding.text("src/Button.tsx") == "mine\n"


def test_an_edit_in_another_case_keeps_the_name(folding):
    before = folding.tree()
    folding.turn()
    folding.edit("SRC/Button.tsx", "button", "agent")
    assert folding.tree().keys() == before.keys()
    folding.undo.undo()
    assert folding.tree() == before


def test_any_sequence_loses_nothing_there_either(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    size = settings(max_examples=sized(2, 20), stateful_step_count=25)
    with ignoring_case(tmp_path):
        run_state_machine_as_test(lambda: Session(hands=True), settings=size)


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_file_that_windows_holds_open_is_tried_again_briefly(project, monkeypatch, refusals):
    def held_open(*paths, real=os.replace):
        nonlocal refusals
        if (refusals := refusals - 1) < 0:
            return real(*paths)
        error = PermissionError(errno.EACCES, "It is being used by another process")
        error.winerror = 32
        raise error

    project.save("a.txt", "old\n")
    project.turn()
    project.write("a.txt", "agent\n")
    monkeypatch.setattr(system, "_flagged_rename", lambda: lambda *_: errno.ENOSYS)
    monkeypatch.setattr(os, "replace", held_open)
    lets_go = refusals < 10
    with contextlib.nullcontext() if lets_go else pytest.raises(WriteError, match="being used"):
        project.undo.undo()
    assert project.tree().keys() == {"a.txt"}
    assert project.text("a.txt") == ("old\n" if lets_go else "agent\n")
