"""Through the library."""

import itertools
import os
import statistics
import subprocess
import sys
import time

from tests.benchmarks.harness import benchmark, milliseconds, real_sources, source_tree
from tests.support.model_server import ModelServer, Reply, call
from tests.support.project import Project, save
from tests.support.terminal import PROGRAM
from tui_agent import Agent, Settings
from tui_agent.execution.past import PastTree
from tui_agent.interrupt import Interrupt


def git(root, *arguments):
    options = [
        "-c",
        "user.name=b",
        "-c",
        "user.email=b@example.invalid",
        "-c",
        "core.fsync=all",
        "-c",
        "gc.auto=0",
    ]
    subprocess.run(["git", *options, *arguments], cwd=root, check=True, capture_output=True)


@benchmark(200, 50_000, "files")
def large_tree(root, files):
    source_tree(root, files)
    os.sync()
    time.sleep(0.1)  # so that no timestamp is too recent to trust
    for measure in ("First baseline (ms)", "Baseline at the next start (ms)"):
        with Project(root) as project:
            yield measure, milliseconds(lambda: project.recorder.wait_until_ready(Interrupt()))
    with Project(root) as project:
        project.turn()
        project.shell("true")
        yield (
            "Run and record a one-file command (ms)",
            milliseconds(lambda: project.shell("echo x >> one.txt"), 31),
        )
        yield (
            "grep (ms)",
            milliseconds(lambda: project.call("grep", pattern=r"^# 17\d$"), 3),
        )
        yield "glob (ms)", milliseconds(lambda: project.call("glob", pattern="**/module17?.py"), 3)

        def run_in_the_past():
            with PastTree(project.store, 0).launch("true", root, os.environ) as launch:
                subprocess.run(launch.argv, env=launch.env, check=True)

        yield "Set up a past tree and run `true` (ms)", milliseconds(run_in_the_past, 3)
    at = [*PROGRAM, "at", "0", "--", "true"]
    yield "`tui-agent at 0 -- true` (ms)", milliseconds(lambda: subprocess.check_call(at, cwd=root))
    git(root, "init")
    yield "`git add -A` on the same tree (ms)", milliseconds(lambda: git(root, "add", "-A"))
    git(root, "commit", "-m", "Start")
    adding = ("-c", "core.fsync=none", "worktree", "add", str(root.with_name("past")))
    yield "`git worktree add` (ms)", milliseconds(lambda: git(root, *adding))


@benchmark(100, 10_000, "turns")
def late_turn(root, turns):
    with ModelServer() as server:
        server.respond = lambda body: Reply("A short answer. " * 20)
        settings = Settings(model="scripted", base_url=server.url, context_window=8000)
        with Agent(root, settings=settings) as agent:
            for _ in range(turns):
                agent.run("Go on")
                server.requests.clear()
            hundred = milliseconds(lambda: [agent.run("Go on") for _ in range(100)])
    yield "One more turn, summaries included (ms)", hundred / 100


@benchmark(50, 500, "calls")
def many_calls(root, count):
    writes = [call("write", path=f"{n}.txt", content=f"{n}\n") for n in range(count)]
    with ModelServer() as server:
        server.script(Reply("Ready."), Reply(calls=writes), Reply("Done."))
        with Agent(root, settings=Settings(model="scripted", base_url=server.url)) as agent:
            agent.run("Get ready")
            agent.project.catch_up(Interrupt())
            yield "A turn of writes (ms)", milliseconds(lambda: agent.run("Write them"))


@benchmark(200, 2000, "files")
def formatter(root, files):
    sources = (file for file in real_sources() if b'"' in file.read_bytes())
    for number, file in enumerate(itertools.islice(sources, files * 21 // 20)):
        save(root, f"{file.parent.name}/{number}_{file.name}", file.read_bytes())
    git(root, "init")
    git(root, "add", "-A")
    git(root, "commit", "-m", "Start")
    style = """--isolated --line-length 50 --config "format.quote-style='single'" """
    command = f"{sys.executable} -m ruff format --no-cache {style}"
    with Project(root) as project:
        ours, theirs = [], []
        for _ in range(3):
            project.turn()
            project.shell(command)
            changed = len(project.undo.current_turn().file_effects)
            os.sync()
            ours.append(milliseconds(project.undo.undo))
            subprocess.run(command, shell=True, cwd=root, capture_output=True)
            os.sync()
            theirs.append(milliseconds(lambda: git(root, "checkout", ".")))
    yield "Files that a formatter changed", changed
    yield "Undo the formatter (ms)", statistics.median(ours)
    yield "`git checkout .` with `core.fsync=all` (ms)", statistics.median(theirs)


@benchmark(2, 20, "MB")
def large_file(root, megabytes):
    save(
        root,
        "data.csv",
        "".join(f"{n},name {n * 7},café,{n % 97}.5\n" for n in range(megabytes * 31_000)),
    )
    with Project(root) as project:
        project.turn()
        project.call("read", path=".")
        project.write("warm.txt", "é")
        project.call("read", path="warm.txt")
        yield "read (ms)", milliseconds(lambda: project.call("read", path="data.csv"))
        edit = {"path": "data.csv", "old_string": "\n31000,name", "new_string": "\n31000,NAME"}
        yield "edit one line (ms)", milliseconds(lambda: project.call("edit", **edit))
        assert b"NAME" in (root / "data.csv").read_bytes()
        yield "Undo that edit (ms)", milliseconds(project.undo.undo)
