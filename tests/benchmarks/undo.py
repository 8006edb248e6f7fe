"""Undo where the disk or the diff is at its slowest."""

import os
import random
import time
from unittest import mock

from tests.benchmarks.harness import benchmark, milliseconds, source_tree
from tests.support.project import Project, save


@benchmark(200, 2000, "files")
def slow_flush(root, files):
    def slowly(descriptor, real=os.fsync):
        time.sleep(0.02)
        real(descriptor)

    source_tree(root, files)
    with Project(root) as project:
        project.turn()
        project.shell("sed -i '1i# formatted' */*/*.py")
        with mock.patch("os.fsync", slowly):
            yield "Undo a formatter with a 20 ms fsync (ms)", milliseconds(project.undo.undo)


@benchmark(80_000, 800_000, "lines")
def sorted_file(root, lines):
    numbers = random.Random(1).sample(range(lines), lines)
    save(root, "data.csv", "".join(f"{number:08},name\n" for number in numbers))
    with Project(root) as project:
        project.turn()
        project.shell("sort -o data.csv data.csv")
        save(root, "data.csv", project.text("data.csv").replace(f"{lines // 2:08}", "mine"))
        plans = []
        took = milliseconds(lambda: plans.append(project.undo.plan_undo()))
        assert plans[0].conflicts
        yield "Find an undo conflict in a sorted file (ms)", took
