"""The witness never changes what a command can do."""

import ctypes
import importlib
import os
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.commands import (
    WAIT,
    effects,
    files,
    go_on,
    has_ended,
    listener_of,
    needs_witness,
    origins,
    paused,
    sandboxed,
)
from tests.support.project import Project, save, wait_for
from tui_agent.execution.witness import client
from tui_agent.interrupt import Interrupt

if sys.platform != "linux":
    pytest.skip("the witness is for Linux", allow_module_level=True)

from tests.reliability.children import Child, in_child

kernel = importlib.import_module("tui_agent.execution.witness.kernel")
pytestmark = needs_witness
CHECKOUT = Path(__file__).parents[2]
ORDINARY = 54321


def is_stopped_by(program, tag, number, *arguments):
    """Runs the filter as the kernel would."""
    data = struct.pack("<iIQ6Q", number, tag, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, value = list(struct.iter_unpack("HBBI", program)), 0, 0
    while True:
        code, if_true, if_false, operand = steps[at]
        at += 1
        if code == 0x06:
            return operand == 0x7FC00000
        if code == 0x20:
            (value,) = struct.unpack_from("<I", data, operand)
        else:
            at += if_true if (value == operand if code == 0x15 else value & operand) else if_false


@pytest.mark.parametrize(
    ("machine", "tag", "openat", "unlinkat", "read"),
    [("x86_64", 0xC000003E, 257, 263, 0), ("aarch64", 0xC00000B7, 56, 35, 63)],
)
def test_only_calls_that_write_are_stopped(machine, tag, openat, unlinkat, read):
    program = kernel.program(machine)
    assert is_stopped_by(program, tag, openat, 0, 0, os.O_RDWR)
    assert is_stopped_by(program, tag, unlinkat)
    assert not is_stopped_by(program, tag, openat, 0, 0, os.O_RDONLY | os.O_CLOEXEC)
    assert not is_stopped_by(program, tag, read)
    assert not is_stopped_by(program, 0x40000003, unlinkat)  # i386, where it is another call


def test_a_command_goes_on_when_the_listener_dies_and_the_next_has_a_new_one(project):
    project.turn()
    with paused(project, "echo 1 > before", "echo 2 > after && mv after moved"):
        (listener := listener_of(project)).kill()
        wait_for(lambda: has_ended(listener))
    project.shell("touch next")

    assert origins(project) == {
        "before": ["observed"],
        "moved": ["observed"],
        "next": ["witnessed"],
    }
    project.undo.undo()
    assert files(project) == {}


def test_a_daemon_outlives_us_and_can_still_write_and_then_nothing_is_left(root):
    with Project(root) as project:
        project.turn()
        project.shell(f"setsid sh -c '{WAIT.format(1)}; echo alive > late' > /dev/null 2>&1 &")
        wait_for((root / ".cache/at-1").exists)
        listener = listener_of(project)
        ours = [listener, *listener.children()]
    listener.terminate()  # as a logout does

    go_on(project, 1)
    wait_for(lambda: files(project) == {"late": "alive\n"})
    wait_for(lambda: all(map(has_ended, ours)))
    assert not list(project.store.folder.glob("witness-*"))


def test_an_agent_inside_a_command_observes_and_says_why(project, root):
    (root / "inner").mkdir()
    script = f"""
import pathlib
from tests.support.project import Project
from tui_agent.execution.witness import client
with Project(pathlib.Path({str(root / "inner")!r})) as inner:
    inner.turn()
    inner.shell("touch made")
    print(inner.last_call().file_effects[0].origin, client.problem())
"""
    project.turn()
    response = project.shell(f"cd {CHECKOUT}; {sys.executable} -c {shlex.quote(script)}")
    assert response.data["output"] == "observed another program already listens to this one\n"
    assert origins(project) == {"inner/made": ["witnessed"]}


def test_what_a_container_service_writes_for_a_command_is_observed(project):
    project.turn()
    with paused(project, "docker() { :; }; docker run image"):
        project.save("by-the-service", "")
    assert origins(project) == {"by-the-service": ["observed"]}


def become_ordinary_but_able_to_read():
    """Python itself may be in root's home."""
    libc, read_anything = ctypes.CDLL(None), 2
    libc.prctl(8, 1, 0, 0, 0)  # PR_SET_KEEPCAPS
    os.setresgid(ORDINARY, ORDINARY, ORDINARY)
    os.setresuid(ORDINARY, ORDINARY, ORDINARY)
    held = (ctypes.c_uint32 * 6)(*[1 << read_anything] * 3)
    if libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), held):
        pytest.skip("root has too few capabilities here")
    libc.prctl(47, 2, read_anything, 0, 0)  # PR_CAP_AMBIENT_RAISE
    libc.prctl(4, 1, 0, 0, 0)  # PR_SET_DUMPABLE, as after a real login


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a set-id program")
def test_a_set_id_program_such_as_sudo_works_for_an_ordinary_user():
    def story(top):
        become_ordinary_but_able_to_read()
        os.environ["TUI_AGENT_HOME"] = str(top / "home")
        (root := top / "project").mkdir()
        if subprocess.check_output([top / "as-root", "-u"]) != b"0\n":
            pytest.skip("set-id programs do not work here")
        with Project(root) as project:
            project.save("install.sh", f"{top}/as-root -u > who\n")
            project.turn()
            project.shell("sh install.sh")
            project.shell("sed s/0/root/ who > name")
            assert project.text("name") == "root\n"
            assert origins(project) == {"who": ["observed"], "name": ["witnessed"]}

    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        shutil.copy(shutil.which("id"), Path(top, "as-root"))
        os.chown(Path(top, "as-root"), 0, ORDINARY)
        os.chmod(Path(top, "as-root"), 0o4750)
        os.chown(top, ORDINARY, ORDINARY)
        in_child(lambda: story(Path(top)))


@pytest.mark.skipif(os.getuid() != 0, reason="it has to become another user")
def test_an_ordinary_users_save_during_a_push_is_not_taken_for_its_work():
    def story(top):
        become_ordinary_but_able_to_read()
        os.environ["TUI_AGENT_HOME"] = str(top / "home")
        save(top, "bin/git", "#!/bin/sh\necho mine > saved\n")  # as no witness could tell
        (top / "bin/git").chmod(0o755)
        os.environ["PATH"] = f"{top}/bin:{os.environ['PATH']}"
        (root := top / "project").mkdir()
        with Project(root) as project:
            project.turn()
            project.shell("git push")
            return origins(project)

    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        os.chown(top, ORDINARY, ORDINARY)
        assert in_child(lambda: story(Path(top))) == {"saved": ["unattributed"]}


@pytest.mark.parametrize("restarts", ["at once", "later"])
def test_after_a_kill_each_sandboxed_command_still_has_its_own_changes(project, root, restarts):
    def story():
        with Project(root) as killed, sandboxed(killed) as context:
            killed.turn()
            job = f"{WAIT.format(1)}; echo job > log; {WAIT.format(2)}"
            killed.call("shell", command=job, background=True, context=context)
            killed.call("shell", command=f"echo agent > a; rm b; {WAIT.format(3)}", context=context)

    project.save("b", "old\n")
    agent = Child(story)
    try:
        wait_for(lambda: (root / ".cache/at-3").exists() or has_ended(psutil.Process(agent.pid)))
        go_on(project, 1)
        wait_for((root / ".cache/at-2").exists)
        listener, started = listener_of(project), psutil.Process(agent.pid).children(recursive=True)
        project.save("during", "mine\n")
    finally:
        os.kill(agent.pid, signal.SIGKILL)
        agent.wait()
    wait_for(lambda: all(map(has_ended, [listener] if restarts == "later" else started)))
    project.save("after", "mine\n")

    project.resume(project.conversation.id + 1)
    project.recorder.catch_up(Interrupt())
    theirs = {"log": [("witnessed", 1)], "a": [("witnessed", 2)], "b": [("witnessed", 2)]}
    assert effects(project) == theirs | {at: [("user", None)] for at in ("during", "after")}
    project.undo.undo()
    assert files(project) == {"b": "old\n", "during": "mine\n", "after": "mine\n"}


def test_our_own_writes_and_rights_are_as_before_a_command(project):
    def state():
        lines = Path("/proc/thread-self/status").read_text().splitlines()
        return [line for line in lines if line.startswith(("Seccomp", "NoNewPrivs"))]

    before = state()
    project.turn()
    project.shell("touch a")
    assert state() == before and client.problem() is None


def test_a_sandboxed_job_lives_on_after_its_call_and_ends_with_us_even_at_a_kill(root):
    def story():
        with Project(root) as project, sandboxed(project) as context:
            project.turn()
            command = f"{WAIT.format(1)}; {WAIT.format(2)}"
            project.call("shell", command=command, background=True, context=context)
            go_on(project, 1)
            signal.pause()

    agent = Child(story)
    try:
        wait_for(lambda: (root / ".cache/at-2").exists() or has_ended(psutil.Process(agent.pid)))
        started = psutil.Process(agent.pid).children(recursive=True)
    finally:
        os.kill(agent.pid, signal.SIGKILL)
        agent.wait()
    assert started
    wait_for(lambda: all(map(has_ended, started)))
