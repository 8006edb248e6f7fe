"""Timing, and the inputs that several benchmarks share."""

import itertools
import statistics
import sysconfig
import time
from pathlib import Path

from tests.support.model_server import ModelServer, Reply, call
from tests.support.project import save
from tui_agent import Agent, Settings

BENCHMARKS = []


def benchmark(small, large, unit):
    """The function gets a root and a size, and yields each measure's name and value."""

    def register(function):
        BENCHMARKS.append((function, (small, large), unit))
        return function

    return register


def milliseconds(work, repeats=1):
    def once():
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1000

    return statistics.median(once() for _ in range(repeats))


def real_sources():
    """The Python files of the packages that are installed beside this one."""
    return sorted(Path(sysconfig.get_path("purelib")).glob("*/**/*.py"))


def source_tree(root, files):
    """The first 4 kB of real source files, over and over, each made unique."""
    heads = [file.read_bytes()[:4000].rpartition(b"\n")[0] for file in real_sources()[:2000]]
    for number, head in zip(range(files), itertools.cycle(heads)):
        save(
            root,
            f"package{number // 1000}/part{number // 40 % 25}/module{number}.py",
            b"%s\n# %d\n" % (head, number),
        )


def long_conversation(root, turns):
    save(root, "count.py", "COUNT = 0\n")
    with (
        ModelServer() as server,
        Agent(root, settings=Settings(model="scripted", base_url=server.url)) as agent,
    ):
        for n in range(turns):
            edit = call("edit", path="count.py", old_string=f"= {n}\n", new_string=f"= {n + 1}\n")
            server.script(
                Reply(calls=[edit]),
                Reply(f"Counted to **{n + 1}**, as asked.\n\n- one\n- two\n\nEnd{n + 1}."),
            )
            agent.run(f"Count to {n + 1}")
            server.requests.clear()
