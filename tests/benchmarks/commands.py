"""What the witness, the sandbox and the record add to a command's time."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.harness import benchmark, milliseconds, source_tree
from tests.support.project import Project, save
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.tools.call import CallContext

CHECKOUT = Path(__file__).parents[2]


def compare(root, name, command, repeats, between=None, pause=0.2):
    """Each way in turn, so that a drift in the machine's speed falls on all alike.

    The pause before each run stands for the model's time.
    """
    os.sync()
    time.sleep(0.1)  # so that no timestamp is too recent to trust
    with (
        Project(root) as project,
        contextlib.closing(Sandbox(project.store.workspace)) as sandbox,
    ):

        def ours(context):
            response = project.call("shell", command=command, timeout=900, context=context)
            assert response.data["exit_code"] == 0, response.text

        ways = {
            "plain": lambda: subprocess.run(
                ["bash", "-c", command], cwd=root, check=True, capture_output=True
            ),
            "witnessed and recorded": lambda: ours(None),
        }
        if sandbox.problem is None:
            ways["in the sandbox too"] = lambda: ours(CallContext(executor=sandbox.executor()))
        project.turn()
        times = {way: [] for way in ways}
        for _ in range(repeats + 1):
            for way, run in ways.items():
                # No watcher of ours may compete with the plain run.
                if way == "plain" and repeats < 10:
                    project.restart()
                else:
                    project.shell("true")
                time.sleep(pause)
                times[way].append(milliseconds(run))
                if between:
                    subprocess.run(between, shell=True, cwd=root, check=True)
    plain = statistics.median(times.pop("plain")[1:])
    yield f"{name}, plain (ms)", plain
    for way, each in times.items():
        yield f"{name}, {way} (ms)", statistics.median(each[1:])
        yield f"{name}, {way} (% of plain)", 100 * statistics.median(each[1:]) / plain


@benchmark(200, 5000, "files")
def short_command(root, files):
    source_tree(root, files)
    yield from compare(root, "Append a line", "echo x >> one.txt", 31)
    yield from compare(root, "Append a line with no pause", "echo x >> one.txt", 31, pause=0)


@benchmark(1000, 10_000, "files")
def copy_and_delete(root, files):
    source_tree(root / "from", files)
    yield from compare(root, "Copy and delete", "cp -r from to && rm -r to", 5)


@benchmark(1, 3, "runs")
def suite(root, runs):
    for folder in ("tui_agent", "tests"):
        shutil.copytree(CHECKOUT / folder, root / folder)
    shutil.copy(CHECKOUT / "pyproject.toml", root)
    command = f"{sys.executable} -m pytest -q -n0 tests/text"
    yield from compare(root, "This project's text tests", command, runs)


@benchmark(10, 100, "C files")
def build(root, files):
    for n in range(files):
        functions = (
            f'int f{n}_{k}(int x) {{ while (x--) printf("%d", x * {k}); return x; }}'
            for k in range(60)
        )
        save(root, f"m{n}.c", "\n".join(["#include <stdio.h>", *functions, ""]))
    save(root, "main.c", "int main(void) { return 0; }\n")
    rule = "program: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^\n"
    save(root, "Makefile", f"CFLAGS = -O2\n{rule}")
    yield from compare(root, "make -j2", "make -j2", 3, between="rm program *.o")
