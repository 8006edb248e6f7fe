"""Commands that wait in the middle, for what the user does meanwhile."""

import contextlib
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.project import wait_for
from tui_agent.execution.sandbox.sandbox import Sandbox
from tui_agent.execution.witness import client
from tui_agent.tools.call import CallContext
from tui_agent.workspace import evidence
from tui_agent.workspace.evidence import SOMEONE_ELSE, Evidence

needs_witness = pytest.mark.skipif(bool(client.problem()), reason=f"no witness: {client.problem()}")
# In a cache folder, so that a sandbox sees the signals and the record does not.
WAIT = "mkdir -p .cache; touch .cache/at-{0}; until [ -e .cache/go-{0} ]; do sleep 0.005; done"


def go_on(project, name):
    wait_for((project.root / f".cache/at-{name}").exists)
    (project.root / f".cache/go-{name}").touch()


@contextlib.contextmanager
def paused(project, first="true", then="true", context=None):
    """The block runs between the two halves of one command."""
    name = os.urandom(4).hex()
    command = f"{first}; {WAIT.format(name)}; {then}"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(project.call, "shell", command=command, context=context)
        wait_for(lambda: running.done() or (project.root / f".cache/at-{name}").exists())
        assert not running.done(), running.result().text
        try:
            yield
        finally:
            go_on(project, name)
        assert running.result().data["exit_code"] == 0, running.result().text


def wait_until_let_go(project, *paths):
    """As a person's save always does: the witness needs some milliseconds after a write."""
    with Evidence(project.store.folder, project.root) as evidence:
        wait_for(lambda: all(a.author == SOMEONE_ELSE for a in evidence.accounts(paths).values()))


@contextlib.contextmanager
def sandboxed(project, **how):
    with contextlib.closing(Sandbox(project.store.workspace)) as sandbox:
        if sandbox.problem:
            pytest.skip(sandbox.problem)
        yield CallContext(executor=sandbox.executor(**how))


def listener_of(project):
    with socket.socket(socket.AF_UNIX) as connection:
        with evidence.address(project.store.folder, project.root) as place:
            connection.connect(place)
        return psutil.Process(evidence.Channel(connection).receive()[0])


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def standing_by():
    """The sandboxes of this process in which a shell waits for its command."""
    found = []
    for each in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            is_set_up = [inside.name() for inside in each.children(recursive=True)] == ["bash"] * 2
            found += [each] if is_set_up and "read -r" in " ".join(each.cmdline()) else []
    return found


def wait_for_standby(count):
    wait_for(lambda: len(standing_by()) >= count)
    return standing_by()


def effects(project, after=0):
    """Each path's changes since that operation, as their origins and calls, in order."""
    sql = """SELECT path, origin, call FROM effects JOIN operations o ON o.id = operation
        WHERE operation > ? AND origin != 'uncovered' ORDER BY operation"""
    found = {}
    for path, origin, call in project.store.rows(sql, after):
        found.setdefault(os.fsdecode(path), []).append((origin, call))
    return found


def origins(project):
    return {path: [origin for origin, _ in each] for path, each in effects(project).items()}


def files(project):
    tree = project.tree().items()
    return {p: e[2].decode() for p, e in tree if e[0] == "file" and not p.startswith(".cache/")}
