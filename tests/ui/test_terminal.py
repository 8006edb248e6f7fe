"""What only a real terminal shows: the bytes that we write, job control, titles and crashes."""

import base64
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from tests.support.model_server import Reply, call
from tests.support.terminal import PROGRAM, Terminal
from tui_agent.ui import window
from tui_agent.ui.clipboard import PasteGuard

READY = "Instructions"
F1, ESCAPE = "\x1bOP", "\x1b"
FOCUS_LOST = "\x1b[O"


def wheel(up):
    return f"\x1b[<{64 if up else 65};5;5M"


def text_rows(terminal):
    return [row[:40] for row in terminal.screen.split("\n")]


@pytest.mark.parametrize("width", [80, 120], ids=["alone", "beside the timeline"])
def test_scrolling_writes_only_the_new_rows_and_shows_what_a_repaint_would(server, root, width):
    part = "## Part {0}\n\nSome **bold** 你好 `code` {0}.\n\n```\nx = {0}  # one\n```\n\n"
    server.script(Reply("".join(map(part.format, range(40))) + "The end."))
    with Terminal(cwd=root, size=(width, 40), COLORTERM="truecolor") as terminal:
        terminal.until(READY)
        terminal.send("go\r")
        terminal.until(lambda: "The end." in terminal.screen)
        terminal.until(
            lambda: (
                "interrupt" not in terminal.screen and ("● 1 go" in terminal.screen) == (width > 80)
            )
        )
        written = []
        for up in (True, True, True, True, False):
            rows, start = text_rows(terminal), len(terminal.output)
            terminal.send(wheel(up))
            moved, wanted = (slice(3, 30), rows[:27]) if up else (slice(0, 27), rows[3:30])
            terminal.until(lambda at=moved, wanted=wanted: text_rows(terminal)[at] == wanted)
            terminal.until(lambda: terminal.output.endswith(b"\x1b[?2026l"))
            written.append(len(terminal.output) - start)
        scrolled = terminal.cells[:37]
        terminal.send(F1)
        terminal.until("Keys and commands")
        terminal.send(ESCAPE)  # Textual now paints every cell
        terminal.until(lambda: "F1 help" in terminal.screen and "╭" not in terminal.screen)
        terminal.until(lambda: terminal.cells[:37] == scrolled)

        assert min(written) < 2000  # a repaint takes over 10,000


def test_a_change_of_theme_reaches_every_cell(root):
    with Terminal(cwd=root, COLORTERM="truecolor") as terminal:
        terminal.until(READY)
        terminal.send("/theme light\ra\nb")

        def papers():
            return {getattr(cell, "bg", cell) for row in terminal.cells for cell in row}

        terminal.until(lambda: re.search(r"› a\s+b", terminal.screen))
        terminal.until(lambda: "fcfcfb" in papers() and not papers() & {"16181d", "default"})


def test_a_long_turn_notifies_where_the_terminal_never_tells_of_the_focus(monkeypatch):
    now, written = [0.0], []
    monkeypatch.setattr(window, "time", SimpleNamespace(monotonic=lambda: now[0]))
    for may_ring, seconds, notifies in [(True, 3, False), (True, 30, True), (False, 30, False)]:
        written.clear()
        shown = window.Window(written.append, may_ring=may_ring)
        shown.set_name("shop")
        now[0] += seconds
        shown.work_ended("failed")
        assert ("\x1b]9;tui-agent, shop: failed\a\a" in written) == notifies


def test_ctrl_z_returns_to_the_shell_and_fg_restores_everything(root):
    shell = ("bash", "--norc", "-i")
    with Terminal(cwd=root, program=shell, PS1="shell> ", HISTFILE=os.devnull) as terminal:
        terminal.until("shell>")
        # Under a launcher that stays, as `uv run` does.
        terminal.send(shlex.join(["sh", "-c", f"{shlex.join(PROGRAM)}; true"]) + "\r")
        terminal.until(READY)
        terminal.send("half a thought")
        terminal.until("half a thought")
        terminal.send("\x1a")
        terminal.until(lambda: b"Stopped" in terminal.output and b"\x1b[?1049l" in terminal.output)
        terminal.send("bg; clear; echo here-$((1+1))\r")
        terminal.until("here-2")
        assert "half a thought" not in terminal.screen
        terminal.send("fg\r")
        terminal.until(lambda: READY in terminal.screen and "half a thought" in terminal.screen)
        terminal.send(" more")
        terminal.until("half a thought more")
        assert terminal.title == "project · tui-agent"
        terminal.send("\x15/quit\r")
        terminal.until(lambda: terminal.output.count(b"\x1b[?1049l") == 2)


def test_someone_who_looks_away_is_called_back_and_on_exit_told_how_to_resume(server, root):
    server.script(
        Reply("Quick."),
        Reply("Slow", [call("shell", command="true")], hold=(go_on := threading.Event())),
        Reply("Done."),
    )
    (folder := root / "a;\x1b]0;b\a").mkdir()
    with Terminal("--approve", "ask", "-C", folder.name, cwd=root) as terminal:
        terminal.until(READY)
        terminal.send("one\r")
        terminal.until(lambda: "Quick." in terminal.screen and "working" not in terminal.title)
        assert b"\x1b]9;" not in terminal.output
        terminal.until(lambda: terminal.title == "a;␛]0;b␇ · tui-agent")
        terminal.send("two\r")
        terminal.until("Slow")
        terminal.send(FOCUS_LOST)
        terminal.until(lambda: "Esc interrupt" not in terminal.screen)
        go_on.set()
        terminal.until(
            lambda: "\x1b]9;tui-agent, a,␛]0,b␇: waiting for you\a".encode() in terminal.output
        )
        terminal.send("\x19" + FOCUS_LOST)
        terminal.until(
            lambda: terminal.title.startswith("done · ") and b": done\a" in terminal.output
        )
        terminal.send("\x1b[I")
        terminal.until(lambda: "done" not in terminal.title)
        terminal.send("/rename Login\r")
        terminal.until(lambda: terminal.title == "Login · tui-agent")
        terminal.send("/exit\r")

        assert terminal.until_exit() == 0 and terminal.title == ""
        assert "tui-agent -C 'a;␛]0;b␇' --resume 1".encode() in terminal.output


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_copy_arrives_through_a_default_tmux(server, root, tmp_path_factory):
    server.script(Reply("Worth keeping."))
    tmux = ["tmux", "-f", os.devnull, "-S", str(tmp_path_factory.mktemp("t") / "s")]
    try:
        with Terminal("new", shlex.join(PROGRAM), cwd=root, program=tmux) as terminal:
            terminal.until(READY)
            terminal.send("go\r")
            terminal.until("Worth keeping.")
            terminal.send("\t")
            terminal.until("y copy")
            terminal.send("y")
            terminal.until("Copied")
            terminal.until(lambda: base64.b64encode(b"Worth keeping.") in terminal.output)
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)


def test_a_pasted_log_with_colours_presses_no_key(server, root):
    with Terminal(cwd=root) as terminal:
        terminal.until(READY)
        terminal.send("\x1b[200~\x1b[31mfailed\x1b[0m\r!touch ran\r\x1b[201~why?")
        terminal.until("why?")

        assert re.search(r"› ␛\[31mfailed␛\[0m\s+!touch ran\s+why\?", terminal.screen)
    assert not server.requests and not (root / "ran").exists()


def test_a_paste_is_guarded_wherever_the_reads_end():
    typed = "a\x1b[A\x1b\x1b[200~\x1b[20x\x1b[200~\x1b\x1b[201~\x1b[B"
    wanted = "a\x1b[A\x1b\x1b[200~␛[20x␛[200~␛\x1b[201~\x1b[B"
    for one, other in itertools.combinations(range(len(typed)), 2):
        pieces = (typed[:one], typed[one:other], typed[other:])
        assert "".join(map(PasteGuard().filter, pieces)) == wanted


def test_a_crash_is_reported_without_the_values_of_variables(root):
    """Textual's own report has them. This fails if it stops calling our `_fatal_error`."""
    code = """if True:
        import os, sys
        from tui_agent.cli.main import main
        from tui_agent.ui.main_screen import MainScreen
        def crash(self, key=os.environ["KEY"]):
            raise RuntimeError("on purpose")
        MainScreen.action_expand = crash
        sys.exit(main([]))"""
    with Terminal(cwd=root, program=(sys.executable, "-c", code), KEY="sk-hidden") as terminal:
        terminal.until(READY)
        terminal.send("\x0f")

        assert terminal.until_exit() == 1 and terminal.is_restored
        assert b"on purpose" in terminal.output and b"sk-hidden" not in terminal.output
