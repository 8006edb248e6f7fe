import os

import pytest

from tests.support.model_server import Reply
from tests.support.project import save
from tests.support.requests import prompts
from tui_agent.ui.input.submission import is_slash_command


@pytest.fixture(autouse=True)
def polite(server):
    server.respond = lambda body: Reply("Got it.")


async def test_a_large_paste_and_wide_text_are_one_intact_message(open_app, server):
    pasted = "".join(f"\tline {n} \x1b[1m\n" for n in range(5000))
    async with open_app() as user:
        await user.pastes(pasted.replace("\n", "\r"))
        await user.types(" 你好👩‍👩‍👧")
        await user.sees("[paste 1: 5,000 lines] 你好")
        await user.presses("ctrl+j", "x", "enter")
        await user.sees("Got it.")

    assert prompts(server.requests[0]) == [pasted + " 你好👩‍👩‍👧\nx"]


async def test_a_message_past_the_limit_is_refused_and_kept(open_app, server):
    async with open_app() as user:
        await user.pastes("x" * 2_000_001)
        await user.presses("enter")
        await user.sees("the limit is 2,000,000")

        assert len(user.draft) == 2_000_001 and not server.requests


@pytest.mark.parametrize("text", ["/usr/bin/env is missing", "/tmp is full", "/ is full"])
async def test_a_message_that_starts_with_a_path_goes_to_the_model(open_app, server, text):
    async with open_app() as user:
        await user.sends(text)
        await user.sees("Got it.")

    assert prompts(server.requests[0]) == [text]


async def test_an_unknown_command_suggests_the_nearest_and_bad_arguments_show_usage(
    open_app, server
):
    async with open_app() as user:
        await user.sends("/udno")
        await user.sees("Did you mean /undo?")
        await user.sends("/revert soon")
        await user.sees("Usage: /revert TURN")
        await user.sends("/redo")
        await user.sees("nothing to redo")

    assert not server.requests


async def test_completion_of_commands_and_files(open_app, root):
    save(root, "src/net/client.py", "")
    save(root, "build/client.py", "")
    save(root, ".gitignore", "build/\n")
    async with open_app() as user:
        await user.types("/eff")
        await user.sees("List the current turn")
        await user.presses("tab")
        assert user.draft == "/effects "
        await user.presses("ctrl+c")
        await user.types("see @clnt")
        await user.sees(
            lambda: "@src/net/client.py" in user.screen and ".gitignore" not in user.screen
        )
        assert "build" not in user.screen
        await user.presses("tab")
        assert user.draft == "see @src/net/client.py "


async def test_history_returns_to_the_draft(open_app):
    async with open_app() as user:
        await user.sends("earlier")
        await user.waits_for_the_agent()
        await user.presses(*"draft", "up")
        assert user.draft == "earlier"
        await user.presses("down")
        assert user.draft == "draft"


async def test_keys_can_be_remapped_and_the_hints_follow(open_app):
    async with open_app(keys={"main.help": "f2", "input.new_line": "ctrl+b"}) as user:
        await user.sees("F2 help")
        await user.presses("a", "ctrl+b", "b")
        assert user.draft == "a\nb"
        await user.presses("f2")
        await user.sees("Keys and commands")
        assert "F2 " in user.screen


async def test_the_palette_runs_a_command_and_shift_tab_cycles_approval(open_app, home):
    async with open_app() as user:
        await user.presses("ctrl+p")
        await user.sees("Type to search")
        await user.sends("theme")
        await user.sees(lambda: (home / "config.toml").exists())
        assert not user.app.current_theme.dark
        await user.sends("/approve auto")
        for mode in ("plan", "ask", "edits", "auto"):
            await user.presses("shift+tab")
            await user.sees(f"approve: {mode}")


async def test_escape_twice_opens_rewind_and_can_bring_the_prompt_back(open_app):
    async with open_app() as user:
        await user.sends("first try")
        await user.sees("Got it.")
        await user.waits_for_the_agent()
        await user.presses("escape", "escape")
        await user.sees(lambda: user.app.screen is not user.main)
        picker = user.app.screen
        await user.sees("first try")
        await user.presses("enter")
        await user.sees(lambda: user.app.screen not in (picker, user.main) or user.draft)
        if not user.draft:
            await user.presses("enter")
        await user.sees(lambda: user.draft == "first try")


@pytest.mark.parametrize(
    ("name", "keys", "told"),
    [
        ("main.timline", "f2", 'Did you mean "main.timeline"?'),
        ("main.help", "ctrl+", "is not a key"),
        ("main.help", "f2,", "is not a key"),
        ("main.help", "Ctrl-K", "is not a key"),
        ("question.once", "y", "typing could press"),
        ("question.once", "ctrl+b, enter", "typing could press"),
        ("input.send", "s", "types a character"),
    ],
)
async def test_a_bad_key_setting_is_named_and_ignored(open_app, name, keys, told):
    async with open_app(size=(140, 24), keys={name: keys, "main.palette": "f3"}) as user:
        await user.sees(told)
        await user.sees("F3 commands  F1 help")


async def test_enter_takes_the_marked_suggestion_and_arrows_reach_them_all(open_app):
    async with open_app() as user:
        await user.types("/")
        await user.sees("Take back the latest turn")
        await user.presses("up")
        await user.sees("▌  /quit")
        await user.presses("enter")

        assert user.draft == "/quit "


async def test_typing_goes_on_after_a_click_in_the_transcript(open_app):
    async with open_app() as user:
        await user.sends("hello")
        await user.sees("Got it.")
        await user.pilot.click(offset=(4, 0))
        await user.types("yes")

        assert user.draft == "yes"


async def test_the_input_takes_the_colours_of_a_new_theme(open_app):
    def colours_of_typed_text():
        composer = user.main.composer
        strip = composer.render_lines(composer.size.region)[0]
        return next(segment.style for segment in strip if "abc" in segment.text)

    async with open_app(theme="light") as user:
        await user.types("abc")
        light = colours_of_typed_text()
    async with open_app(theme="dark") as user:
        await user.presses("ctrl+c", *"abc")
        assert colours_of_typed_text() != light
        user.app.theme = "light"
        await user.sees(lambda: colours_of_typed_text() == light)


@pytest.mark.parametrize("lines", [0, 14])
@pytest.mark.parametrize("start", ["! Missing $ inserted.", "\n! Missing", "/undo failed"])
async def test_a_paste_is_never_a_command_also_when_recalled(open_app, server, root, start, lines):
    (root / "build").mkdir()
    log = f"{start}\nrm -r build\n" + "l.12 x\n" * lines
    server.script(Reply("First."), Reply("Second."))
    async with open_app() as user:
        await user.pastes(log)
        await user.sends("why?")
        await user.sees("First.")
        await user.presses("up", "enter")
        await user.sees("Second.")

    assert (root / "build").exists()
    assert [each.strip() for each in prompts(server.requests[-1])] == [f"{log}why?".strip()] * 2


async def test_enter_after_a_backslash_starts_a_new_line(open_app, server):
    async with open_app() as user:
        await user.sends("one\\")
        await user.sends("two")
        await user.sees("Got it.")

    assert prompts(server.requests[0]) == ["one\ntwo"]


def test_init_is_a_command_where_the_system_has_such_a_file(monkeypatch):
    monkeypatch.setattr(os.path, "lexists", {"/init", "/tmp"}.__contains__)  # as WSL has

    assert is_slash_command("/init") and not is_slash_command("/tmp is full")
