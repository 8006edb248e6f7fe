"""An app that holds one view, and ways to read and drive it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rich.style import Style
from textual import events
from textual.app import App, ComposeResult
from textual.message import Message
from textual.pilot import Pilot
from textual.strip import Strip

from tests.support import screens
from tui_agent.text.versions import FileDiff, FileState, Kind, digest
from tui_agent.ui.canvas.line_view import LineView
from tui_agent.ui.canvas.palette import THEMES


class Host(App[None]):
    def __init__(self, view: LineView) -> None:
        super().__init__()
        self.view = view
        self.heard: list[Message] = []
        for theme in THEMES:
            self.register_theme(theme)
        self.theme = "dark"

    def compose(self) -> ComposeResult:
        yield self.view

    def on_diff_view_revert_hunk(self, message: Message) -> None:
        self.heard.append(message)

    def on_diff_view_open_in_editor(self, message: Message) -> None:
        self.heard.append(message)


class User:
    def __init__(self, app: Host, pilot: Pilot[None]) -> None:
        self.app, self.pilot = app, pilot

    def strips(self) -> list[Strip]:
        return self.app.view.render_lines(self.app.view.outer_size.region)

    def lines(self) -> list[str]:
        """The screen, without the two edge columns."""
        return [strip.text[1:-1].rstrip() for strip in self.strips()]

    def screen(self) -> str:
        return "\n".join(strip.text for strip in self.strips())

    def find(self, text: str) -> tuple[int, int]:
        rows = enumerate(self.screen().split("\n"))
        return next((line.index(text), y) for y, line in rows if text in line)

    def style_of(self, text: str) -> Style:
        x, y = self.find(text)
        return next(iter(self.strips()[y].crop(x, x + 1))).style or Style()

    async def settles(self) -> None:
        await self.pilot.pause(0)

    async def waits_for(self, condition: Callable[[], object]) -> None:
        async with asyncio.timeout(20):
            await self.settles()
            while not condition():
                await self.pilot.pause(0.002)

    async def sees(self, text: str) -> None:
        await self.waits_for(lambda: text in self.screen())

    async def presses(self, *keys: str) -> None:
        """Quicker than `Pilot.press`, which sleeps until the CPU looks idle."""
        for key in keys:
            name = {"/": "slash", "]": "right_square_bracket", "[": "left_square_bracket"}
            self.app.post_message(events.Key(name.get(key, key), key if len(key) == 1 else None))
            for _ in range(3):  # to the view, back up to the app's bindings, and the repaint
                await self.settles()

    async def drags(self, start: tuple[int, int], end: tuple[int, int]) -> None:
        await self.pilot.mouse_down(offset=start)
        await self.pilot.hover(offset=end)
        await self.pilot.mouse_up(offset=end)


@asynccontextmanager
async def showing(view: LineView, size: tuple[int, int] = (80, 24)) -> AsyncIterator[User]:
    app = Host(view)
    async with app.run_test(size=size) as pilot:
        user = User(app, pilot)
        await user.settles()
        yield user


@asynccontextmanager
async def viewing(view, size=(80, 24)):
    async with Host(view).run_test(size=size) as pilot:
        await pilot.pause(0)
        yield screens.User(pilot)


def changed_file(old: bytes, new: bytes, path: str = "app.py") -> FileDiff:
    before, after = (FileState(Kind.FILE, digest(data), 0o644) for data in (old, new))
    return FileDiff(path, before, after, old, new)
