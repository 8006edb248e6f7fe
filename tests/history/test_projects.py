"""History belongs to a project, not to a path."""

import os
import shutil
import time

import pytest

from tests.support.project import Project, save, tree
from tests.support.trees import look
from tui_agent.history.log.conversation import Conversation, list_conversations
from tui_agent.history.store import projects
from tui_agent.history.undo.manager import UndoManager
from tui_agent.history.write.prune import prune, prune_if_due
from tui_agent.history.write.recovery import take_reports
from tui_agent.workspace.coverage import Budgets

DAY = 86_400


@pytest.fixture
def worked(root):
    """A project with one turn and a saved approval. Returns its store's folder."""
    if projects.born_ns(root) is None:
        pytest.skip("this file system keeps no times of birth")
    (root / ".git").mkdir()
    for name in (".env", "Makefile", "main.c"):
        save(root, name, f"the first {name}\n")
    with Project(root) as project:
        look(project)
        project.turn()
        project.write("main.c", "edited\n")
        (project.store.folder / "allowed.json").write_text('["make"]')
        return project.store.folder


def standing(root):
    """Whether it has turns, whether it has approvals, and whether it is in doubt."""
    with Project(root) as project:
        store = project.store
        has_approvals = (store.folder / "allowed.json").exists()
        return bool(list_conversations(store)), has_approvals, bool(store.in_doubt)


OWN, CLEAN, DOUBTED = (True, True, False), (False, False, False), (True, False, True)


def make_another(root):
    root.mkdir(exist_ok=True)
    for name in (".env", "Makefile", "main.c"):
        save(root, name, f"another {name}\n")


def test_history_follows_a_renamed_folder(worked, root, tmp_path):
    (tmp_path / "far").mkdir()
    moved = root.rename(tmp_path / "far" / "renamed")

    assert standing(moved) == OWN
    with Project(moved) as project:
        UndoManager(Conversation.latest(project.store)).undo()
        assert project.text("main.c") == "the first main.c\n"


def test_another_project_at_the_path_starts_clean_and_each_keeps_its_own(worked, root, tmp_path):
    (tmp_path / "far").mkdir()
    moved = root.rename(tmp_path / "far" / "renamed")
    make_another(root)

    assert standing(root) == CLEAN
    assert standing(moved) == OWN
    root.rename(tmp_path / "other")
    moved.rename(root)
    assert (standing(root), standing(tmp_path / "other")) == (OWN, CLEAN)


def test_so_does_one_that_gets_the_inode_of_a_deleted_one(worked, root):
    shutil.rmtree(root)
    make_another(root)
    assert standing(root) == CLEAN


def test_a_copy_starts_clean_while_the_original_is_beside_it(worked, root, tmp_path):
    shutil.copytree(root.rename(tmp_path / "project.old"), root)
    assert (standing(root), standing(tmp_path / "project.old")) == (CLEAN, OWN)


@pytest.mark.parametrize("looked_at", [False, True])
def test_a_restored_backup_is_in_doubt_until_i_confirm_it(worked, root, tmp_path, looked_at):
    shutil.copytree(root, tmp_path / "backup")
    if looked_at:
        assert standing(tmp_path / "backup") == CLEAN
    shutil.rmtree(root)
    (tmp_path / "backup").rename(root)

    assert standing(root) == standing(root) == DOUBTED
    with Project(root) as project:
        project.store.confirm_project()
    assert standing(root) == (True, False, False)


def test_so_is_a_folder_that_i_emptied_and_cloned_another_into(worked, root):
    shutil.rmtree(root / ".git")
    (root / ".git").mkdir()
    make_another(root)
    assert standing(root) == DOUBTED


def test_changing_every_file_raises_no_doubt_and_nothing_is_written_there(worked, root):
    make_another(root)
    before = tree(root)
    assert standing(root) == OWN
    assert (tree(root), os.listdir(root / ".git")) == (before, [])


def test_a_store_of_format_1_has_no_label_and_goes_to_the_folder_that_was_there(worked, root):
    (worked / "project.json").unlink()
    assert standing(root) == OWN

    (worked / "project.json").unlink()
    (newer := root.with_name("newer")).mkdir()
    shutil.rmtree(root)
    while projects.born_ns(newer) <= max(file.stat().st_ctime_ns for file in worked.iterdir()):
        newer.rmdir()
        newer.mkdir()
    make_another(newer.rename(root))
    assert standing(root) == CLEAN


def test_with_no_times_of_birth_the_files_decide(worked, root, tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "born_ns", lambda _: None)
    (worked / "project.json").unlink()
    assert standing(root) == standing(root) == OWN
    assert standing(root.rename(tmp_path / "renamed")) == DOUBTED


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    with Project(tmp_path / "other") as opened:
        yield opened


def days_pass(monkeypatch, days):
    then = time.time() + days * DAY
    monkeypatch.setattr(time, "time", lambda: then)


def test_the_copies_of_a_deleted_project_age_out(worked, root, other, monkeypatch):
    shutil.rmtree(root)
    days_pass(monkeypatch, 20)
    prune_if_due(other.store, Budgets())
    assert worked.exists()

    days_pass(monkeypatch, 380)
    prune_if_due(other.store, Budgets())

    assert os.listdir(worked.parent) == [other.store.folder.name]
    assert take_reports(other.store) == [f"Dropped the history of {root}, which is gone."]


def test_not_those_of_one_that_is_still_there_or_still_open(worked, root, other, monkeypatch):
    days_pass(monkeypatch, 400)
    prune(other.store, Budgets())
    with Project(root):
        shutil.rmtree(root)
        prune(other.store, Budgets())
        assert (worked / "allowed.json").exists()


def test_a_store_of_format_1_whose_project_is_unknown_gets_a_year(worked, other, monkeypatch):
    (worked / "project.json").unlink()
    days_pass(monkeypatch, 300)
    prune(other.store, Budgets())
    assert worked.exists()
    days_pass(monkeypatch, 100)
    prune(other.store, Budgets())
    assert not worked.exists()
