"""Workspaces with a history, which can be put back as they were for the next trial."""

import contextlib
import os
import subprocess

from tests.reliability.children import Child, command
from tests.reliability.io_steps import die, stepping
from tests.support.project import Project, save, tree
from tui_agent.history.observe.opening import open_store
from tui_agent.history.store import blobs
from tui_agent.workspace.coverage import Budgets
from tui_agent.workspace.paths import Workspace

EVERY_KIND_OF_CHANGE = """
    set -e
    echo changed > plain.txt; echo 'A LONGER TEXT, IN PLACE' > linked.txt
    rm -r gone; mkdir -p new/deep; echo new > 'new/deep/é f.txt'
    ln -sfn linked.txt link; ln -s nowhere new-link
    rm was-file; mkdir was-file; echo inside > was-file/inner
    rm -r was-folder; echo flat > was-folder
    rm was-link; echo real > was-link
    chmod 644 script.sh; echo KEY=2 > .env
    chmod 755 sealed; echo reopened > sealed/note; chmod 500 sealed
    rm spare-name.txt; echo 'ALSO WRITTEN IN PLACE' > kept-name.txt
"""


def furnish(root):
    texts = ("plain.txt", "linked.txt", "kept-name.txt", "was-file", "script.sh", ".env")
    for path in (*texts, "gone/deep/a.txt", "was-folder/b.txt", "sealed/note"):
        save(root, path, f"first {path}\n")
    os.link(root / "linked.txt", root / "other-name.txt")
    os.link(root / "kept-name.txt", root / "spare-name.txt")
    for link in ("link", "was-link"):
        (root / link).symlink_to("plain.txt")
    for path, mode in {"script.sh": 0o755, ".env": 0o600, "gone": 0o750, "sealed": 0o555}.items():
        (root / path).chmod(mode)


def turn_of_every_kind(root):
    """Returns the tree before the turn, and after it."""
    furnish(root)
    before = tree(root)
    with Project(root) as project:
        project.turn()
        assert project.shell(EVERY_KIND_OF_CHANGE).data["exit_code"] == 0
    return before, tree(root)


def kill_undo_when(root, condition):
    def undo():
        with stepping(condition, die):
            command(root, "undo")

    child = Child(undo)
    child.wait()
    assert child.signal


class Snapshot:
    """Of some folders, which come back at the same paths and with their hard links."""

    def __init__(self, keep_in, *folders):
        self._copies = {folder: keep_in / f"copy-of-{folder.name}" for folder in folders}
        for folder, copy in self._copies.items():
            subprocess.run(["cp", "-a", folder, copy], check=True)

    def restore(self):
        script = 'chmod -R u+rwX "$1" && find "$1" -mindepth 1 -delete && cp -a "$2/." "$1"'
        for folder, copy in self._copies.items():
            subprocess.run(["sh", "-c", script, "-", folder, copy], check=True)


def opened(root):
    """As at the start of any command."""
    return contextlib.closing(open_store(Workspace(root), Budgets()))


def assert_sound(store):
    assert store.rows("PRAGMA integrity_check") == [("ok",)]
    assert store.rows("PRAGMA foreign_key_check") == []
    assert store.rows("SELECT * FROM intent") == []
    assert list(blobs.faults(store)) == []
