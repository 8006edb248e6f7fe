"""`at` and `bisect`."""

import argparse
import os
import shlex
import signal
import subprocess

from tui_agent.cli.output import DONE, complain, say
from tui_agent.cli.place import latest, opened_store, usable_settings
from tui_agent.execution.past import PastTree
from tui_agent.history import scan_everything
from tui_agent.interrupt import Interrupt
from tui_agent.printable import counted
from tui_agent.session.bisect import Bisection, Probe, gaps_in, point_after
from tui_agent.text.patch import readable_patch


def _command(arguments: argparse.Namespace) -> str:
    """One word is a line of shell, and several are a program with its arguments."""
    words: list[str] = arguments.command
    return words[0] if len(words) == 1 else shlex.join(words)


def at(arguments: argparse.Namespace) -> int:
    with opened_store(arguments) as store:
        conversation = latest(store).conversation
        scan_everything(store, usable_settings().budgets)
        point = point_after(conversation, arguments.turn)
        tree = PastTree(store, point)
        for gap in gaps_in(store, point, tree.not_covered):
            complain(gap)
        with tree.launch(_command(arguments), store.workspace.working_dir, os.environ) as launch:
            signal.signal(signal.SIGINT, lambda *_: None)  # it is the command's to answer
            code = subprocess.call(launch.argv, env=launch.env)
    return code if code >= 0 else 128 - code


def bisect(arguments: argparse.Namespace) -> int:
    def report(probe: Probe) -> None:
        if probe.exit_code is not None:
            complain(probe.verdict)

    with opened_store(arguments) as store:
        budgets = usable_settings().budgets
        found = Bisection(
            latest(store).conversation,
            _command(arguments),
            catch_up=lambda: scan_everything(store, budgets),
            env=os.environ,
            interrupt=Interrupt(),
            on_probe=report,
        ).run()
        say("\n".join([f"{found.summary} That took {counted(found.runs, 'run')}.", *found.remarks]))
        for diff in found.diffs:
            say(readable_patch([diff]), end="")
    return DONE
