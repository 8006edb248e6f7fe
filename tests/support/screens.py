"""Reading, driving and waiting for a Textual app under test."""

import asyncio
import contextlib
import os
from pathlib import Path

from rich.style import Style
from textual import events
from textual.keys import _character_to_key, key_to_character

from tui_agent.ui.diff.view import DiffView

SNAPSHOTS = Path(__file__).parents[1] / "ui" / "snapshots"
PATIENCE_SECONDS = 20


def screen_strips(app):
    """What the terminal shows, with any screens under a dialog."""
    with app._context():
        return app.screen._compositor.render_strips()


def screen_text(app):
    return "".join(strip.text.rstrip() + "\n" for strip in screen_strips(app))


def assert_snapshot(name, text):
    """Run with UPDATE_SNAPSHOTS=1 to accept what is on screen."""
    file = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOTS.mkdir(exist_ok=True)
        file.write_text(text, encoding="utf-8")
    assert text == file.read_text(encoding="utf-8")


async def until(pilot, condition):
    """Wait for `condition()`, or for a text to be on screen."""
    holds = condition if callable(condition) else lambda: condition in screen_text(pilot.app)
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await pilot.pause(0)
            while not holds():
                await pilot.pause(0.003)
    except TimeoutError:
        raise AssertionError(f"Never true: {condition!r}\n{screen_text(pilot.app)}") from None


async def until_snapshot(pilot, name, steady):
    """Parts of a screen are drawn at different moments, so wait for them all."""
    await pilot.pause()
    if not os.environ.get("UPDATE_SNAPSHOTS"):
        wanted = (SNAPSHOTS / f"{name}.txt").read_text(encoding="utf-8")
        with contextlib.suppress(AssertionError):
            await until(pilot, lambda: steady(screen_text(pilot.app)) == wanted)
    assert_snapshot(name, steady(screen_text(pilot.app)))


async def press(pilot, *keys):
    """Quicker than `Pilot.press`, which sleeps until the CPU looks idle."""
    for key in keys:
        name = _character_to_key(key) if len(key) == 1 else key
        character = key if len(key) == 1 else key_to_character(key)
        pilot.app.post_message(events.Key(name, character))
        for _ in range(3):  # to the widget, back up to the app's bindings, and the repaint
            await pilot.pause(0)


class User:
    """Someone at any of our apps: the whole one, or one that holds only some of its views."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.keys_pressed = 0

    @property
    def main(self):
        return self.app.main

    @property
    def draft(self):
        return self.main.composer.message

    @property
    def screen(self):
        return screen_text(self.app)

    def strips(self):
        return screen_strips(self.app)

    def lines(self):
        """The screen, without the two edge columns."""
        return [strip.text[1:-1].rstrip() for strip in self.strips()]

    def line_with(self, text):
        return next(line for line in self.screen.splitlines() if text in line)

    def find(self, text):
        rows = enumerate(self.screen.splitlines())
        return next((line.index(text), y) for y, line in rows if text in line)

    def style_of(self, text):
        x, y = self.find(text)
        return next(iter(self.strips()[y].crop(x, x + 1))).style or Style()

    async def sees(self, wanted):
        """A text, or a function that comes true."""
        await until(self.pilot, wanted)

    async def no_longer_sees(self, text):
        await self.sees(lambda: text not in self.screen)

    async def is_told(self, text):
        await self.sees(lambda: any(text in each.message for each in self.app._notifications))

    async def settles(self):
        def is_loading(view):
            return view._wanted is not view.document or view._file_needed(0) is not None

        await self.sees(lambda: not any(map(is_loading, self.app.screen.query(DiffView))))

    async def waits_for_the_agent(self):
        main = self.main
        await self.sees(
            lambda: not (len(main.queue) or main.engine.busy or main.status.status.activity)
        )

    async def presses(self, *keys):
        self.keys_pressed += len(keys)
        await press(self.pilot, *keys)

    async def types(self, text):
        await self.presses(*text)

    async def sends(self, text):
        await self.presses(*text, "enter")

    async def follows_hint(self, hint, key):
        await self.sees(hint)
        await self.presses(key)

    async def pastes(self, text):
        self.app.post_message(events.Paste(text))
        await self.sees(lambda: self.main.composer.text or self.app.screen is not self.main)

    async def clicks(self, text, times=1):
        await self.pilot.click(offset=self.find(text), times=times)

    async def drags(self, start, end):
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=end)
        await self.pilot.mouse_up(offset=end)
