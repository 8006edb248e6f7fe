"""Play the demo in the real app and save its screens in assets/."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from tests.support.screens import press, until
from tui_agent.agent.settings import Settings
from tui_agent.session import demo
from tui_agent.ui.app import AgentApp
from tui_agent.ui.opening import Opening
from tui_agent.workspace.paths import Workspace

ASSETS = Path(__file__).parents[1] / "assets"


async def play(pilot):
    async def at(shown, *keys, picture=None):
        await until(pilot, shown)
        if picture:
            await pilot.pause(0.3)
            svg = pilot.app.export_screenshot(title="tui-agent", simplify=True)
            # The reader's own monospace font, so that opening a picture fetches nothing.
            svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
            svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
            (ASSETS / f"{picture}.svg").write_text(svg, encoding="utf-8")
        await press(pilot, *keys)

    await at("Demo 1/6", "enter")
    await at("keep typing", "enter")
    await at("Demo 3/6", "ctrl+t", picture="conversation")
    await at("hunk 1/1", "down", "down")
    await at("TIMEOUT = 30", "escape", "enter", picture="timeline")
    await at("Demo 4/6", "enter")
    await at("Demo 5/6", "enter")
    await at("1 conflict", picture="conflict")


async def main():
    ASSETS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TUI_AGENT_HOME"] = str(Path(scratch, "home"))
        demo.make_project(root := Path(scratch, "project"))
        app = AgentApp(Opening(Workspace(root), Settings(model=demo.NAME), demo=True))
        async with app.run_test(size=(116, 31)) as pilot:
            await play(pilot)
        app.end_session()


asyncio.run(main())
