from typing import ClassVar

from textual.app import App

from tests.support.screens import press, screen_text, until
from tui_agent.ui.canvas.key_hints import KeyHints, key_label
from tui_agent.ui.keys import key
from tui_agent.ui.transcript.view import Transcript


class Hinted(App):
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar = [key("f1", "app.help", "Help", "", show=True)]

    def compose(self):
        yield Transcript()
        yield KeyHints()


def hints(app):
    return screen_text(app).splitlines()[-1].strip()


async def test_hints_follow_what_the_focused_widget_can_do():
    async with Hinted().run_test() as pilot:
        await until(pilot, "Enter expand  y copy  / search  F1 help")
        await press(pilot, "/", "a", "enter")
        await until(pilot, "n next match")


async def test_a_remapped_key_keeps_its_place():
    async with Hinted().run_test() as pilot:
        pilot.app.set_keymap({"transcript.expand": "ctrl+x"})
        await until(pilot, "^X expand  y copy")


async def test_help_stays_when_there_is_no_room_for_everything():
    async with Hinted().run_test(size=(26, 5)) as pilot:
        await until(pilot, lambda: hints(pilot.app) == "Enter expand  F1 help")


async def test_a_click_presses_the_key():
    async with Hinted().run_test() as pilot:
        await until(pilot, "/ search")
        await pilot.click(KeyHints, offset=(hints(pilot.app).index("search"), 0))
        await until(pilot, lambda: pilot.app.query_one(Transcript).searching)


def test_keys_are_named_as_on_a_keyboard():
    keys = ["R", "right", "shift+tab", "space", "right_square_bracket"]
    assert [key_label(each) for each in keys] == ["R", "→", "Shift+Tab", "Space", "]"]
