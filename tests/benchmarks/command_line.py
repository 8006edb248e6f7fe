"""Through the command line, each from a new process."""

import statistics
import subprocess

from tests.benchmarks.harness import benchmark, long_conversation, milliseconds
from tests.support.terminal import PROGRAM


@benchmark(100, 1000, "turns")
def commands(root, turns):
    long_conversation(root, turns)

    def run(*arguments):
        return milliseconds(
            lambda: subprocess.run(
                [*PROGRAM, *arguments], cwd=root, check=True, capture_output=True
            )
        )

    for command in ("--help", "undo", "redo", "log", "diff"):
        yield f"`tui-agent {command}` (ms)", statistics.median(run(command) for _ in range(5))
