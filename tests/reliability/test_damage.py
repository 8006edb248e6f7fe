"""A store that is damaged, or not ours to read, never costs a file."""

import contextlib
import os
import random
from collections import Counter

import pytest

from tests.reliability.children import command
from tests.reliability.scenes import Snapshot, kill_undo_when, opened, turn_of_every_kind
from tests.reliability.size import sliced
from tests.support.project import Project, tree
from tui_agent.history.store import blobs
from tui_agent.history.store.database import FORMAT_VERSION, Store
from tui_agent.text.versions import digest, short
from tui_agent.workspace.paths import Workspace

PAGE = 4096
DAMAGE = {
    "missing": ("DELETE FROM blobs WHERE hash = ?",),
    "cut short": ("UPDATE blobs SET data = substr(data, 1, 9) WHERE hash = ?",),
    "other bytes": ("UPDATE blobs SET data = ? WHERE hash = ?", blobs.pack(b"something else")),
    "a huge size": (
        "UPDATE blobs SET data = ? WHERE hash = ?",
        b"\x28\xb5\x2f\xfd\xe0" + (2**60).to_bytes(8, "little") + b"\x01\0\0",
    ),
}


def doctors_verdict(root):
    return next(line for line in command(root, "doctor").output.splitlines() if " store: " in line)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_blob_stops_the_undo_and_doctor_finds_it(root, damage):
    _, changed = turn_of_every_kind(root)
    needed = digest(b"first plain.txt\n")
    with opened(root) as store:
        store.rows(*DAMAGE[damage], needed)

    ran = command(root, "undo")

    assert ran.code == 1
    assert "plain.txt" in ran.output and short(needed) in ran.output
    assert tree(root) == changed
    assert doctors_verdict(root).startswith("FAIL") and short(needed) in doctors_verdict(root)


def test_each_page_of_the_database_overwritten(tmp_path, root, home, record_property):
    original, changed = turn_of_every_kind(root)
    with opened(root) as store:
        pages = store.value("PRAGMA page_count")
    start, outcomes = Snapshot(tmp_path, root, home), Counter()
    for page in sliced(range(pages), 6, "pages"):
        for junk in (bytes(PAGE), random.Random(page).randbytes(PAGE)):
            start.restore()
            with store.path.open("r+b") as file:
                file.seek(page * PAGE)
                file.write(junk)
            verdict, ran = doctors_verdict(root), command(root, "undo")
            assert verdict.startswith("FAIL") and str(store.path) in verdict
            assert tree(root) == (changed if ran.code else original), (page, ran.output)
            assert ran.code == 0 or "damaged" in ran.output
            outcomes["refused" if ran.code else "undone all the same"] += 1
    for outcome, count in sorted(outcomes.items()):
        record_property(outcome, count)


def test_moving_a_damaged_database_away_starts_anew(tmp_path, root):
    with opened(root) as store:
        pass
    store.path.write_bytes(b"not a database" * 1000)
    assert "Move the file away" in command(root, "log").output
    store.path.rename(tmp_path / "damaged.db")
    assert doctors_verdict(root).startswith("ok")


def test_a_rollback_whose_blob_is_gone_does_the_rest_and_says_so(root):
    with Project(root) as project:
        project.turn()
        project.shell("echo one > a; echo two > b")
    kill_undo_when(root, lambda: not os.listdir(root))
    with contextlib.closing(Store(Workspace(root))) as store:
        store.rows(*DAMAGE["missing"], digest(b"one\n"))

    ran = command(root, "log")

    assert ran.code == 0
    assert "a was left as it is" in ran.output and "missing" in ran.output
    assert os.listdir(root) == ["b"]
    with Project(root) as project:
        project.turn()
        project.write("c", "writing still works\n")


@pytest.mark.parametrize("arguments", ["undo", "log", "gc", "doctor"])
def test_a_store_from_a_newer_version_is_refused_untouched(root, home, arguments):
    with Project(root) as project:
        project.turn()
        project.write("a.txt", "made\n")
        project.store.rows(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = tree(root), tree(home)

    ran = command(root, arguments)

    assert ran.code == 1 and "from a newer tui-agent" in ran.output
    assert (tree(root), tree(home)) == before
