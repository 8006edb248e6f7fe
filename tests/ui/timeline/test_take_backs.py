import pytest

from tests.support.timeline import numbered, reviewing
from tui_agent.history.undo.manager import UndoManager
from tui_agent.session import take_back


@pytest.fixture
def edited(project):
    project.save("a.txt", numbered())
    project.turn("change line three")
    project.edit("a.txt", "line 3\n", "agent\n")
    return project


async def test_a_plain_undo_asks_nothing_and_redo_brings_it_back(edited):
    async with reviewing(edited) as user:
        user.review.take_back(take_back.undo())
        await user.sees_taken_back()
        assert edited.text("a.txt") == numbered()
        user.review.take_back(take_back.redo())
        await user.sees_taken_back(2)
        assert edited.text("a.txt") == numbered(_3="agent")


async def test_quick_undos_run_in_order(project):
    for number in range(3):
        project.turn()
        project.write("a.txt", f"{number}\n")
    async with reviewing(project) as user:
        for _ in range(4):
            user.review.take_back(take_back.undo())
        await user.sees("There is no turn to undo.")
        assert [each.plan.title[-1] for each in user.app.outcomes] == ["3", "2", "1"]
        assert project.tree() == {}


async def test_one_key_after_undo_keeps_a_hand_edit(edited):
    edited.save("a.txt", numbered(_3="agent", _30="mine"))
    async with reviewing(edited) as user:
        user.review.take_back(take_back.undo())
        await user.follows_hint("Enter choose", "enter")
        await user.sees_taken_back()
        assert edited.text("a.txt") == numbered(_30="mine")
        assert user.keys_pressed <= 3


async def test_cancelling_writes_nothing_and_drops_the_undos_behind_it(edited):
    edited.save("a.txt", numbered(_3="agent", _30="mine"))
    async with reviewing(edited) as user:
        user.review.take_back(take_back.undo())
        user.review.take_back(take_back.undo())
        await user.follows_hint("Esc cancel", "escape")
        await user.review.finish_taking_back()
        user.review.take_back(take_back.redo())
        await user.sees("nothing to redo")
        assert (user.app.pauses, user.app.outcomes) == (2, [])
        assert edited.text("a.txt") == numbered(_3="agent", _30="mine")


async def test_a_failing_disk_is_reported_and_the_next_undo_works(edited, monkeypatch):
    def fail(*_, **__):
        raise OSError("The disk is gone")

    async with reviewing(edited) as user:
        with monkeypatch.context() as patch:
            patch.setattr(UndoManager, "apply", fail)
            user.review.take_back(take_back.undo())
            await user.sees(lambda: user.app.said == [("error", "The disk is gone")])
        user.review.take_back(take_back.undo())
        await user.sees_taken_back()


async def test_unwitnessed_changes_are_previewed_and_can_be_left_out(project, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_WITNESS", "off")
    project.turn()
    project.shell("echo one > a.txt; echo two > b.txt")
    async with reviewing(project) as user:
        user.review.take_back(take_back.undo())
        await user.sees("2 paths will change")
        await user.presses("down")
        await user.sees("− two")
        await user.follows_hint("Space tick", "space")
        await user.sees("[ ] leave   b.txt")
        assert len(project.tree()) == 2
        await user.presses("enter")
        await user.sees_taken_back()
        assert list(project.tree()) == ["b.txt"]


async def test_unattributed_changes_start_unticked(project):
    project.turn()
    project.shell("echo one > a.txt; echo two > b.txt")
    project.store.rows("UPDATE effects SET origin = 'unattributed' WHERE path = ?", b"b.txt")
    async with reviewing(project) as user:
        user.review.take_back(take_back.undo())
        await user.sees("[ ] leave   b.txt")
        assert "unattributed" in user.line_with("b.txt")
        await user.sees("It stays unless you tick it")  # as it is first in the list
        await user.presses("a", "enter")
        await user.sees_taken_back()
        assert project.tree() == {}


async def test_a_file_saved_during_the_preview_becomes_a_conflict(edited):
    async with reviewing(edited) as user:
        user.review.take_back(take_back.revert(1, ["a.txt"]))
        await user.sees("Enter apply")
        edited.save("a.txt", numbered(_3="agent", _30="mine"))
        await user.presses("enter")
        await user.follows_hint("changed while you were choosing", "enter")
        await user.sees_taken_back()
        assert edited.text("a.txt") == numbered(_30="mine")


@pytest.mark.parametrize(
    ("keys", "line", "head", "restored"),
    [
        (["enter"], "line 3", None, ["change line three"]),
        (["space", "enter"], "line 3", None, []),
        (["f"], "line 3", 2, []),
        (["c"], "again", None, ["change line three"]),
    ],
)
async def test_rewind_takes_files_conversation_or_both(edited, keys, line, head, restored):
    edited.turn("once more")
    edited.edit("a.txt", "agent", "again")
    async with reviewing(edited) as user:
        user.review.rewind()
        await user.sees("before 1  change line three")
        await user.presses("down", *keys)
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert edited.text("a.txt") == numbered(_3=line)
        assert (edited.conversation.head_turn, user.app.restored) == (head, restored)


async def test_rewind_reaches_the_end_of_an_abandoned_branch(edited):
    edited.undo.undo()
    edited.turn("something else")
    async with reviewing(edited) as user:
        user.review.rewind()
        await user.sees("○ end of 1")
        assert user.app.pauses == 0  # looking interrupts nothing
        await user.presses("down", "enter")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert edited.text("a.txt") == numbered(_3="agent")


async def test_rewind_before_any_turn_says_so(project):
    async with reviewing(project) as user:
        user.review.rewind()
        await user.sees("There is no turn to rewind to yet.")


async def test_an_only_copy_is_shown_unticked_with_the_reason(project, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work\n")
    project.turn()
    project.shell("mv ../thesis.tex .")
    async with reviewing(project) as user:
        user.review.take_back(take_back.undo())
        await user.sees("It stays unless you tick it: it may be the only copy")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
    assert project.text("thesis.tex") == "years of work\n"
