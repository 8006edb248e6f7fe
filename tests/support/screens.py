"""Reading, driving and waiting for a Textual app under test."""

import asyncio
import contextlib
import os
from pathlib import Path

from textual import events
from textual.keys import _character_to_key, key_to_character

SNAPSHOTS = Path(__file__).parents[1] / "ui" / "snapshots"
PATIENCE_SECONDS = 20


def screen_text(app):
    """What the terminal shows, with any screens under a dialog."""
    with app._context():
        update = app.screen._compositor.render_full_update()
    lines = ("".join(strip.text for strip in line).rstrip() for line in update.strips)
    return "\n".join(lines) + "\n"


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
