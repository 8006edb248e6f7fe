"""Other agents, who take our lock, and editors, who do not."""

import errno
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.reliability.children import Child, command, in_child
from tests.reliability.io_steps import stepping
from tests.reliability.scenes import (
    Snapshot,
    assert_sound,
    kill_undo_when,
    opened,
    turn_of_every_kind,
)
from tests.reliability.size import sized
from tests.support.project import Project, save, tree
from tui_agent.text.versions import digest
from tui_agent.tools.base import ToolRegistry
from tui_agent.tools.files.edit import EditTool
from tui_agent.tools.files.read import ReadTool
from tui_agent.workspace import system

SHARED = ("a.txt", "b.txt", "linked.txt")
PROCESSES = THREADS = 8
SAVED = b"my own work\n"


def test_every_edit_is_there_or_got_a_conflict(root, record_property):
    for path in SHARED:
        save(root, path, "END\n")
    os.link(root / "linked.txt", root / "other-name.txt")
    edits_each = sized(320, 10_000) // (PROCESSES + THREADS)

    def edit_away(worker, store):
        registry, seeded = ToolRegistry(store), random.Random(worker)
        read, edit = ReadTool(root, registry=registry), EditTool(root, registry=registry)
        applied = []
        for number in range(edits_each):
            path, line = seeded.choice(SHARED), f"{worker}-{number}"
            assert read.run({"path": path, "limit": 1}).ok
            response = edit.run({"path": path, "old_string": "END", "new_string": f"{line}\nEND"})
            if response.ok:
                applied.append((path, line))
            else:
                assert response.error_info["code"] == "CONFLICT", response.text
        return applied

    def process(workers):
        with opened(root) as store, ThreadPoolExecutor(len(workers)) as pool:
            return [e for edits in pool.map(lambda w: edit_away(w, store), workers) for e in edits]

    groups = [*([number] for number in range(PROCESSES)), range(PROCESSES, PROCESSES + THREADS)]
    children = [Child(lambda workers=workers: process(workers)) for workers in groups]
    applied = [edit for child in children for edit in child.wait()]

    lines = [(path, line) for path in SHARED for line in (root / path).read_text().split()[:-1]]
    assert sorted(lines) == sorted(applied)
    assert sorted(os.listdir(root)) == [*SHARED, "other-name.txt"]
    with opened(root) as store:
        assert_sound(store)
        assert store.value("SELECT count(*) FROM effects") == len(applied)
    record_property("applied", len(applied))
    record_property("conflicts", edits_each * (PROCESSES + THREADS) - len(applied))


@pytest.fixture
def turn_done(root):
    """Its undo replaces one file, removes one and brings one back."""
    with Project(root) as project:
        project.save("replaced", "first\n")
        project.save("restored", "first\n")
        project.turn()
        project.shell("echo second > replaced; echo new > removed; rm restored")


@pytest.fixture
def editor(tmp_path, root):
    def save_by_rename(path):
        (tmp_path / "swap").write_bytes(SAVED)
        os.replace(tmp_path / "swap", root / path)

    return save_by_rename


@pytest.fixture
def swapping(tmp_path):
    save(tmp_path, "one", "")
    save(tmp_path, "two", "")
    if not system.swap(str(tmp_path / "one"), str(tmp_path / "two")):
        pytest.skip("this file system cannot exchange two names")


@pytest.mark.usefixtures("turn_done", "swapping")
@pytest.mark.parametrize("path", ["replaced", "removed", "restored"])
def test_an_editor_saves_at_every_step_of_an_undo(
    tmp_path, root, home, editor, path, record_property
):
    def undo(at):
        with stepping(at, lambda _: editor(path), after=True) as steps:
            return command(root, "undo").code, steps

    start, changed, outcomes = Snapshot(tmp_path, root, home), tree(root), Counter()
    _, steps = in_child(lambda: undo(None))
    original = tree(root)
    # The steps that matter most are the last looks before each rename.
    last_staged = max(at for at, step in enumerate(steps) if step == "os.fchmod")
    looks = [at for at, step in enumerate(steps) if at > last_staged and step == "os.lstat"]
    for at in sized(looks, range(len(steps))):
        start.restore()
        code, taken = in_child(lambda at=at: undo(at))
        assert code in (0, 3) and taken[: at + 1] == steps[: at + 1], at
        assert (root / path).read_bytes() == SAVED, at
        assert tree(root) == (changed if code else original) | {path: tree(root)[path]}, at
        outcomes["conflicts" if code else "saved after the undo"] += 1
    for outcome, count in sorted(outcomes.items()):
        record_property(outcome, count)


@pytest.mark.usefixtures("turn_done")
def test_a_save_that_was_moved_aside_at_a_crash_is_stored(root, editor):
    kill_undo_when(root, lambda: any(file.stat().st_size for file in root.glob(".tui-agent-*")))
    # A save that slips in just before a rename ends up under our temporary name.
    editor(next(root.glob(".tui-agent-*")).name)

    assert "was saved by someone else during a write" in command(root, "log").output
    assert command(root, "gc").code == 0
    assert command(root, "show", digest(SAVED)).output == SAVED.decode()
    assert sorted(os.listdir(root)) == ["removed", "replaced"]


@pytest.mark.usefixtures("turn_done")
def test_a_file_edited_after_a_crash_is_left_and_reported(root, editor):
    kill_undo_when(root, (root / "restored").exists)
    editor("replaced")

    assert "replaced was left as it is: it has changed" in command(root, "log").output
    assert (root / "replaced").read_bytes() == SAVED
    assert sorted(os.listdir(root)) == ["removed", "replaced"]


def test_a_system_that_cannot_exchange_names_uses_plain_renames(root, monkeypatch):
    original, changed = turn_of_every_kind(root)
    monkeypatch.setattr(system, "_flagged_rename", lambda: lambda *_: errno.ENOSYS)
    assert (command(root, "undo").code, tree(root)) == (0, original)
    assert (command(root, "redo").code, tree(root)) == (0, changed)
