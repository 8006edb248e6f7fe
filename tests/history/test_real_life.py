"""Only copies, builds, running programs and attributes survive an undo."""

import contextlib
import os
import shlex
import shutil
import sqlite3
import struct
import subprocess
import sys

import pytest

from tests.support.commands import WAIT, needs_witness
from tests.support.git import user_runs
from tests.support.project import Project, numbered, save, wait_for
from tui_agent.history.undo.plan import Choice
from tui_agent.workspace.coverage import Budgets

DATA = "".join(f"{n},same,every,time\n" for n in range(5000))
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")


@pytest.fixture(params=["on", "off"], ids=["witness", "no-witness"])
def small(root, request, monkeypatch):
    """A project in which DATA is too large to be stored."""
    monkeypatch.setenv("TUI_AGENT_WITNESS", request.param)
    with Project(root, Budgets(file_mb=0.05)) as project:
        yield project


@pytest.fixture
def thesis(tmp_path, monkeypatch):
    save(tmp_path, "home/thesis.tex", "years of work\n")
    os.utime(tmp_path / "home/thesis.tex", (1e9, 1e9))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def everything(folder):
    return user_runs(folder, "find . -type f | sort | xargs -r zcat -f") + "\n"


@pytest.mark.parametrize(
    "turns",
    [
        [["gzip data.csv"]],
        [["gzip -k data.csv", "rm data.csv"]],
        [["gzip -k data.csv"], ["rm data.csv"]],
        [["mkdir parts && split -l 2000 data.csv parts/ && rm data.csv"]],
    ],
)
def test_what_was_made_of_a_large_file_is_never_its_end(small, root, turns):
    small.save("data.csv", DATA)
    for commands in turns:
        small.turn()
        for command in commands:
            small.shell(command)
        small.write("notes.txt", "agent\n")
    for _ in turns:
        small.undo.undo()
    assert everything(root) == DATA


@pytest.mark.parametrize(
    "command",
    [
        "mv ~/thesis.tex .",
        "cd && gzip -c th*.tex > $OLDPWD/thesis.gz && rm th*.tex",
        'for file in ~/*; do mv "$file" .; done',
    ],
)
def test_a_file_from_outside_stays_until_it_is_picked(small, root, thesis, command):
    turn = small.turn()
    small.shell(command)
    (name,) = os.listdir(root)

    assert "only copy" in small.undo.undo().left[name]
    assert everything(root) == "years of work\n"
    small.undo.revert(turn, [name])
    assert small.tree() == {}


def test_an_only_copy_is_followed_through_later_turns(small, root, thesis):
    for command in ("mv ~/thesis.tex .", "mv thesis.tex draft.tex; touch other", "gzip draft.tex"):
        small.turn()
        small.shell(command)
    small.undo.apply(small.undo.plan_rewind(small.undo.turns()[0].checkpoints[0]))
    assert os.listdir(root) == ["draft.tex.gz"]


@pytest.mark.parametrize(
    "command", ["cp -p ~/thesis.tex .", "f=$(mktemp) && echo new > $f && mv $f new.txt"]
)
def test_a_copy_or_a_scratch_file_goes(small, thesis, command):
    small.turn()
    small.shell(command)
    assert small.undo.undo().left == {} and small.tree() == {}


@pytest.fixture
def built(project, root):
    if not shutil.which("make"):
        pytest.skip("needs make")
    project.save("Makefile", "app: main.part\n\tcat $< > $@\n%.part: %.src\n\tcat $< > $@\n")
    project.save("main.src", "first\n")
    user_runs(root, "make && touch -d '1 minute ago' *")
    return project


def make(project):
    return user_runs(project.root, "make -s && cat app")


def test_outputs_that_come_back_do_not_hide_the_users_edit(built):
    built.save("main.src", "mine\n")
    built.turn()
    built.shell("make 2>&1 | tail")
    built.undo.undo()
    assert built.text("app") == "first\n" and make(built) == "mine"


@pytest.mark.parametrize(
    ("command", "since"),
    [
        ("sed -i s/old/new/ a.txt && make", "touch tool"),
        (f"make && {sys.executable} -c 'print(1)'", "touch notes.txt"),
        ("sh -c 'echo new > a.txt'; make", "echo '*.part' > .gitignore && touch tool"),
    ],
)
def test_nor_does_a_build_that_is_chained_with_something_else(built, root, command, since):
    built.save("a.txt", "old\n")
    built.save("main.src", "mine\n")
    built.turn()
    built.shell(command)
    user_runs(root, since)
    built.undo.undo()
    assert built.text("app") == "first\n" and make(built) == "mine"


def test_nor_does_one_that_a_script_ran(built, root):
    built.save("check.sh", "make && cp app main.o\n")
    built.save("main.src", "mine\n")
    built.turn()
    built.shell("sh check.sh")
    built.undo.undo()
    assert make(built) == "mine"


@pytest.mark.parametrize("edit", ["sed -i s/first/agent/ *.src", "sh edit.sh"])
@pytest.mark.parametrize("builds_another", [False, True])
def test_a_source_that_was_edited_beside_a_build_is_built_again(built, root, edit, builds_another):
    built.save("edit.sh", "echo agent > main.src\n")
    user_runs(root, "printf 'other: main.src\\n\\tcat $< > $@\\n' >> Makefile")
    built.turn()
    built.shell(f"{edit} && make")
    user_runs(root, "sleep 0.02" + " && make other && sleep 0.02" * builds_another)
    built.undo.undo()
    assert user_runs(root, "make -s app other > /dev/null && cat app other") == "first\nfirst"


def test_nor_do_they_after_a_redo(built, root):
    user_runs(root, "echo second > main.src")
    built.turn()
    built.shell("make && sleep 0.02")
    built.undo.undo()
    built.save("main.src", "mine\n")
    built.undo.redo()
    assert make(built) == "mine"


@pytest.mark.parametrize("by_command", [False, True])
def test_a_source_that_comes_back_is_built_again(built, by_command):
    built.turn()
    built.shell("sed -i s/first/agent/ *.src") if by_command else built.write("main.src", "agent\n")
    assert make(built) == "agent"
    user_runs(built.root, "sleep 0.02")  # one tick of the file system's clock
    built.undo.undo()
    assert make(built) == "first"


def test_python_never_runs_the_bytecode_of_a_version_of_the_same_size(project, root, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    run = f"{sys.executable} -S -c 'import m; print(m.x)'"
    project.save("m.py", "x = 1\n")
    seen = [user_runs(root, run)]
    project.turn()
    for step in (lambda: project.edit("m.py", "1", "2"), project.undo.undo, project.undo.redo):
        step()
        seen.append(user_runs(root, run))
    assert seen == ["1", "2", "1", "2"]


@contextlib.contextmanager
def holding(file, mode):
    with open(file, mode) as stream:
        process = subprocess.Popen(["sleep", "60"], stdout=stream)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@on_linux
def test_a_file_that_is_open_for_writing_stays_unless_picked(project, root):
    turn = project.turn()
    for name in ("server.log", "read.txt"):
        project.write(name, "agent\n")
    with holding(root / "server.log", "a"), holding(root / "read.txt", "r"):
        assert "sleep" in project.undo.undo().left["server.log"]
        assert os.listdir(root) == ["server.log"]
        project.undo.revert(turn, ["server.log"])
    assert project.tree() == {}


@on_linux
def test_a_program_that_still_writes_to_a_deleted_file_is_named(project, root):
    with holding(root / "dev.db", "a"):
        project.turn()
        project.shell("rm dev.db")
        (remark,) = project.undo.undo().remarks
    assert remark.startswith("sleep") and "deleted dev.db. Restart it" in remark
    assert os.listdir(root) == ["dev.db"]


def test_keep_holds_for_a_log_that_goes_on_growing(project):
    project.turn()
    project.write("app.log", "agent\n")
    project.write("other.txt", "agent\n")
    project.save("app.log", "agent\none\n")
    plan = project.undo.plan_undo()
    project.save("app.log", "agent\none\ntwo\n")

    project.undo.apply(plan, {"app.log": Choice.KEEP})
    assert list(project.tree()) == ["app.log"] and project.text("app.log") == "agent\none\ntwo\n"


def acl(user):
    """The owner and `user` may read and write, and the group nothing."""
    entries = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def attributes(file):
    return {name: os.getxattr(file, name) for name in os.listxattr(file)}, file.stat().st_mode


@pytest.fixture
def shared(project, root):
    project.save("d/a.txt", numbered())
    project.save("d/plain.txt", numbered())
    try:
        os.setxattr(root / "d/a.txt", "user.tag", b"\0kept")
        os.setxattr(root / "d/a.txt", "system.posix_acl_access", acl(1234))
        os.setxattr(root / "d", "system.posix_acl_default", acl(5678))
    except (OSError, AttributeError):
        pytest.skip("this disk has no ACLs")
    return lambda: [attributes(root / path) for path in ("d", "d/a.txt", "d/plain.txt")]


def test_an_edit_and_its_undo_keep_acls_and_attributes(project, root, shared):
    before = shared()
    project.turn()
    for path in ("d/a.txt", "d/plain.txt"):
        project.edit(path, "line 3\n", "agent\n")
    assert shared() == before

    os.setxattr(root / "d/a.txt", "user.later", b"mine")
    before = shared()
    project.undo.undo()
    assert shared() == before and project.text("d/a.txt") == numbered()


def test_what_a_command_deleted_comes_back_with_them(project, shared):
    before = shared()
    project.turn()
    project.shell("rm -r d")
    project.undo.undo()
    assert shared() == before


def test_a_write_600_folders_deep_is_undone_and_redone(project, root):
    path = "d/" * 600 + "deep.txt"
    project.turn()
    project.write(path, "agent\n")
    project.undo.undo()
    assert os.listdir(root) == []
    project.undo.redo()
    assert project.text(path) == "agent\n"
    project.undo.undo()


def database(sql, *, killed=False):
    ending = "os._exit(0)" if killed else "db.close()"
    script = (
        f"import os, sqlite3; db = sqlite3.connect('app.db'); db.executescript({sql!r}); {ending}"
    )
    return [sys.executable, "-c", script]


def test_a_database_stays_while_its_journal_holds_my_later_writes(project, root):
    start = "PRAGMA journal_mode = wal; CREATE TABLE t(x)"
    subprocess.run(database(start), cwd=root, check=True)
    project.turn()
    project.shell(shlex.join(database("CREATE INDEX i ON t(x)")))
    subprocess.run(database("INSERT INTO t VALUES (1)", killed=True), cwd=root, check=True)

    assert "app.db-wal" in project.undo.undo().left["app.db"]
    with contextlib.closing(sqlite3.connect(root / "app.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT x FROM t").fetchall() == [(1,)]


def test_a_database_goes_back_together_with_the_journal_that_the_command_left(project, root):
    subprocess.run(database("PRAGMA journal_mode = wal; CREATE TABLE t(x)"), cwd=root, check=True)
    before = project.tree()
    project.turn()
    sql = "CREATE INDEX i ON t(x); PRAGMA wal_checkpoint; INSERT INTO t VALUES (1)"
    project.shell(shlex.join(database(sql, killed=True)))

    project.undo.undo()
    assert project.tree() == before


@needs_witness
def test_a_job_that_is_still_running_is_named(project, root):
    project.turn()
    project.call("shell", command=f"echo 1 > log; {WAIT.format(1)}", background=True)
    wait_for((root / ".cache/at-1").exists)

    (remark,) = project.undo.undo().remarks
    assert "still running" in remark and "echo 1 > log" in remark
