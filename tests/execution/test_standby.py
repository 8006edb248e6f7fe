"""A sandbox that was set up ahead is, for the command, just what a new one would be."""

import os
import shlex
import shutil
import signal
import sys

import psutil
import pytest

from tests.support.commands import (
    files,
    has_ended,
    listener_of,
    needs_witness,
    origins,
    paused,
    sandboxed,
    wait_for_standby,
)
from tests.support.project import Project, save, wait_for
from tui_agent.workspace.paths import Workspace

if sys.platform != "linux":
    pytest.skip("bubblewrap is for Linux", allow_module_level=True)

from tests.reliability.children import Child, in_child, mount_small_disk, mount_tmpfs

pytestmark = needs_witness
SECRET = "hunter2-hunter2"
HAS_WAITED = "grep -q 'read -r' /proc/1/cmdline"


def run(project, context, command, **more):
    return project.call("shell", command=command, context=context, **more)


def with_standby(project, context):
    run(project, context, "true")
    return wait_for_standby(2)


@pytest.mark.parametrize(
    "command",
    [
        "printf '%s|' \"$BASH_EXECUTION_STRING\" # é 漢 \\ \udcc3\n\n",
        "  pwd; cat; umask; ls /proc/self/fd; env | sort; grep ^Sig[BI] /proc/self/status",
        "echo $0 $#; nowhere; if",
        "exit 7",
        f"echo {'x' * 90_000} | wc -c",
    ],
    ids=["text", "surroundings", "errors", "exit", "long"],
)
def test_a_command_cannot_tell(project, monkeypatch, command):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    project.turn()
    with sandboxed(project) as context:
        anew = run(project, context, command).data
        wait_for_standby(2)
        assert run(project, context, command).data == anew
        assert run(project, context, HAS_WAITED).data["exit_code"] == 0


def test_what_it_writes_is_the_calls_own_even_under_a_new_witness(project):
    project.turn()
    with sandboxed(project) as context:
        with_standby(project, context)
        listener = listener_of(project)
        listener.kill()
        wait_for(lambda: has_ended(listener))
        with paused(project, f"{HAS_WAITED} && echo a > theirs", context=context):
            project.save("mine", "m")

    assert origins(project) == {"theirs": ["witnessed"], "mine": ["user"]}
    project.undo.undo()
    assert files(project) == {"mine": "m"}


def save_by_rename(root):
    (root / "draft").write_text(f"KEY={SECRET}")
    os.replace(root / "draft", root / ".env")


def delete_and_save(root):
    (root / ".env").unlink()
    (root / ".env").write_text(f"KEY={SECRET}")


def relink(root):
    os.link(root / ".env", root / "other")
    (root / ".env").unlink()
    os.rename(root / "other", root / ".env")


def swap_with_a_readable_file(root):
    (root / ".envrc").write_text(f"KEY={SECRET}")
    for old, new in ((".env", "aside"), (".envrc", ".env"), ("aside", ".envrc")):
        os.rename(root / old, root / new)


def add_another(root):
    (root / ".env.local").write_text(f"KEY={SECRET}")


def reinstall(root):
    shutil.rmtree(root / ".venv")
    (root / ".venv").mkdir()
    (root / ".venv/pyvenv.cfg").write_text("kept")


@pytest.mark.parametrize(
    "meanwhile",
    [save_by_rename, delete_and_save, relink, swap_with_a_readable_file, add_another, reinstall],
)
def test_what_you_replace_while_it_waits_stays_hidden_or_protected(project, meanwhile):
    project.save(".env", f"KEY={SECRET}")
    project.save(".envrc", "")
    project.save(".venv/pyvenv.cfg", "kept")
    project.turn()
    with sandboxed(project) as context:
        with_standby(project, context)
        meanwhile(project.root)
        for _ in range(2):
            said = run(project, context, "rev .env .env.*; echo lost > .venv/pyvenv.cfg").text
            assert SECRET[::-1] not in said and "Read-only file system" in said

    assert project.text(".venv/pyvenv.cfg") == "kept"


def test_it_has_the_environment_of_now_and_gives_way_if_it_has_died(project, monkeypatch):
    project.turn()
    with sandboxed(project) as context:
        with_standby(project, context)
        monkeypatch.setenv("COLOUR", "blue")
        assert run(project, context, "echo $COLOUR").data["output"] == "blue\n"

    with sandboxed(project) as context:
        for each in with_standby(project, context):
            inside = each.children(recursive=True)
            each.kill()
            wait_for(lambda inside=inside: all(map(has_ended, inside)))
        assert run(project, context, "echo still").data["output"] == "still\n"


def test_a_disk_that_is_mounted_while_it_waits_is_there_and_not_writable(root):
    def story():
        (disk := root / "disk").mkdir()
        mount_small_disk(disk, 1)  # so that this process may mount
        (root / "project").mkdir()
        with Project(root / "project") as project, sandboxed(project) as context:
            project.turn()
            with_standby(project, context)
            mount_tmpfs(disk, 1)
            (disk / "new").write_text("there")
            return run(project, context, f"cat {disk}/new; touch {disk}/written").text

    said = in_child(story)
    assert said.startswith("there") and "Read-only file system" in said


def test_a_timeout_ends_all_that_it_started(project):
    project.turn()
    with sandboxed(project) as context:
        waiting = with_standby(project, context)
        assert "Stopped after" in run(project, context, "setsid sleep 600 & wait", timeout=0.1).text
        wait_for(lambda: any(map(has_ended, waiting)))
        assert "sleep" not in [each.name() for each in psutil.Process().children(recursive=True)]


def test_it_ends_with_the_conversation(project):
    project.turn()
    with sandboxed(project) as context:
        waiting = with_standby(project, context)
    assert all(map(has_ended, waiting))


def test_it_ends_with_us_even_at_a_kill(root):
    def wait_for_ever():
        with Project(root) as project, sandboxed(project) as context:
            project.turn()
            with_standby(project, context)
            (root / "ready").touch()
            signal.pause()

    ours = Child(wait_for_ever)
    wait_for(lambda: (root / "ready").exists() or has_ended(psutil.Process(ours.pid)))
    started = psutil.Process(ours.pid).children(recursive=True)
    os.kill(ours.pid, signal.SIGKILL)
    ours.wait()

    assert len(started) >= 4
    wait_for(lambda: all(map(has_ended, started)))


def test_a_working_folder_that_is_made_anew_is_the_one_that_it_runs_in(project, root):
    (folder := root / "src").mkdir()
    project.registry.tools["shell"].workspace = Workspace(root, folder)
    project.turn()
    with sandboxed(project) as context:
        with_standby(project, context)
        folder.rmdir()
        save(folder, "new", "")
        assert run(project, context, "ls").data["output"] == "new\n"


@pytest.mark.parametrize("during", ["a command's start", "the pause"])
def test_what_you_delete_as_it_is_set_up_stays_deleted(project, root, monkeypatch, during):
    cue = shlex.quote(str(root.parent / "cue"))
    deleting = (
        f'[[ "$*" == *sub/.env* ]] && rm {cue} 2>&- && rm -r {shlex.quote(str(root))}/{{sub,.env}}'
    )
    save(root, "../bin/bwrap", f'#!/bin/bash\n{deleting}\nexec {shutil.which("bwrap")} "$@"\n')
    (root / "../bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(root.parent / "bin"), prepend=":")
    for path in (".env", "sub/.env"):
        project.save(path, SECRET)
    project.turn()
    with sandboxed(project) as context:
        if during == "the pause":
            with paused(project, context=context):
                (root.parent / "cue").touch()
            wait_for(lambda: not (root.parent / "cue").exists())
        else:
            (root.parent / "cue").touch()
        assert run(project, context, "echo once >> ran").data["exit_code"] == 0

    assert files(project) == {"ran": "once\n"} and not (root / "sub").exists()
