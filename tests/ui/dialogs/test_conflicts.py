import pytest

from tests.support.timeline import numbered, reviewing
from tui_agent.session import take_back
from tui_agent.text.merge import merge
from tui_agent.ui.dialogs import conflict
from tui_agent.ui.dialogs.conflict import has_markers

AGENTS = numbered(_3="agent", _10="agent too", _20="agent again")
MINE = numbered(_3="mine", _10="agent too", _20="mine too")


@pytest.fixture
def clashing(project):
    project.save("a.txt", numbered())
    project.turn()
    project.write("a.txt", AGENTS)
    project.save("a.txt", MINE)
    return project


@pytest.fixture
def two_files(project):
    for name in ("a.txt", "b.txt"):
        project.save(name, numbered())
    project.turn()
    for name in ("a.txt", "b.txt"):
        project.write(name, numbered(_3="agent"))
        project.save(name, numbered(_3="agent", _30="mine"))
    return project


async def starts_undo(user):
    user.review.take_back(take_back.undo())
    await user.sees("Enter choose")


async def test_each_overlap_is_settled_on_its_own_and_the_rest_merges(clashing):
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.follows_hint("overlap in 2 places", "enter")
        await user.sees("Overlap 1 of 2, at line 3.")
        await user.presses("down", "enter")
        await user.follows_hint("Overlap 2 of 2", "backspace")
        await user.presses("up", "enter", "down", "enter")
        await user.sees_taken_back()
        assert clashing.text("a.txt") == numbered(_3="mine")


async def test_an_overwritten_version_comes_back_from_the_timeline(clashing):
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.presses("O")
        await user.sees_taken_back()
        assert clashing.text("a.txt") == numbered()
        await user.opens_timeline()
        await user.sees("↶ Undo turn 1")
        await user.presses("home", "r")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back(2)
        assert clashing.text("a.txt") == MINE


async def test_an_edit_is_refused_until_its_markers_are_gone(clashing, monkeypatch):
    opened = []

    def editor(_app, content, _name):
        opened.append(content)
        return b"by hand\n" if len(opened) > 1 else content + b"half done\n"

    monkeypatch.setattr(conflict, "edit_bytes", editor)
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.presses("e")
        await user.follows_hint("still has conflict markers", "enter")
        await user.sees("Result: use my edit")
        assert opened[1].endswith(b"half done\n")
        assert clashing.text("a.txt") == MINE
        await user.presses("enter")
        await user.sees_taken_back()
        assert clashing.text("a.txt") == "by hand\n"


async def test_a_missing_editor_is_explained(clashing):
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.presses("e")
        await user.sees("Set $EDITOR")


def test_an_underline_is_not_a_marker():
    heading = b"Heading\n=======\n"
    merged = merge(heading + b"a\n", heading + b"b\n", heading + b"c\n")
    assert not has_markers(heading + b"d\n", merged)
    assert has_markers(heading + b"b\n=======\nc\n", merged)


@pytest.mark.parametrize("mine", [b"\0binary", None])
async def test_a_binary_or_deleted_file_is_kept_or_overwritten(clashing, mine):
    (clashing.root / "a.txt").unlink()
    if mine:
        clashing.save("a.txt", mine)
    before = clashing.tree()
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.presses("m")
        await user.sees("“Merge” is not open to this file.")
        assert "Overwrite" in user.screen and "Edit" not in user.screen
        await user.presses("enter")
        await user.sees_taken_back()
        assert clashing.tree() == before


async def test_only_a_file_that_changed_meanwhile_is_asked_about_again(two_files):
    async with reviewing(two_files) as user:
        await starts_undo(user)
        await user.presses("O")
        await user.sees("✓ a.txt")
        two_files.save("b.txt", numbered(_3="agent", _30="newer"))
        await user.presses("enter")
        await user.sees("Undo turn 1: 1 conflict")
        assert "a.txt" not in user.screen
        assert two_files.text("a.txt") == numbered(_3="agent", _30="mine")
        await user.presses("enter")
        await user.sees_taken_back()
        assert two_files.text("a.txt") == numbered()
        assert two_files.text("b.txt") == numbered(_30="newer")


async def test_one_key_settles_every_file_the_same_way(two_files):
    async with reviewing(two_files) as user:
        await starts_undo(user)
        await user.follows_hint("a same for all", "a")
        await user.sees_taken_back()
        assert two_files.text("a.txt") == two_files.text("b.txt") == numbered(_30="mine")


async def test_the_mouse_alone_settles_a_conflict(clashing):
    async with reviewing(clashing) as user:
        await starts_undo(user)
        await user.clicks("Overwrite")
        await user.sees("Result: overwrite")
        await user.clicks("Enter choose")
        await user.sees_taken_back()
        assert clashing.text("a.txt") == numbered()


async def test_a_remapped_key_is_the_one_shown(clashing):
    async with reviewing(clashing) as user:
        user.app.set_keymap({"conflict.keep": "x"})
        await starts_undo(user)
        await user.follows_hint("x Keep", "x")
        await user.sees_taken_back()
        assert clashing.text("a.txt") == MINE
