import pytest

from tests.support.timeline import WIDE, numbered, reviewing
from tui_agent.history.log import journal, timeline
from tui_agent.history.log.records import Reversibility
from tui_agent.ui import browser


@pytest.fixture
def four_turns(project):
    project.save("a.txt", numbered())
    project.turn("two changes")
    project.write("a.txt", numbered(_3="first", _30="second"))
    project.turn("add b")
    project.write("b.txt", "bee\n")
    project.turn("a once more")
    project.edit("a.txt", "line 15\n", "third\n")
    project.turn("add c")
    project.write("c.txt", "sea\n")
    return project


async def test_a_hunk_from_three_turns_ago_goes_in_ten_keys_by_the_hints(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        for _ in range(3):
            await user.follows_hint("n older turn", "n")
        await user.follows_hint("Enter diff", "enter")
        await user.follows_hint("n next hunk", "n")
        await user.follows_hint("r revert hunk", "r")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert four_turns.text("a.txt") == numbered(_3="first", _15="third")
        assert user.keys_pressed <= 10
        await user.sees("partly undone")
        await user.is_told("Revert a hunk of a.txt in turn 1: 1 path changed.")


async def test_a_narrow_footer_keeps_the_diffs_own_keys(four_turns):
    four_turns.write("d.txt", "dee\n")
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("enter")
        await user.sees("← timeline  n next hunk  r revert hunk  ] next file")


async def test_the_diff_follows_the_cursor(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.sees("+ sea")
        await user.presses("n", "space", "down")
        await user.sees("turn 3, edit: a.txt")
        await user.presses("right")
        await user.follows_hint("← timeline", "left")
        await user.presses("left", "left")
        await user.no_longer_sees("└ M a.txt")


async def test_undo_redo_revert_and_rewind_are_one_key_each(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("u")
        await user.sees("○ 4 add c")
        await user.presses("U")
        await user.sees("● 4 add c")
        await user.presses("n", "n", "r")
        await user.follows_hint("Revert turn 2", "enter")
        await user.sees("files undone")
        assert sorted(four_turns.tree()) == ["a.txt", "c.txt"]
        await user.presses("w")
        await user.follows_hint("Rewind to before turn 2", "enter")
        await user.sees("○ 2 add b")
        await user.presses("p", "p", "w")
        await user.follows_hint("Rewind to the end of turn 4", "enter")
        await user.sees_taken_back(5)
        assert sorted(four_turns.tree()) == ["a.txt", "c.txt"]  # the revert stands


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("r", "This changed no files"),
        ("nu", "Undo takes back the latest turn, 5."),
        ("f", "Move to one file"),
        ("ne", "Set $EDITOR"),
    ],
)
async def test_a_key_that_cannot_work_says_why_and_interrupts_nothing(four_turns, keys, reason):
    four_turns.turn("just talk")
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses(*keys)
        await user.is_told(reason)
        assert user.app.pauses == 0


async def test_a_filter_lists_only_what_matches_and_takes_letters_as_text(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("/", *"b.txt")
        await user.sees("└ A b.txt")
        await user.sees("+ bee")
        assert "add c" not in user.screen
        await user.presses("u")
        await user.sees("Nothing matches.")
        await user.presses("escape")
        await user.sees("● 4 add c")
        assert user.review.is_open and user.app.pauses == 0


async def test_one_files_history_runs_across_turns(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("n", "f")
        await user.sees("history of a.txt")
        assert "M 3 a once more" in user.screen and "add b" not in user.screen
        await user.presses("down")
        await user.sees("turn 1, write: a.txt")
        await user.follows_hint("Esc clear", "escape")
        await user.sees("add b")


async def test_marked_turns_show_their_net_diff_and_marked_branches_each_other(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("n", "m", "n")
        await user.sees("turns 2 to 3: a.txt")
        assert "hunk 1/1 · file 1/2" in user.screen
        four_turns.undo.undo()
        four_turns.turn("add c again")
        four_turns.write("c.txt", "see\n")
        user.review.reload()
        await user.presses("escape", "g")
        await user.sees("add c again")
        await user.presses("g", "m", "n")
        await user.sees("attempt 4 against 5: c.txt")
        assert "− sea" in user.screen and "+ see" in user.screen


async def test_a_subagents_calls_are_listed_under_their_parent(four_turns):
    four_turns.turn("delegate")
    parent = journal.begin_call(four_turns.store, 5, "task", "{}", "tidy", Reversibility.READ_ONLY)
    four_turns.write("d.txt", "dee\n")
    four_turns.store.rows("UPDATE calls SET parent = ? WHERE id > ?", parent, parent)
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.sees("└ … task tidy")
        assert "    └ A d.txt" in user.screen
        await user.presses("down", "r")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert "d.txt" not in four_turns.tree()


async def test_changed_since_comes_and_goes_with_the_file(project):
    project.turn()
    project.write("src/a.txt", "agent\n")
    async with reviewing(project, WIDE) as user:
        await user.sees("A src/a.txt")
        project.save("src/a.txt", "mine\n")
        user.review.files_touched({"src", "elsewhere"})
        await user.sees("changed since")
        project.save("src/a.txt", "agent\n")
        user.review.files_touched(["src/a.txt"])
        await user.no_longer_sees("changed since")


async def test_news_of_a_turn_reads_that_turn_once_and_keeps_the_cursor(four_turns, monkeypatch):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("down")
        number = four_turns.turn("add d")
        four_turns.write("d.txt", "dee\n")
        reads, read = [], timeline.turns
        monkeypatch.setattr(timeline, "turns", lambda *args: reads.append(args[2:]) or read(*args))
        for _ in range(50):
            user.review.turn_changed(number)
        await user.sees("A d.txt")
        assert reads == [(number, number)]
        assert user.line_with("A c.txt").startswith("▌")


async def test_calls_that_changed_nothing_are_listed_on_request(four_turns):
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        assert "read c.txt" not in user.screen
        await user.presses("a", "down")
        await user.sees("✗ read c.txt")
        assert "read · failed · read only" in user.screen


async def test_a_message_sent_during_a_turn_can_be_rewound_to(four_turns):
    four_turns.conversation.add_checkpoint(4, "and d")
    four_turns.write("d.txt", "dee\n")
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("down", "down")
        assert user.line_with("› and d").startswith("▌")
        await user.presses("w")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert sorted(four_turns.tree()) == ["a.txt", "b.txt", "c.txt"]


async def test_the_editor_opens_at_the_hunk(four_turns, monkeypatch):
    opened = []
    monkeypatch.setattr(browser, "open_in_editor", lambda _, *place: opened.append(place))
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.presses("n", "enter", "e")
        await user.sees(lambda: opened == [(four_turns.root / "a.txt", 15)])


async def test_a_moved_file_is_reverted_from_its_diff(four_turns):
    four_turns.turn()
    four_turns.shell("mv b.txt z.txt")
    async with reviewing(four_turns) as user:
        await user.opens_timeline()
        await user.follows_hint("Renamed from b.txt", "enter")
        await user.presses("r")
        await user.follows_hint("Enter apply", "enter")
        await user.sees_taken_back()
        assert sorted(four_turns.tree()) == ["a.txt", "b.txt", "c.txt"]


async def test_markup_and_escapes_are_shown_as_text(project):
    project.turn("[/x] [bold]hi\x1b[2J")
    project.write("[red]a\x1b.txt", "agent\n")
    project.save("[red]a\x1b.txt", "mine\n")
    async with reviewing(project) as user:
        await user.opens_timeline()
        await user.sees("● 1 [/x] [bold]hi␛[2J")
        await user.presses("down", "r")
        await user.follows_hint("Revert [red]a␛.txt in turn 1 ─", "enter")
        await user.sees("? [red]a␛.txt")
        assert "\x1b" not in user.screen
