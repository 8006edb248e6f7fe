import os
import random

import pytest

from tests.reliability.size import sized
from tests.support.project import numbered
from tui_agent.errors import TuiAgentError
from tui_agent.history.log import journal
from tui_agent.history.log.notes import Notes, version_of
from tui_agent.history.observe.scan import scan_everything
from tui_agent.history.undo.plan import NothingToDo
from tui_agent.session.review import Lines, Refusal, ReviewedFile, revert_lines, revert_reformatting
from tui_agent.session.scopes import Scopes
from tui_agent.session.take_back import carry_out


def scope_of(project, name="", looked=None):
    scan_everything(project.store, project.budgets)
    return Scopes(project.conversation, looked, os.environ).named(name)


def reviewed(project, name="", index=0, hides=False, looked=None):
    scope = scope_of(project, name, looked)
    return scope, ReviewedFile(project.store, scope, index, hides_reformatting=hides)


def shown(project, name="", **options):
    """Such as "-line 3 by 1"."""
    _, file = reviewed(project, name, **options)
    sides = file.diff.old.decode().split("\n"), file.diff.new.decode().split("\n")
    changed = Lines.of(file.hunks)
    return [
        f"{sign}{side[at]} by {authors[at].label}"
        for sign, side, places, authors in zip(
            "-+", sides, (changed.removed, changed.added), file.authors, strict=True
        )
        for at in sorted(places)
    ]


def revert(project, name="", *, hunk=None, added=None, index=0):
    scope, file = reviewed(project, name, index)
    lines = None if hunk is None else Lines.of([file.hunks[hunk]])
    if added:
        new = file.diff.new.decode().splitlines()
        lines = file.with_partners(Lines(added=frozenset(map(new.index, added))))
    return carry_out(project.undo, revert_lines(scope, file, lines), decider=None)


@pytest.fixture
def edited(project):
    project.save("a.txt", numbered(20))
    scan_everything(project.store, project.budgets)
    project.turn("First")
    project.edit("a.txt", "line 3\nline 4\n", "line 3, longer\nline 4, longer\n")
    project.turn("Second")
    project.edit("a.txt", "line 5\n", "five\n")
    project.edit("a.txt", "line 15\n", "fifteen\n")
    return project


def test_each_changed_line_has_its_author_in_every_scope(edited):
    looked = journal.last_operation(edited.store)
    edited.save("a.txt", edited.text("a.txt") + "mine\n")
    assert shown(edited)[4:] == [
        *("+line 3, longer by 1", "+line 4, longer by 1", "+five by 2"),
        *("+fifteen by 2", "+mine by you"),
    ]
    assert shown(edited, "2") == ["-line 5 by 2", "-line 15 by 2", "+five by 2", "+fifteen by 2"]
    assert shown(edited, "1..2") == shown(edited, "2")
    assert shown(edited, "0..1") == shown(edited, "1")
    assert shown(edited, "new", looked=looked) == ["+mine by you"]
    with pytest.raises(TuiAgentError, match="Review a turn"):
        scope_of(edited, "yesterday")


def test_a_hunk_of_two_turns_goes_back_and_my_line_in_it_stays(edited):
    edited.save("a.txt", edited.text("a.txt").replace("five", "mine\nfive"))
    outcome = revert(edited, hunk=0)
    assert edited.text("a.txt") == numbered(20, line_5="mine\nline 5", line_15="fifteen")
    assert "keeping 1" in outcome.summary
    with pytest.raises(Refusal, match="not the agent's"):
        revert(edited, hunk=0)


def test_one_reworded_line_goes_back_in_its_place_and_redo_returns_it(edited):
    before = edited.text("a.txt")
    revert(edited, added=["line 4, longer"])
    assert edited.text("a.txt") == before.replace("line 4, longer", "line 4")
    assert shown(edited, "1") == ["-line 3 by 1", "+line 3, longer by 1"]
    edited.undo.redo()
    assert edited.text("a.txt") == before
    assert len(shown(edited, "1")) == 4


def test_a_line_that_i_reworded_after_the_agent_is_mine_on_both_sides(edited):
    edited.save("a.txt", edited.text("a.txt").replace("fifteen", "fifteen!"))
    assert {"-line 15 by you", "+fifteen! by you"} <= set(shown(edited))
    revert(edited)
    assert edited.text("a.txt") == numbered(20, line_15="fifteen!")


def test_my_line_that_the_agent_reworded_comes_back(edited):
    edited.save("a.txt", edited.text("a.txt") + "my own line\n")
    edited.turn()
    edited.edit("a.txt", "my own line", "my own line, improved")
    revert(edited)
    assert edited.text("a.txt") == numbered(20) + "my own line\n"


def test_my_line_that_the_agent_deleted_comes_back_with_the_file(edited):
    edited.save("a.txt", edited.text("a.txt").replace("line 10\n", "line 10\nmine\n"))
    edited.turn()
    edited.edit("a.txt", "mine\n", "")
    revert(edited)
    assert edited.text("a.txt") == numbered(20, line_10="line 10\nmine")


def test_whole_files_go_back_whatever_happened_to_them(project):
    for name in ("gone", "moved", "run.sh"):
        project.save(name, f"{name}\n")
    project.save("picture", b"\0\1")
    before = project.tree()
    project.turn()
    project.write("deep/new.txt", "new\n")
    project.shell("rm gone; mv moved there; chmod +x run.sh; printf '\\0' > picture; ln -s x link")
    paths = [change.path for change, _ in scope_of(project).diffs.entries]
    assert paths == ["deep/new.txt", "gone", "link", "picture", "run.sh", "there"]
    for _ in paths:
        revert(project)
    assert project.tree() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_lines_go_back_in_any_encoding_and_with_no_final_newline(project, encoding):
    project.save("a.txt", "café crème\r\nb\r\nc".encode(encoding))
    project.turn()
    project.edit("a.txt", "café crème", "top\ncafé crème")
    project.edit("a.txt", "b\nc", "b\nc\nd")
    revert(project, hunk=0)
    assert (project.root / "a.txt").read_bytes() == "café crème\r\nb\r\nc\r\nd".encode(encoding)
    revert(project, hunk=0)
    assert (project.root / "a.txt").read_bytes() == "café crème\r\nb\r\nc".encode(encoding)


def test_a_formatters_noise_is_hidden_and_reverted_but_not_mine(project):
    project.save("a.py", "a=1\nb=2\n\n\n\nc=3\n")
    project.turn()
    project.edit("a.py", "b=2", "b=20")
    project.shell("sed -i '1,2s/=/ = /' a.py")
    project.save("a.py", project.text("a.py").replace("c=3", "c = 3"))
    assert shown(project, hides=True) == ["-b=2 by 1", "+b = 20 by 1"]
    project.undo.apply(revert_reformatting(project.store, scope_of(project)).plan(project.undo))
    assert project.text("a.py") == "a=1\nb = 20\n\n\n\nc = 3\n"


def test_half_of_a_rewrapping_is_never_reverted(project):
    project.save("a.py", "x = a + b\n")
    project.turn()
    project.write("a.py", "x = (\n    a\n    + b\n    + c\n    + d\n)\n")
    with pytest.raises(Refusal, match="only reformat"):
        revert_reformatting(project.store, scope_of(project))


def test_a_hunk_is_taken_from_an_earlier_attempt(edited):
    edited.undo.undo()
    edited.turn("Second, again")
    edited.edit("a.txt", "line 5\n", "FIVE\n")
    offered = Scopes(edited.conversation, None, os.environ).choices()
    assert ("2..3", "Attempt 2 against 3", "Second") in offered
    assert shown(edited, "2..3") == ["-five by 2", "-fifteen by 2", "+FIVE by 3", "+line 15 by -"]
    revert(edited, "2..3", hunk=1)
    assert "FIVE" in edited.text("a.txt") and "fifteen\nline 16" in edited.text("a.txt")
    assert shown(edited, "2..3") == ["-five by 2", "+FIVE by 3"]


@pytest.mark.parametrize("seed", range(sized(5, 300)))
def test_no_revert_takes_a_line_of_mine(project, seed):
    rng, fresh = random.Random(seed), iter(range(10**6))

    def changed(author):
        lines = project.text("f").splitlines(keepends=True)
        at = rng.randint(0, len(lines))
        new = [f"{author} {next(fresh)}\n" for _ in range(rng.randint(1, 3))]
        lines[at : at + rng.randint(0, 2)] = new + ["\n"] * rng.randint(0, 1)
        return "".join(lines)

    def mine():
        return {line for line in project.text("f").splitlines() if line.startswith("you")}

    project.save("f", numbered(8))
    scan_everything(project.store, project.budgets)
    for _ in range(5):
        project.write("f", changed(project.turn()))
        project.save("f", changed("you"))
    kept = mine()
    for hunk in (0, -1, None):
        try:
            revert(project, hunk=hunk)
        except (Refusal, NothingToDo):
            continue
        assert mine() >= kept
    assert not [line for line in project.text("f").splitlines() if line[:1].isdigit()]


def test_comments_survive_a_restart_and_follow_their_lines(edited):
    data = edited.text("a.txt").encode()
    notes = Notes(edited.conversation)
    notes.add_comment("a.txt", data, range(2, 4), "Too long")
    notes.add_comment("a.txt", data, range(14, 15), "Why?")
    notes.add_comment("a.txt", data, range(0), "Split this file")
    edited.restart()
    edited.turn()
    edited.edit("a.txt", "line 1\n", "top\nline 1\n")
    edited.edit("a.txt", "fifteen", "15")
    notes = Notes(edited.conversation)
    assert notes.message(notes.comments()).split("\n\n")[1:] == [
        "a.txt\nSplit this file",
        "a.txt:4-5\n```\nline 3, longer\nline 4, longer\n```\nToo long",
        "a.txt:16, which has replaced this\n```\nfifteen\n```\nWhy?",
    ]


def test_a_comment_sends_no_code_of_a_secret_file(project):
    project.save(".env", "TOKEN=hunter2\n")
    notes = Notes(project.conversation)
    notes.add_comment(".env", b"TOKEN=hunter2\n", range(1), "Rename this")
    assert notes.message(notes.comments()).endswith(".env:1\nRename this")


def test_a_file_stays_viewed_until_it_changes(edited):
    def is_viewed():
        ((change, _),) = scope_of(edited).diffs.entries
        return Notes(edited.conversation).viewed().get("a.txt") == version_of(change.after)

    ((change, _),) = scope_of(edited).diffs.entries
    Notes(edited.conversation).mark_viewed("a.txt", version_of(change.after))
    edited.restart()
    assert is_viewed()
    edited.save("a.txt", "other\n")
    assert not is_viewed()


def test_a_span_from_the_start_is_refused_before_the_first_turn(project):
    with pytest.raises(TuiAgentError, match="no turn yet"):
        scope_of(project, "0..0")
