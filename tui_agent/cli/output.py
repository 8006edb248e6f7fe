"""Printing, with nothing from a model, a file or a command able to drive the terminal."""

import sys

from tui_agent.printable import printable

DONE, FAILED, USAGE, CONFLICT, INTERRUPTED = 0, 1, 2, 3, 130


def say(text: str = "", end: str = "\n") -> None:
    sys.stdout.write(printable(text) + end)


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
