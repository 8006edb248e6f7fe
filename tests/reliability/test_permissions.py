"""Read-only files and folders, met by a user whom they really stop."""

import os
import re
import stat

from tests.reliability.children import become_ordinary_user, command, in_child
from tests.reliability.scenes import assert_sound, kill_undo_when, opened
from tests.support.project import Project, save, tree


def as_ordinary_user(work):
    return in_child(lambda: become_ordinary_user() or work())


def test_tools_name_what_is_read_only(root):
    for path in ("frozen.txt", "sealed/inside.txt", "secret.txt", "shut/inside.txt"):
        save(root, path, "first\n")
    before, modes = tree(root), {}
    for path, mode in {"frozen.txt": 0o444, "sealed": 0o555, "secret.txt": 0, "shut": 0}.items():
        modes[path] = (root / path).stat().st_mode
        (root / path).chmod(mode)

    def trial():
        with Project(root) as project:
            project.turn()
            edits = [
                (path, project.call("edit", path=path, old_string="first", new_string="second"))
                for path in ("frozen.txt", "sealed/inside.txt", "secret.txt", "shut/inside.txt")
            ]
            writes = [
                (path, project.call("write", path=path, content="new"))
                for path in ("sealed/new.txt", "sealed/deep/new.txt", "shut/new.txt")
            ]
            for path, response in edits + writes:
                assert response.error_info["code"] == "PERMISSION_DENIED", response.text
                assert path.partition("/")[0] in response.text
            assert_sound(project.store)

    as_ordinary_user(trial)
    for path, mode in modes.items():
        (root / path).chmod(mode)
    assert tree(root) == before


def test_one_read_only_folder_stops_the_whole_undo(root):
    with Project(root) as project:
        project.save("sealed/kept", "")
        project.turn()
        project.shell("echo 1 > a; echo 2 > sealed/b; echo 3 > z")
    (root / "sealed").chmod(0o555)
    before = tree(root)

    ran = as_ordinary_user(lambda: command(root, "undo"))

    assert ran.code == 1
    assert "sealed: Permission denied. No file was changed." in ran.output
    assert tree(root) == before


def test_a_read_only_store_changes_nothing(root, home):
    with Project(root) as project:
        project.turn()
        project.write("a.txt", "made\n")
    before = tree(root)
    project.store.path.chmod(0o400)

    ran = as_ordinary_user(lambda: command(root, "undo"))

    assert ran.code == 1
    assert str(project.store.path) in ran.output and "readonly" in ran.output
    assert tree(root) == before


def test_a_rollback_that_is_refused_for_ever_does_the_rest_and_says_so(root):
    with Project(root) as project:
        project.save("sealed/kept", "")
        project.turn()
        project.shell("echo one > a; echo two > sealed/b; echo three > z")
    kill_undo_when(root, lambda: os.listdir(root) == ["sealed"])
    (root / "sealed").chmod(0o555)

    ran = as_ordinary_user(lambda: command(root, "log"))

    assert ran.code == 0
    assert "sealed/b was left as it is: Permission denied." in ran.output
    assert ((root / "a").read_text(), (root / "z").read_text()) == ("one\n", "three\n")
    assert command(root, *re.search("`tui-agent (.*)`", ran.output)[1].split()).output == "two\n"
    with opened(root) as store:
        assert_sound(store)


def test_the_store_is_for_its_user_only(root, home, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(data := home / "made-by-us"))

    def modes():
        os.umask(0)
        with Project(root) as project:
            project.turn()
            project.shell("echo KEY=1 > .env")
            return {path.name: path.stat().st_mode for path in (data, *data.rglob("*"))}

    found = in_child(modes)
    assert "history.db-wal" in found
    assert [name for name, mode in found.items() if mode & 0o077] == []


def test_a_store_that_others_could_read_is_closed_to_them(root):
    with opened(root) as store:
        store.folder.chmod(0o755)
    with opened(root) as store:
        assert stat.S_IMODE(store.folder.stat().st_mode) == 0o700
