import asyncio
import contextlib

import pytest
from msgspec.structs import replace

from tests.support.screens import User, until
from tui_agent.agent.settings import load_settings
from tui_agent.ui.app import AgentApp
from tui_agent.ui.opening import Opening
from tui_agent.workspace.paths import Workspace


@pytest.fixture(autouse=True)
def no_desktop(monkeypatch):
    """No test reaches the developer's own tmux or clipboard."""
    for name in ("TMUX", "STY", "DISPLAY", "WAYLAND_DISPLAY", "VTE_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSH_CONNECTION", "test")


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
