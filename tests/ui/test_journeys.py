"""Whole journeys of the real program, in a real pseudo-terminal."""

import signal
import sys
import threading

import psutil
import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import prompts
from tests.support.terminal import Terminal

READY = "F1 help"


def test_edit_quit_and_undo_after_a_restart_without_colour(server, root):
    save(root, "a.txt", "tea\n")
    server.script(
        Reply(calls=[call("edit", path="a.txt", old_string="tea", new_string="coffee")]),
        Reply("Swapped."),
    )
    with Terminal(cwd=root, size=(80, 24), NO_COLOR="1") as terminal:
        terminal.until(READY)
        terminal.send("swap it\r")
        terminal.until("+ coffee")
        terminal.until("Swapped.")
        terminal.send("/quit\r")
        assert terminal.until_exit() == 0 and terminal.is_restored
    with Terminal("--continue", cwd=root) as terminal:
        terminal.until("Swapped.")
        terminal.send("/undo\r")
        terminal.until("Undo turn 1")
        terminal.send("\x03\x03")
        assert terminal.until_exit() == 0

    assert [(file.name, file.read_text()) for file in root.iterdir()] == [("a.txt", "tea\n")]


@pytest.mark.parametrize("ending", ["terminate", "hang up"])
def test_an_ending_signal_ends_the_command_and_keeps_the_draft(server, root, ending):
    server.script(
        Reply(calls=[call("shell", command="read x </dev/tty; sleep 600 & echo pid=$!.; wait")])
    )
    with Terminal("--approve", "all", cwd=root) as terminal:
        terminal.until(READY)
        terminal.send("go\r")
        terminal.until("│ pid=")
        sleeper = psutil.Process(int(terminal.screen.split("│ pid=")[1].split(".")[0]))
        terminal.send("half a thought")
        terminal.until("half a thought")
        if ending == "terminate":
            terminal.process.send_signal(signal.SIGTERM)
        else:
            terminal.hang_up()
        terminal.until_exit()

        assert ending == "hang up" or terminal.is_restored
        assert not sleeper.is_running() or sleeper.status() == "zombie"
    with Terminal(cwd=root) as terminal:
        terminal.until("half a thought")


def test_sent_and_queued_messages_survive_a_kill(server, root, home):
    server.script(Reply("Working", hold=threading.Event()), Reply("Back."))
    with Terminal(cwd=root) as terminal:
        terminal.until(READY)
        terminal.send("sent\r")
        terminal.until("Working")
        terminal.send("waiting in line\r")
        terminal.until("1 message queued")
        terminal.until(
            lambda: any(b"waiting in line" in file.read_bytes() for file in home.rglob("*-wal"))
        )
    with Terminal("--continue", cwd=root) as terminal:
        terminal.until("› waiting in line")
        terminal.send("\r")
        terminal.until("Back.")

    assert prompts(server.requests[1]) == ["sent", "waiting in line"]


def test_opening_an_untrusted_repository_runs_nothing(server, root, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for module in ("sitecustomize", "runpy", "zstandard", "tui_agent/history/observe/scan_process"):
        save(root, f"{module}.py", trap)
    save(root, ".git/config", f"[core]\nfsmonitor = touch {tmp_path}/ran\n")
    for name in ("config.toml", ".tui-agent/config.toml"):
        save(root, name, 'approve = "all"\n')
    save(root, ".env", "OPENAI_BASE_URL=http://127.0.0.1:1/v1\n")
    server.script(Reply(calls=[call("grep", pattern="x"), call("shell", command="true")]))
    with Terminal("--approve", "edits", cwd=root, PYTHONSAFEPATH="1") as terminal:
        terminal.until(READY)
        terminal.send("!echo baseline-$((1+1))\r")
        terminal.until("baseline-2")
        terminal.send("go\r")
        terminal.until("Run this command?")

    assert not (tmp_path / "ran").exists()


def test_the_editor_writes_the_message_and_the_demo_opens_from_the_first_screen(root):
    editor = f"{sys.executable} -c \"import sys; open(sys.argv[1], 'a').write(' and more')\""
    with Terminal(cwd=root, EDITOR=editor) as terminal:
        terminal.until("No model is set")
        terminal.send("some\x07")
        terminal.until("some and more")
        terminal.send("\x15/demo\r")
        terminal.until("Demo 1/9")
        terminal.send("\r")
        terminal.until("keep typing")

    assert list(root.iterdir()) == []
