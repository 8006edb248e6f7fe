import math
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.project import save
from tui_agent import TuiAgentError
from tui_agent.execution import past
from tui_agent.history.observe.scan import scan_everything
from tui_agent.interrupt import Interrupt
from tui_agent.session.bisect import Bisection
from tui_agent.session.take_back import carry_out


@pytest.fixture(params=["overlay", "copy"])
def way(request, monkeypatch, tmp_path, root):
    """Without bubblewrap on the path, as on other systems, the command gets a copy."""
    if request.param == "copy":
        (programs := tmp_path / "bin").mkdir()
        for name in ("bash", "cat", "grep", "ls", "rm", "mkdir", "ln", "touch", "chmod"):
            (programs / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(programs))
    elif not (shutil.which("bwrap") and past._overlays_work(shutil.which("bwrap"), root)):
        pytest.skip("needs bubblewrap 0.11")
    return request.param


def begin(project, prompt):
    """As the agent does, so that the user's edits are logged before the turn."""
    project.recorder.wait_until_ready(Interrupt())
    project.turn(prompt)
    project.recorder.outside_changes(look=True)


def bisect(project, command, **more):
    return Bisection(
        project.conversation,
        command,
        catch_up=lambda: scan_everything(project.store, project.budgets),
        env=os.environ,
        interrupt=Interrupt(),
        **more,
    ).run()


def program(root, *words):
    command = [sys.executable, "-m", "tui_agent", *words]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


class Agreeable:
    def pick(self, plan, ticked):
        return ticked


def test_a_planted_bug_is_found_to_its_call_in_few_runs(project, root, way):
    project.save("sums.py", "def add(a, b):\n    return a + b\n")
    for turn in range(1, 17):
        begin(project, f"step {turn}")
        project.write(f"{turn}.txt", "one")
        if turn == 11:
            project.edit("sums.py", "a + b", "a - b")
        project.edit(f"{turn}.txt", "one", "two")
    # As an editable install does, which the copy has to get ahead of.
    check = f"import sys; sys.path.append({str(root)!r}); import sums; assert sums.add(2, 1) == 3"
    before = project.tree()
    found = bisect(project, f'cd / && touch "$OLDPWD/litter" && {sys.executable} -S -c "{check}"')

    assert (found.turn.id, found.call.tool, found.call.summary) == (11, "edit", "sums.py")
    assert "step 11" in found.summary and "AssertionError" in found.output
    assert "+    return a - b" in found.as_prompt() and len(found.diffs) == 1
    assert found.runs <= 2 + math.log2(16) + 2 and found.remarks == []
    assert project.tree() == before
    carry_out(project.undo, found.revert(), Agreeable())
    assert "a + b" in project.text("sums.py") and project.text("11.txt") == "two"


@pytest.mark.parametrize("when", ["before turn 2", "during turn 2", "since the last turn"])
def test_the_users_own_edit_is_named_as_theirs(project, when):
    def maybe_break(now):
        if now == when:
            project.save("flag", "bad")

    project.save("flag", "good")
    begin(project, "one")
    project.write("a", "a")
    maybe_break("before turn 2")
    begin(project, "two")
    project.write("b", "b")
    maybe_break("during turn 2")
    project.shell("touch c")
    maybe_break("since the last turn")
    found = bisect(project, "grep -q good flag")

    assert f"after your own edit {when}" in found.summary
    assert found.call is None and [diff.path for diff in found.diffs] == ["flag"]


def test_a_test_written_along_the_way_and_a_tree_that_cannot_tell_are_got_past(project):
    for turn, text in enumerate(["none", "none", "exit 0", "exit 125", "exit 0 ", "exit 1"], 1):
        begin(project, "go")
        project.write("check.sh" if "exit" in text else f"{turn}.txt", text)

    assert bisect(project, "bash check.sh").turn.id == 6
    with pytest.raises(TuiAgentError, match="does not fail now"):
        bisect(project, "true")
    with pytest.raises(TuiAgentError, match=r"did not start.*no-such"):
        bisect(project, "no-such-program")
    with pytest.raises(TuiAgentError, match=r"(?s)fails at the start.*no-such"):
        bisect(project, "cat no-such-file")


def test_a_save_made_during_a_run_does_not_sway_it(project, root):
    project.save("other", "fine")
    for text in ("good", "good too", "bad"):
        begin(project, "go")
        project.write("flag", text)

    def save_meanwhile(probe):
        if probe.where.startswith("before") and probe.exit_code is None:
            save(root, "other", "broken")

    assert (
        bisect(
            project, "grep -q fine other && ! grep -qs bad flag", on_probe=save_meanwhile
        ).turn.id
        == 3
    )


def test_at_shows_each_past_tree_and_exits_as_its_command_does(project, root, way):
    project.save("old/deep/a.txt", "first\n")
    project.save("kind", "a file\n")
    begin(project, "one")
    project.shell("rm -r old kind; mkdir kind; echo in > kind/x; ln -s kind/x link; touch run")
    begin(project, "two")
    project.shell("chmod +x run; rm -r link kind; ln -s / kind")
    project.save("mine.txt", "not seen by any scan yet\n")
    before = project.tree()

    start = program(root, "at", "0", "--", "ls; cat old/deep/a.txt kind; rm -r old; exit 7")
    middle = program(root, "at", "1", "--", "bash", "-c", "ls; cat link; test -x run")

    assert (start.returncode, start.stdout, start.stderr) == (7, "kind\nold\nfirst\na file\n", "")
    assert (middle.returncode, middle.stdout) == (1, "kind\nlink\nrun\nin\n")
    assert project.tree() == before
    found = program(root, "bisect", "--", "test ! -x run")
    assert found.returncode == 0 and "shell chmod +x run" in found.stdout
    assert "after turn 1: passes" in found.stderr and "new mode 100755" in found.stdout


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("cc")), reason="needs make and cc")
def test_a_build_in_a_past_tree_makes_what_its_sources_say(project, root):
    project.save("main.c", "int main() { return 1; }\n")
    begin(project, "build")
    project.shell("make main")
    begin(project, "edit, with no build")
    project.edit("main.c", "return 1", "return 2")
    begin(project, "build again")
    project.shell("make main")

    assert [program(root, "at", n, "--", "make main && ./main").returncode for n in "12"] == [1, 2]


@pytest.mark.parametrize("mended_by", ["a revert", "an edit"])
def test_a_break_that_was_mended_is_not_blamed_for_a_later_one(project, mended_by):
    project.save("conf", "gap = 2\n")
    for turn in range(1, 13):
        if (turn, mended_by) == (11, "a revert"):
            project.undo.revert(4, ["conf"])
        begin(project, "go")
        project.write(f"{turn}.txt", "")
        if (turn, mended_by) == (10, "an edit"):
            project.edit("conf", "3", "2")
        if turn in (4, 11):
            project.edit("conf", "2", "3" if turn == 4 else "4")
    found = bisect(project, "grep -q 2 conf")

    assert (found.turn.id, found.diffs[0].new) == (11, b"gap = 4\n")
