"""A command is credited with what it wrote, and the user with the rest."""

import contextlib
import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.commands import (
    WAIT,
    effects,
    files,
    go_on,
    needs_witness,
    origins,
    paused,
    sandboxed,
    wait_until_let_go,
)
from tests.support.project import Project, numbered, wait_for
from tui_agent.history.log import baseline, journal
from tui_agent.history.observe.scan import catch_up_with_jobs
from tui_agent.interrupt import Interrupt

pytestmark = needs_witness


@pytest.fixture(params=["plain", "sandbox"])
def context(request, project):
    with sandboxed(project) if request.param == "sandbox" else contextlib.nullcontext() as where:
        yield where


def changes_by(project, command):
    project.turn()
    start = journal.last_operation(project.store)
    assert project.shell(command).data["exit_code"] == 0
    return {path: tuple(o for o, _ in each) for path, each in effects(project, start).items()}


def test_my_saves_while_the_tests_run_stay_with_no_question(project, context):
    project.save("mine.py", "old\n")
    project.turn()
    with paused(project, then="echo passed > report.txt", context=context):
        project.save("mine.py", "new\n")
        project.save("notes/todo.txt", "mine too\n")

    assert project.recorder.outside_changes(look=False) == ["mine.py", "notes", "notes/todo.txt"]
    plan = project.undo.plan_undo()
    assert not plan.needs_preview
    project.undo.apply(plan)
    assert files(project) == {"mine.py": "new\n", "notes/todo.txt": "mine too\n"}


@pytest.mark.parametrize("witness", ["on", "off"])
def test_my_dev_servers_database_and_log_are_not_touched(project, root, witness, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", witness)
    database = sqlite3.connect(root / "dev.db", isolation_level=None)
    database.execute("CREATE TABLE visits (page)")
    peek = (
        f"""{sys.executable} -c 'import sqlite3; sqlite3.connect("dev.db").execute("SELECT 1")'"""
    )
    with contextlib.closing(database), open(root / "dev.log", "ab", buffering=0) as log:
        project.turn()
        with paused(project, peek, "touch built"):
            database.execute("INSERT INTO visits VALUES ('during')")
            log.write(b"during\n")
        project.undo.undo()
        database.execute("INSERT INTO visits VALUES ('after')")
        log.write(b"after\n")

    with contextlib.closing(sqlite3.connect(root / "dev.db")) as reopened:
        assert reopened.execute("SELECT * FROM visits").fetchall() == [("during",), ("after",)]
    assert project.text("dev.log") == "during\nafter\n" and not (root / "built").exists()


def test_a_file_that_i_saved_before_the_command_got_to_it_comes_back_as_mine(project, context):
    for name in ("edited", "deleted", "src/moved"):
        project.save(name, "old\n")
    project.turn()
    then = "sed -i s/mine/theirs/ edited; rm deleted new; mv src lib"
    with paused(project, then=then, context=context):
        for name in ("edited", "deleted", "new", "src/moved"):
            project.save(name, "mine\n")

    assert origins(project)["edited"] == ["user", "witnessed"]
    project.undo.undo()
    assert files(project) == dict.fromkeys(("edited", "deleted", "new", "src/moved"), "mine\n")


def test_a_file_that_i_saved_after_the_command_keeps_my_line(project, context):
    project.save("a.txt", numbered())
    project.save("src/b.txt", "old\n")
    project.turn()
    with paused(project, "sed -i 's/^line 3$/three/' a.txt; mv src lib", context=context):
        wait_until_let_go(project, "a.txt", "lib/b.txt")
        project.save("a.txt", numbered(line_3="three", line_40="mine"))
        project.save("lib/b.txt", "mine\n")

    assert origins(project)["a.txt"] == origins(project)["lib/b.txt"] == ["witnessed", "user"]
    project.undo.revert(1, ["a.txt"], on_conflict="merge")
    assert project.text("a.txt") == numbered(line_40="mine")


def test_my_save_between_two_of_its_writes_is_mine(project):
    project.save("a.txt", numbered())
    project.turn()
    with paused(project, "sed -i 's/^line 3$/three/' a.txt", "echo end >> a.txt"):
        wait_until_let_go(project, "a.txt")
        project.save("a.txt", numbered(line_3="three", line_20="mine"))

    assert origins(project)["a.txt"] == ["witnessed", "user", "witnessed"]
    project.undo.undo(on_conflict="merge")
    assert project.text("a.txt") == numbered(line_20="mine")


def test_a_file_that_we_both_write_at_once_is_left_unless_picked(project):
    project.turn()
    halves = "exec 3>> both.log; echo theirs >&3; touch other", "echo more >&3"
    with paused(project, *halves), open(project.root / "both.log", "a") as log:
        log.write("mine\n")

    assert "witnessed" not in origins(project)["both.log"]
    project.undo.undo()
    assert files(project) == {"both.log": "theirs\nmine\nmore\n"}


def test_when_nobody_else_writes_all_of_it_is_the_commands(project):
    project.save("src/deep/a", "a\n")
    for command in [
        "tar cf src.tar src; mkdir out; tar xf src.tar -C out; tar xf src.tar -C out",
        "git init -q; git add .; git mv src/deep lib; git checkout-index -af --prefix=copy/",
        "for n in {1..20}; do echo $n >> shared & done; wait",
        "exec 3> src/log; mv src moved; sleep 0.1; echo late >&3",
        "echo 1 > one; ln one two; sleep 0.1; echo 2 >> two; sleep 0.1; echo 3 >> one",
        "exec 3> ../made; mv ../made .; sleep 0.1; echo late >&3",
    ]:
        assert set(changes_by(project, command).values()) == {("witnessed",)}, command


def test_a_sandboxed_commands_very_first_write_is_its_own_also_when_interrupted(project, root):
    # The sandbox mounts these first, at a time when the workspace has another path.
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    project.save(".env", "KEY=secret\n")
    project.turn()
    with sandboxed(project) as context:
        for n in range(5):
            project.call("shell", command=f"echo 1 > ended{n}", context=context)
            escape = Interrupt()
            stopping = replace(context, interrupt=escape, on_output=lambda _, e=escape: e.set())
            project.call("shell", command=f"echo 1 | tee stopped{n}; sleep 60", context=stopping)

    names = [f"{how}{n}" for how in ("ended", "stopped") for n in range(5)]
    assert origins(project) == {name: ["witnessed"] for name in names}


def test_a_folder_that_is_also_mounted_elsewhere_is_known_under_both_names(project, root):
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("user namespaces are not available")
    for folder in ("../whole", "../part", "src"):
        (root / folder).mkdir()
    mounts = "mount --bind . ../whole; mount --bind src ../part"
    writes = ": > ../whole/a; : > b; rm -f ../part/none; : > src/c; : > ../whole/src/d"
    changes = changes_by(project, f"unshare -rm sh -c '{mounts}; {writes}'")
    assert changes == dict.fromkeys(("a", "b", "src/c", "src/d"), ("witnessed",))


def test_a_flood_of_small_writes_stays_the_commands(project):
    flood = "for file in [open(name, 'wb', 0) for name in 'ab'] * 100_000: file.write(b'.')"
    project.turn()
    project.shell(f'{sys.executable} -c "{flood}"')
    assert origins(project) == {"a": ["witnessed"], "b": ["witnessed"]}


def test_a_write_that_failed_does_not_claim_my_save(project):
    project.save("a.txt", "old\n")
    project.turn()
    with paused(project, "mkdir a.txt; rmdir a.txt; (set -C; : > a.txt); mv none a.txt"):
        wait_until_let_go(project, "a.txt")
        project.save("a.txt", "mine\n")
    assert origins(project) == {"a.txt": ["user"]}


def test_plan_modes_throwaway_writes_do_not_claim_my_save(project):
    project.save("a.txt", "old\n")
    project.turn()
    with sandboxed(project, read_only=True) as context:
        project.call("shell", command="echo theirs > a.txt", context=context)
    project.save("a.txt", "mine\n")
    project.recorder.look()
    assert origins(project) == {"a.txt": ["user"]}


def test_a_write_is_seen_by_whatever_way_it_names_the_file(project, root):
    project.save("src/a", "old\n")
    (root / "src/deep").mkdir()
    (root / "to-a").symlink_to("src/a")
    (root / "to-src").symlink_to(root / "src")
    (root.parent / "into").symlink_to(root / "src/a")
    for command in [
        "echo 1 > $PWD/src/a",
        "cd src/deep && echo 2 > ../a",
        "echo 3 > to-a",
        "echo 4 > to-src/a",
        f"cd / && echo 5 > {root.parent}/into",
        "exec 3< src/a; echo 6 > /dev/fd/3",
        "cd src && chmod 700 . && chmod 600 a",
        "truncate -s 1 src/a",
        "setsid -w sh -c 'echo 7 > src/a'",
        *(f"echo {n} > src{'/' * (n - 4)}a" for n in (4000, 257, 256, 255, 254)),  # bytes in all
    ]:
        changes = changes_by(project, command)
        assert "src/a" in changes and set(changes.values()) == {("witnessed",)}, command


def test_a_jobs_later_write_belongs_to_its_call_and_comes_back(project, context):
    project.save("a.txt", "old\n")
    project.turn()
    command = f"{WAIT.format(1)}; echo new > a.txt; {WAIT.format(2)}"
    project.call("shell", command=command, background=True, context=context)
    job = project.last_call().id
    project.save("mine.txt", "mine\n")
    project.shell("true")
    go_on(project, 1)
    wait_for((project.root / ".cache/at-2").exists)

    plan = project.undo.plan_undo()
    assert effects(project) == {"a.txt": [("witnessed", job)], "mine.txt": [("user", None)]}
    assert project.recorder.outside_changes(look=True) == ["mine.txt"]
    project.undo.apply(plan)
    assert files(project) == {"a.txt": "old\n", "mine.txt": "mine\n"}

    go_on(project, 2)
    wait_for(lambda: project.recorder.look() or not baseline.open_commands(project.store))


def test_a_jobs_write_is_its_own_for_an_edit_and_for_another_instance(project, root):
    project.turn()
    project.shell(f"({WAIT.format(1)}; echo job | tee a b; {WAIT.format(2)}) > /dev/null &")
    job = project.last_call().id
    go_on(project, 1)
    wait_for((root / ".cache/at-2").exists)
    wait_until_let_go(project, "a")

    project.edit("a", "job", "edited")
    assert origins(project) == {"a": ["witnessed", "tool"]}
    with Project(root) as other:
        catch_up_with_jobs(other.store)
        assert effects(other)["b"] == [("witnessed", job)]
        other.recorder.catch_up(Interrupt())
    assert [call for call, *_ in baseline.open_commands(project.store)] == [job]


@pytest.mark.parametrize("instances", [1, 2])
def test_commands_that_overlap_each_have_their_own(project, root, instances):
    with Project(root) if instances == 2 else contextlib.nullcontext(project) as other:
        project.turn()
        with paused(project, "echo 1 > one; echo 1 > both", "echo 1 > late"):
            first = project.last_call().id
            other.turn()
            with paused(other, "echo 2 > two; echo 2 >> both"):
                project.save("mine", "")
            second = other.last_call().id

    assert effects(project) == {
        **{path: [("witnessed", first)] for path in ("one", "late")},
        "two": [("witnessed", second)],
        "both": [("witnessed", first), ("witnessed", second)],
        "mine": [("user", None)],
    }


class TestWithNoWitness:
    @pytest.fixture(autouse=True)
    def off(self, monkeypatch):
        monkeypatch.setenv("TUI_AGENT_WITNESS", "off")

    def test_files_that_i_have_been_editing_are_not_ticked(self, project):
        for name in ("saved.py", "in-vim.py", ".in-vim.py.swp", "other.py"):
            project.save(name, "old\n")
        project.recorder.catch_up(Interrupt())
        project.save("saved.py", "a minute ago\n")
        project.turn()
        with paused(project, then="echo theirs > other.py"):
            project.save("saved.py", "now\n")
            project.save("in-vim.py", "now\n")

        plan = project.undo.plan_undo()
        assert plan.needs_preview and origins(project)["other.py"] == ["observed"]
        assert plan.default_selection == {"other.py"}
        assert {file.path for file in plan.files} == {"saved.py", "in-vim.py", "other.py"}

    def test_what_a_job_writes_after_its_call_is_not_the_calls(self, project, root):
        project.turn()
        project.shell(f"({WAIT.format(1)}; touch late) > /dev/null &")
        go_on(project, 1)
        wait_for((root / "late").exists)
        project.shell("true")
        assert project.undo.undo().changes == ()
