"""Play the demo in the real app and save its screens, and a recording of them, in assets/."""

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
FRAME_SECONDS = 3


def screenshot(app):
    svg = app.export_screenshot(title="tui-agent", simplify=True)
    # The reader's own monospace font, so that opening a picture fetches nothing.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    return re.sub(r"\n\s+", "\n", svg.replace("<svg ", '<svg xml:space="preserve" ', 1))


def recording(frames):
    """The frames in turn, for ever. Where nothing is animated, the first shows."""
    box = re.search(r'viewBox="[^"]*"', frames[0])[0]
    seconds, share = len(frames) * FRAME_SECONDS, 100 / len(frames)
    style = (
        f".frame {{ visibility: hidden; animation: show {seconds}s step-end infinite }}"
        ".frame:first-of-type { visibility: visible }"
        "@keyframes show { 0% { visibility: visible } "
        f"{share:.2f}%, 100% {{ visibility: hidden }} }}"
    )
    groups = (
        f'<g class="frame" style="animation-delay: {at * FRAME_SECONDS}s">{frame}</g>'
        for at, frame in enumerate(frames)
    )
    return f'<svg {box} xmlns="http://www.w3.org/2000/svg"><style>{style}</style>{"".join(groups)}</svg>'


async def play(pilot):
    frames = []

    async def at(shown, *keys, picture=None):
        await until(pilot, shown)
        await pilot.pause(0.4)
        frames.append(screenshot(pilot.app))
        if picture:
            (ASSETS / f"{picture}.svg").write_text(frames[-1], encoding="utf-8")
        await press(pilot, *keys)

    await at("Demo 1/9", "enter")
    await at("keep typing", "enter")
    await at("Demo 3/9", "ctrl+t")
    await at("hunk 1/1", "down", "down")
    await at("TIMEOUT = 30", "escape", "enter", picture="timeline")
    await at("Demo 4/9", "escape", picture="review")
    await at("Demo 5/9", "enter")
    await at("Demo 6/9", "f2")
    await at("1 path changed", "enter")
    await at("Demo 7/9", "enter")
    await at("Demo 8/9", "enter")
    await at("1 conflict", "enter", picture="conflict")
    await at("Demo 9/9")
    (ASSETS / "demo.svg").write_text(recording(frames[2:] + frames[:2]), encoding="utf-8")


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
