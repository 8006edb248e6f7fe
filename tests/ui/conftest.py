import asyncio
import contextlib

import pytest
from msgspec.structs import replace
from textual import events

from tests.support.screens import press, screen_text, until
from tui_agent.agent.settings import load_settings
from tui_agent.ui.app import AgentApp
from tui_agent.ui.opening import Opening
from tui_agent.workspace.paths import Workspace


class User:
    """Someone at the whole app."""

    def __init__(self, pilot):
        self.pilot, self.app, self.main = pilot, pilot.app, pilot.app.main

    @property
    def screen(self):
        return screen_text(self.app)

    @property
    def draft(self):
        return self.main.composer.message

    async def presses(self, *keys):
        await press(self.pilot, *keys)

    async def types(self, text):
        await self.presses(*text)

    async def pastes(self, text):
        self.app.post_message(events.Paste(text))
        await self.sees(lambda: self.main.composer.text or self.app.screen is not self.main)

    async def sends(self, text):
        await self.presses(*text, "enter")

    async def sees(self, wanted):
        await until(self.pilot, wanted)

    async def waits_for_the_agent(self):
        await self.sees(
            lambda: (
                not (
                    len(self.main.queue)
                    or self.main.engine.busy
                    or self.main.status.status.activity
                )
            )
        )


@pytest.fixture
def open_app(root):
    @contextlib.asynccontextmanager
    async def opened(size=(100, 30), latest=False, demo=False, **settings):
        settings = replace(load_settings(), **{"retry_seconds": (), **settings})
        app = AgentApp(Opening(Workspace(root), settings, latest, demo=demo))
        try:
            async with app.run_test(size=size, notifications=True) as pilot:
                await until(pilot, lambda: app.main.engine)
                yield User(pilot)
        finally:
            await asyncio.to_thread(app.end_session)

    return opened
