import pytest

from tests.support.model_server import Reply, call
from tests.support.project import save
from tests.support.requests import prompts, results


@pytest.fixture(autouse=True)
def wants_to_run_a_command(server):
    server.script(Reply(calls=[call("shell", command="touch made -c")]), Reply("Done."))


async def test_typing_enter_and_the_queue_answer_nothing(open_app, server):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("Run this command?")
        await user.sends("yes, and always")
        await user.presses("y", "a", "n", "1", "space")
        await user.sees("1 message queued")

        assert user.draft == "yan1 " and "Run this command?" in user.screen
        assert len(server.requests) == 1
        await user.presses("ctrl+y")
        await user.sees("Done.")
        assert user.draft == "yan1 "
    assert results(server.requests[1]) == ["[Exit code 0]"]
    assert prompts(server.requests[1]) == ["go", "yes, and always"]


async def test_deny_with_a_reason(open_app, server):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^N deny")
        await user.presses("ctrl+n")
        await user.sends("not now")
        await user.sees("Done.")

        assert user.main.composer.has_focus
    assert "They said: not now" in results(server.requests[1])[0]


async def test_always_takes_an_edited_prefix(open_app, server):
    server.script(Reply(calls=[call("shell", command="touch other")]), Reply("Again."))
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^R always")
        await user.presses("ctrl+r", "x", "enter")
        await user.sees("must be the first words")
        await user.presses("backspace", "enter")
        await user.sees("Done.")
        await user.sends("more")
        await user.sees("Again.")
        await user.sends("/allowed")
        await user.sees("command: touch")


async def test_escape_interrupts_and_withdraws_the_question(open_app, server):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("Run this command?")
        await user.presses("escape")
        await user.sees(lambda: "Interrupted." in user.screen and "Run this" not in user.screen)


async def test_an_edit_is_asked_about_with_its_diff(open_app, server, root):
    save(root, "a.txt", "tea\n")
    server.script(
        Reply(calls=[call("edit", path="a.txt", old_string="tea", new_string="coffee")]),
        Reply("Swapped."),
    )
    async with open_app(approve="ask") as user:
        await user.sends("go")
        await user.sees("Run this command?")
        await user.presses("ctrl+y")
        await user.sees("Done.")
        await user.sends("swap")
        await user.sees("+ coffee")
        assert "Change a.txt?" in user.screen and (root / "a.txt").read_text() == "tea\n"
        await user.presses("ctrl+y")
        await user.sees("Swapped.")
    assert (root / "a.txt").read_text() == "coffee\n"


async def test_a_question_behind_a_dialog_is_announced_until_it_can_be_seen(open_app, server):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("Run this command?")
        await user.presses("f1")
        await user.sees("The agent is waiting")
        await user.presses("ctrl+y", "enter", "ctrl+c")
        await user.sees(lambda: "^Y allow" in user.screen and "The agent is" not in user.screen)

        assert user.main.engine.busy and len(server.requests) == 1


async def test_nothing_allows_while_a_refusal_is_being_written(open_app, server):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^N deny")
        await user.presses("ctrl+n", "ctrl+y", "ctrl+r")
        await user.sends("no")
        await user.sees("Done.")
    assert "They said: no" in results(server.requests[1])[0]


async def test_a_resize_hides_neither_the_input_nor_part_of_a_command_unsaid(open_app, server):
    server.script(Reply(calls=[call("shell", command=f"echo{' ' * 300}; touch hidden")]))
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^Y allow")
        await user.presses("ctrl+y")
        await user.sees("Done.")
        await user.sends("more")
        await user.sees("; touch hidden")
        assert "more row" not in user.screen
        await user.pilot.resize_terminal(40, 10)
        await user.sees("then scroll)")
        await user.sees("Ask for a change")
        await user.presses("tab", "end")
        await user.sees("hidden")


async def test_leaving_the_sandbox_says_what_lasts_and_a_click_answers(open_app, server):
    leaves = call("shell", command="git init -q", outside="to start [b]a repository")
    server.script(Reply(calls=[leaves]), Reply("Started."))
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^Y allow")
        await user.pilot.click("QuestionPanel .choices", offset=(4, 0))
        await user.sees("Done.")
        await user.sends("more")
        await user.sees("Run this command outside the sandbox?")
        await user.sees("which undo leaves alone. The model says: to")
        await user.sees("[b]a repository")
        await user.pilot.resize_terminal(40, 10)
        await user.sees(lambda: "git init -q" in user.screen and "Ask for a change" in user.screen)


async def test_the_field_of_a_question_can_be_left_open_until_its_cursor_blinks(open_app):
    async with open_app(approve="edits") as user:
        await user.sends("go")
        await user.sees("^N deny")
        await user.presses("ctrl+n")
        field = user.app.focused
        await user.sees(lambda: not field._cursor_visible)
        await user.sends("no")
        await user.sees("Done.")
