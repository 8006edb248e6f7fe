"""The review and /bisect, in the whole app."""

import pytest
from textual import events

from tests.session.test_commit import commit_all, git, hook, make_repository
from tests.support.model_server import Reply
from tests.support.project import Project, numbered, save
from tests.support.requests import prompts
from tests.support.screens import until_snapshot
from tui_agent.history.observe.scan import scan_everything
from tui_agent.session import demo

CODE = "import os\n\nTIMEOUT = 5\nRETRIES = 0\n\n\ndef f(a,b):\n    return a+b\n"


@pytest.fixture
def story(root, server):
    """Three turns, the last a formatter's, and then a line of the user's."""
    make_repository(root)
    save(root, "app.py", CODE)
    save(root, "notes.txt", numbered(30))
    commit_all(root)
    with Project(root) as project:
        scan_everything(project.store, project.budgets)
        project.turn("Wait longer, and try again")
        project.edit("app.py", "5\nRETRIES = 0", "30\nRETRIES = 3")
        project.turn("Spell the numbers")
        project.edit("notes.txt", "line 3\n", "three\n")
        project.edit("notes.txt", "line 20\n", "twenty\n")
        project.turn("Format it")
        project.shell("sed -i 's/a,b/a, b/; s/a+b/a + b/' app.py")
        project.save("notes.txt", project.text("notes.txt").replace("three\n", "three\nmine\n"))
        scan_everything(project.store, project.budgets)
        project.conversation.release()
    return project


async def opens(user, scope=""):
    await user.sends(f"/diff {scope}")
    await user.sees("Space viewed")
    await user.sees(lambda: user.main.query_one("ReviewView").viewport.height)


def in_one_burst(user, text):
    names = {"\n": "enter", " ": "space", "/": "slash", ".": "full_stop"}
    for letter in text:
        user.app.post_message(events.Key(names.get(letter, letter), letter))


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
async def test_every_file_is_in_one_scroll_with_each_lines_author(story, open_app, size):
    async with open_app(size, latest=True) as user:
        await opens(user)
        await user.sees("2 files +7 −6")

        def above_the_status_line(text):
            return "\n".join(text.split("\n")[: size[1] - 3]) + "\n"

        await until_snapshot(user.pilot, f"review-screen-{size[0]}", above_the_status_line)
        await user.presses("n", "i")
        await user.sees(lambda: user.app.screen is not user.main and "Format it" in user.screen)
        await user.presses("escape", "/", *"twenty", "enter", "escape")
        await user.sees("turn 2 · edit  Spell the numbers")


async def test_a_reverted_line_leaves_the_diff_and_the_cursor_moves_on(story, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("v", "r")
        await user.no_longer_sees("TIMEOUT = 30")
        assert "TIMEOUT = 5\nRETRIES = 3" in story.text("app.py")
        await user.presses("]", "r")
        await user.sees(lambda: "▶" in user.line_with("line 20"))
        assert story.text("notes.txt") == numbered(30, line_3="line 3\nmine", line_20="twenty")
        await user.presses("p", "r")
        await user.is_told("not the agent's")


async def test_formatting_is_hidden_and_then_reverted(story, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("w")
        await user.sees("2 files +5 −4")
        assert "a+b" not in user.screen
        await user.presses("W")
        await user.follows_hint("Enter apply", "enter")
        await user.sees(lambda: "def f(a,b):\n    return a+b" in story.text("app.py"))
        assert "TIMEOUT = 30" in story.text("app.py")


async def test_comments_and_viewed_marks_outlive_a_restart(story, open_app, server):
    async with open_app(latest=True) as user:
        await opens(user)
        in_one_burst(user, "jjvjcRaise Retries\n")
        await user.sees("1 comment")
        await user.presses("space", "c", *"gone", "enter")
        await user.sees("2 comments")
    save(story.root, "notes.txt", "top\n" + story.text("notes.txt"))
    async with open_app(latest=True) as user:
        await opens(user)
        await user.sees("1 viewed")
        await user.sees("✎ gone")
        assert "TIMEOUT" not in user.screen
        server.script(Reply("On it."))
        await user.follows_hint("S send comments", "S")
        await user.sees("On it.")
        sent = prompts(server.requests[-1])[-1]
        assert "app.py:3-4\n```\nTIMEOUT = 30\nRETRIES = 3\n```\nRaise Retries" in sent
        assert "notes.txt:4-5, which has replaced this\n```\nline 3\n```\ngone" in sent
        await opens(user)
        assert "✎" not in user.screen


async def test_a_picked_hunk_is_committed_with_the_draft_as_i_edited_it(story, open_app, server):
    server.script(Reply("Wait longer"))
    hook(story, "test -e .git/ok || { echo not yet; exit 1; }")
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("a", "C")
        await user.sees(
            lambda: (
                user.app.screen is not user.main
                and "Wait longer\n" in user.screen.replace(" │", "").replace("  ", "")
            )
        )
        await user.sees(lambda: user.app.driver.session.conversation.usage().output_tokens)
        await user.presses(*", twice", "enter")
        await user.is_told("not yet")
        story.save(".git/ok", "")
        await user.presses("C")
        await user.follows_hint("1 file will be committed", "enter")
        await user.is_told("Committed")
    assert git(story.root, "log", "-1", "--format=%s") == "Wait longer, twice\n"
    assert git(story.root, "show", "HEAD:app.py") == CODE.replace("5", "30").replace("= 0", "= 3")


async def test_the_input_stays_live_and_news_since_i_last_looked_is_a_scope(story, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("tab")
        await user.sends("!echo later > zebra.txt")
        await user.sees("3 files")
        await user.waits_for_the_agent()
        await user.presses("escape")
        await user.no_longer_sees("3 files")
        story.save("mine.txt", "saved since\n")
        await user.sends("/diff new")
        await user.sees("since you last looked: 1 file +1")
        assert "you" in user.line_with("saved since")
        await user.presses("o")
        await user.sees("Review what?")
        await user.sends("spell")
        await user.sees("turn 2: 1 file +2 −2")


async def test_the_timeline_opens_a_turns_review_and_gets_it_back(story, open_app):
    async with open_app(latest=True) as user:
        await user.presses("ctrl+t")
        await user.follows_hint("turn 3: app.py", "d")
        await user.sees("turn 3: 1 file")
        await user.presses("escape")
        await user.sees("n older turn")


@pytest.mark.parametrize("key", ["f2", "f3"])
async def test_bisect_runs_while_i_type_and_one_key_acts_on_it(story, open_app, server, key):
    async with open_app(latest=True) as user:
        await user.sends("/bisect grep -q 'line 20' notes.txt")
        await user.types("still typing")
        await user.sees("first fails after edit notes.txt, in turn 2")
        await user.sees("+ twenty")
        assert user.draft == "still typing"
        server.script(Reply("Fixed."))
        await user.follows_hint("F2 revert it", key)
        if key == "f3":
            await user.sees("Fixed.")
            assert "+twenty" in prompts(server.requests[-1])[-1]
        else:
            await user.follows_hint("Result: merge", "enter")
            await user.sees(lambda: story.text("notes.txt") == numbered(30, line_3="three\nmine"))


async def test_the_demo_shows_the_review_a_bisect_an_undo_and_a_merge(open_app, root):
    demo.make_project(root)
    async with open_app(demo=True, model=demo.NAME) as user:
        for shown, key in [
            *(("Demo 1/9", "enter"), ("Demo 2/9", "enter"), ("Demo 3/9", "enter")),
            *(("Demo 4/9", "escape"), ("Demo 5/9", "enter")),
            *(("first fails after edit net/client.py", "f2"), ("1 path changed", "enter")),
            *(("Demo 7/9", "enter"), ("Demo 8/9", "enter"), ("1 conflict", "enter")),
        ]:
            await user.follows_hint(shown, key)
        await user.sees("Demo 9/9")
    mine = "\n\n# My own note, written by hand.\n"
    assert (root / demo.CLIENT).read_text() == demo.FILES[demo.CLIENT] + mine
    assert not (root / "tests").exists()


async def test_a_search_reaches_a_file_that_was_never_on_screen(project, open_app, server):
    project.turn()
    project.shell("for n in $(seq 10 49); do seq 30 | sed s/^/row$n./ > $n.txt; done")
    project.conversation.release()
    async with open_app((40, 12), latest=True) as user:
        await user.sends("/diff")
        await user.sees("+1,200")
        in_one_burst(user, "/row44.27\n")
        await user.sees(lambda: any(x[:1] == "▶" and "44.27" in x for x in user.screen.split("\n")))


async def test_a_hunk_is_taken_from_the_attempt_that_i_rewound(story, open_app):
    with Project(story.root) as project:
        project.resume(story.conversation.id)
        project.undo.undo()
        project.turn("Rename it")
        project.edit("app.py", "def f(", "def add(")
        project.conversation.release()
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("o")
        await user.sees("Attempt 3 against 4")
        await user.sends("attempt")
        await user.follows_hint("r take", "j")
        await user.presses("v", "r")
        await user.sees(lambda: "def add(a,b):\n    return a + b" in story.text("app.py"))
        await user.presses("x")
        await user.sees("attempt 4 against 3")


@pytest.fixture
def new_file(project, server):
    """Ten lines that the agent wrote."""
    project.turn()
    project.shell("seq 10 | sed 's/.*/row &./' > new.txt")
    project.conversation.release()
    return project


async def is_watched(user):
    await user.sees(lambda: user.app.driver.session.project.recorder.coverage.progress is None)


async def changes(user, project, old, new):
    view, text = user.main.query_one("ReviewView"), project.text("new.txt").replace(old, new)
    await is_watched(user)
    project.save("new.txt", text)
    await user.sees(lambda: view.diff and view.diff.new == text.encode())
    await user.sees("row 9.")


@pytest.mark.parametrize("beside", ["row 1.\n", "row 10.\n"])
async def test_a_selection_follows_its_lines_through_a_save(new_file, open_app, beside):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses(*"jjjvj")
        await changes(user, new_file, beside, beside + "mine\n")
        await user.sees(lambda: "▶" in user.line_with("row 5."))
        wanted = new_file.text("new.txt").replace("row 4.\nrow 5.\n", "")
        await user.presses("r")
        await user.sees(lambda: new_file.text("new.txt") == wanted)


async def test_the_cursor_and_a_comment_being_typed_follow_their_line(new_file, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses(*"jjjcwhy")
        await changes(user, new_file, "row 1.\n", "mine\nrow 1.\n")
        await user.sees("mine")
        assert user.find("why")[1] == user.find("row 4.")[1] + 1


@pytest.mark.parametrize(
    ("keys", "old", "new"),
    [("jjjvj", "row 4.\n", ""), ("jjjvj", "row 5.", "between\nrow 5."), ("jjj", "row 4.\n", "")],
)
async def test_a_revert_is_refused_once_if_its_lines_have_changed(
    new_file, open_app, keys, old, new
):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses(*keys)
        await changes(user, new_file, old, new)
        await changes(user, new_file, "row 10.\n", "row 10.\nmine\n")
        saved = new_file.text("new.txt")
        await user.presses("r")
        await user.is_told("new.txt changed under the")
        assert new_file.text("new.txt") == saved
        await user.presses("r")
        await user.sees(lambda: "row" not in new_file.text("new.txt"))


async def test_a_revert_does_not_fall_on_the_next_file_when_mine_leaves(story, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await is_watched(user)
        story.save("app.py", CODE)
        await user.no_longer_sees("TIMEOUT")
        await user.presses("r")
        await user.is_told("app.py changed under the cursor")
        assert "three" in story.text("notes.txt")


@pytest.mark.parametrize("agent_too", [False, True])
async def test_a_conflict_calls_a_change_mine_only_if_all_of_it_is(story, open_app, agent_too):
    story.save("app.py", story.text("app.py") + "# mine\n")
    if agent_too:
        with Project(story.root) as project:
            project.resume(story.conversation.id)
            project.turn("Rename it")
            project.edit("app.py", "import os", "import sys")
            project.conversation.release()
    async with open_app(latest=True) as user:
        await user.sends("/revert 3")
        await user.sees(lambda: user.app.screen is not user.main)
        if "1 conflict" not in user.screen:
            await user.follows_hint("Enter apply", "enter")
        await user.sees("Changed since" if agent_too else "Your change")
        assert ("You changed this file" in user.screen) != agent_too


async def test_a_finding_leaves_room_for_the_review_and_goes_with_its_change(story, open_app):
    async with open_app((80, 24), latest=True) as user:
        await user.sends("/bisect grep -q a+b app.py")
        await user.sees("F2 revert it")
        await opens(user)
        await user.sees(lambda: user.main.panes.size.height >= 19)
        await user.presses("escape")
        await user.sees("return a + b")
        await user.sends("/undo")
        await user.sees(lambda: user.app.screen is not user.main or "Undo turn 3" in user.screen)
        await user.presses("enter")
        await user.sees(lambda: "a+b" in story.text("app.py"))
        await user.sees(lambda: user.app.screen is user.main)
        await user.no_longer_sees("F2 revert it")
        assert not user.app.driver.browser.bisect_panel.display


async def test_the_reviews_toasts_leave_with_it(story, open_app):
    async with open_app(latest=True) as user:
        await opens(user)
        await user.presses("k", "v", "r")
        await user.is_told("None of the selected lines")
        await user.presses("escape")
        await user.sees(lambda: not user.main.panes.covered)
        assert not user.app._notifications
